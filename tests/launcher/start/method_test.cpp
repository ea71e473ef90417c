#include "start/method.hpp"

#include "catch.hpp"
#include "cli/options.hpp"
#include "ranks/environment.hpp"
#include "start/slurm/step.hpp"

using namespace rankrun::launcher;
using rankrun::os::Environment;

#include <list>

namespace {

Environment with(Environment base, const Environment& more) {
    for (const auto& [name, value] : more.entries()) base.set(name, value);
    return base;
}

// A method refers to its job, so the jobs are kept.
std::unique_ptr<StartMethod> method_for(std::vector<std::string> words, const Environment& environment,
                                        bool terminal = false) {
    static std::list<JobSpec> jobs;
    words.emplace_back("app");
    return find_start_method(jobs.emplace_back(parse_options(words)), {environment, 100, terminal});
}

std::string mode_for(std::vector<std::string> words, const Environment& environment, bool terminal = false) {
    return method_for(std::move(words), environment, terminal)->name;
}

Environment salloc() {
    return {{"SLURM_JOB_ID", "7"}, {"SLURM_JOB_NUM_NODES", "2"}};
}

Environment task() {
    return with(salloc(), {{"SLURM_STEP_ID", "0"},
                           {"SLURM_PROCID", "2"},
                           {"SLURM_STEP_NUM_TASKS", "5"},
                           {"SLURM_STEP_NUM_NODES", "2"},
                           {"SLURM_NODEID", "0"},
                           {"SLURM_GTIDS", "0,2,4"}});
}

}  // namespace

TEST_CASE("the first row of the table of modes that applies") {
    const Environment batch =
        with(salloc(), {{"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "8"}, {"SLURMD_NODENAME", "a"}});
    CHECK(mode_for({}, {}) == "local");
    CHECK(mode_for({"-N", "2", "--node-rank", "1", "-d", "x"}, task()) == "joined");
    CHECK(mode_for({"--backend", "local"}, task()) == "local");
    CHECK(mode_for({}, with(task(), {{kForkedInVariable, "7.0"}})) == "local");
    CHECK(mode_for({}, with(task(), {{kForkedInVariable, "7."}})) == "shared");
    CHECK(mode_for({"--slurm", "-g", "0", "-x", "A=1"}, task()) == "shared");
    CHECK(mode_for({"--passthrough"}, task()) == "passthrough");
    CHECK_THROWS_WITH(mode_for({"--passthrough", "--timeout", "1s"}, task()),
                      ContainsSubstring("--timeout needs a launcher"));
    CHECK(mode_for({"-n", "1"}, task()) == "shared");
    CHECK(mode_for({"-n", "2"}, task()) == "hybrid");
    CHECK(mode_for({"--tag-output"}, task()) == "shared");
    CHECK(mode_for({"--tag-output"},
                   with(task(), {{"SLURM_STEP_NUM_TASKS", "3"}, {"SLURM_STEP_NUM_NODES", "3"}})) == "hybrid");
    CHECK(mode_for({}, salloc()) == "allocation");
    CHECK(mode_for({}, batch) == "allocation");
    CHECK(mode_for({}, with(batch, {{"SLURM_JOB_NUM_NODES", "1"}})) == "local");
    CHECK(mode_for({}, with(salloc(), {{"SLURM_JOB_NUM_NODES", "1"}})) == "allocation");
    CHECK(mode_for({}, with(task(), {{"SLURM_STEP_ID", "4294967290"}})) == "allocation");
}

TEST_CASE("a shell under srun --pty is not the task, but what srun --pty starts is") {
    const Environment pty = with(task(), {{"SLURM_PTY_PORT", "1"}, {"SLURM_TASK_PID", "99"}});
    CHECK(method_for({}, pty, true)->why == "this is an interactive shell under srun --pty");
    CHECK(mode_for({}, pty, false) == "shared");
    CHECK(mode_for({}, with(pty, {{"SLURM_TASK_PID", "100"}}), true) == "shared");
}

TEST_CASE("-n over several nodes is remarked on, unless -N is given") {
    CHECK(method_for({"-n", "4"}, salloc())->role.warnings.size() == 1);
    CHECK(method_for({"-n", "4", "-N", "2"}, salloc())->role.warnings.empty());
    CHECK_THROWS_WITH(method_for({"-N", "3"}, salloc()), ContainsSubstring("has 2 nodes"));
}

TEST_CASE("a task of a cyclic layout shares its node with those that Slurm lists") {
    const auto node_under = [](const Environment& environment) {
        const Offer offer{.wanted = 1, .gpu_slots = 4};
        return own_layout({}, method_for({}, environment)->role, environment, offer).nodes.at(0);
    };
    const NodeAssignment node = node_under(task());
    CHECK(std::vector{node.first_rank, node.first_local, node.local_ranks} == std::vector{2, 1, 3});
    CHECK(std::vector{node.gpu_first, node.gpu_total, node.core_first, node.core_total} ==
          std::vector{1, 3, 1, 3});

    const NodeAssignment bound =
        node_under(with(task(), {{"SLURM_GPUS_PER_TASK", "1"}, {"SLURM_CPU_BIND_LIST", "0x0F,0xF0,0xF0"}}));
    CHECK(std::vector{bound.gpu_first, bound.gpu_total, bound.core_first, bound.core_total} ==
          std::vector{0, 1, 0, 2});
}

TEST_CASE("tasks in passthrough derive one master, and other steps another port") {
    const auto master = [](const Environment& more) { return step_master(with(task(), more)); };
    CHECK(master({{"SLURM_STEP_NODELIST", "rack[2-3]-node[07,09],spare"}}).host == "rack2-node07");
    CHECK(master({{"SLURM_STEP_NODELIST", "a-1,b[1-2]"}}).host == "a-1");
    CHECK(master({{"SLURM_STEP_NODELIST", "a"}, {"SLURM_STEP_NUM_NODES", "1"}}).host == "127.0.0.1");
    CHECK(master({{"SLURM_PROCID", "4"}}).port == master({}).port);
    CHECK(master({{"SLURM_STEP_ID", "1"}}).port != master({}).port);
    CHECK(master({{"SLURM_JOB_ID", "8"}}).port != master({}).port);
}
