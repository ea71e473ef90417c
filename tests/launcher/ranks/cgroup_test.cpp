// Both versions' files, as the kernel writes them. ../start/site has the real ones of version 2.
#include "ranks/cgroup.hpp"

#include <filesystem>
#include <fstream>

#include "catch.hpp"
#include "os/random.hpp"

namespace cgroup_test {

using namespace rankrun::launcher;

struct Tree {
    std::filesystem::path top =
        std::filesystem::temp_directory_path() / ("cgroups-" + rankrun::os::random_hex(12));
    CgroupFiles files{top / "membership", top};

    ~Tree() { std::filesystem::remove_all(top); }
    void write(const std::string& name, const std::string& text) const {
        std::filesystem::create_directories((top / name).parent_path());
        std::ofstream(top / name) << text << '\n';
    }
};

TEST_CASE_METHOD(Tree, "the tightest limit of version 2 counts, wherever it is set") {
    write("membership", "0::/job/step/task");
    write("job/step/cpu.max", "max 100000");
    CHECK(!cpu_quota(files));
    write("job/cpu.max", "150000 100000");
    write("job/step/task/cpu.max", "400000 100000");
    CHECK(cpu_quota(files) == 1.5);

    write("job/memory.max", "314572800");
    write("job/step/memory.max", "max");
    write("job/step/memory.events", "oom 9\noom_kill 2\noom_group_kill 0");
    MemoryKills kills(files);
    CHECK(!kills.take_one());
    write("job/step/memory.events", "oom 9\noom_kill 3\noom_group_kill 0");
    CHECK((kills.take_one() && !kills.take_one()));
    CHECK(kills.limit_text() == " (the limit is 300 MiB)");
}

TEST_CASE_METHOD(Tree, "version 1, in a container that shows its own group as the root") {
    write("membership", "5:cpuset:/x\n4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n0::/");
    write("cpu/cpu.cfs_quota_us", "200000");
    CHECK(!cpu_quota(files));
    write("cpu/cpu.cfs_period_us", "100000");
    CHECK(cpu_quota(files) == 2);

    write("memory/memory.limit_in_bytes", "9223372036854771712");
    write("memory/memory.oom_control", "oom_kill_disable 0\nunder_oom 0\noom_kill 0");
    MemoryKills kills(files);
    write("memory/memory.oom_control", "oom_kill_disable 0\nunder_oom 0\noom_kill 1");
    CHECK((kills.take_one() && kills.limit_text().empty()));
}

}  // namespace cgroup_test
