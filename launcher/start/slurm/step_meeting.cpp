#include "start/slurm/step_meeting.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <filesystem>
#include <fstream>

#include "backends/backends.hpp"
#include "io/console.hpp"
#include "io/limits.hpp"
#include "job/wording.hpp"
#include "os/random.hpp"
#include "os/text.hpp"
#include "ranks/environment.hpp"
#include "ranks/signals.hpp"
#include "start/slurm/step.hpp"
#include "start/slurm/surroundings.hpp"
#include "wait.hpp"
#include "wire/codec.hpp"

namespace rankrun::launcher {
namespace {

// How long launchers wait at a folder that the nodes are unlikely to share.
constexpr Duration kDoubtfulWait = std::chrono::seconds(8);

// How likely it is that other nodes see a folder, from least to most. A mount of its own may be a cluster's
// file system of an unknown kind.
enum class Reach { unwritable, own_node, own_mount, network };

Reach reach_of(const std::string& folder) {
    const os::UniqueFd opened(::open(folder.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
    if (!opened || ::access(folder.c_str(), W_OK) != 0) return Reach::unwritable;
    const std::string facts = os::read_text(fmt::format("/proc/self/fdinfo/{}", opened.get()));
    const std::size_t at = facts.find('\t', facts.find("mnt_id:")) + 1;
    const std::string id = facts.substr(at, facts.find('\n', at) - at) + ' ';

    // A line reads "ID PARENT DEVICE ROOT MOUNT_POINT OPTIONS... - TYPE SOURCE OPTIONS".
    std::ifstream mounts("/proc/self/mountinfo");
    for (std::string line; std::getline(mounts, line);) {
        if (!line.starts_with(id)) continue;
        const std::string_view type = std::string_view(line).substr(line.find(" - ") + 3);
        if (os::matches(type, {"nfs*", "lustre *", "gpfs *", "beegfs *", "ceph *", "wekafs *", "panfs *",
                               "dvs *", "9p *"}))
            return Reach::network;
        if (os::matches(type, {"tmpfs *", "ramfs *"}) ||
            os::matches(os::split(line, ' ').at(4), {"/", "/tmp", "/var/tmp"}))
            return Reach::own_node;
    }
    return Reach::own_mount;
}

// Under srun --export=NONE, HOME is not set.
std::string home_folder(const os::Environment& environment) {
    return environment.has("HOME") ? environment.text("HOME") : bootstrap::Process::current(environment).home;
}

// Opening the parent makes NFS check whether it has changed, instead of remembering that the name is missing.
bool has_appeared(const std::string& parent, const std::string& name) {
    const os::UniqueFd opened(::open(parent.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    return ::access((parent + '/' + name).c_str(), F_OK) == 0;
}

struct ChildsResult {
    std::string value;
    std::optional<std::string> error;
    bool was_interrupted = false;
    void fields(auto& io) { io(value, error, was_interrupted); }
};

std::string call_in_child(const std::function<std::string()>& work, const bootstrap::Wait& wait) {
    auto [reader, writer] = make_pipe();
    const pid_t child = ::fork();
    if (child < 0) throw resource_error("cannot start a process");
    if (child == 0) {
        ::prctl(PR_SET_PDEATHSIG, SIGKILL);
        ChildsResult result;
        try {
            result.value = work();
        } catch (const Interrupted&) {
            result.was_interrupted = true;
        } catch (const std::exception& error) {
            result.error = error.what();
        }
        ::_exit(write_fully(writer.get(), wire::encode(result)));
    }
    writer.reset();
    std::string bytes;
    std::array<char, 4096> buffer{};
    for (ssize_t count = 1; count > 0 && wait.goes_on();) {
        pollfd state{reader.get(), POLLIN, 0};
        if (::poll(&state, 1, static_cast<int>(wait.slice().count())) <= 0) continue;
        count = ::read(reader.get(), buffer.data(), buffer.size());
        bytes.append(buffer.data(), static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
    }
    ::kill(child, SIGKILL);
    ::waitpid(child, nullptr, 0);
    if (bytes.empty()) throw Error("Slurm's PMIx has crashed or does not answer; give srun --mpi=none");
    auto result = wire::decode<ChildsResult>(bytes);
    if (result.was_interrupted) throw Interrupted("interrupted while waiting for the other nodes");
    if (result.error) throw Error(*result.error);
    return std::move(result.value);
}

}  // namespace

StepMeeting::StepMeeting(const HubOptions& job, const RendezvousOptions& options, const Role& role,
                         const os::Environment& environment)
    : options_(options),
      role_(role),
      environment_(environment),
      backend_(backend_options(job, options, role, environment, "slurm")) {
    // Clusters that share home folders can have the same job ids.
    backend_.job = environment.text("SLURM_CLUSTER_NAME") + ' ' + step_name(environment);
    uses_pmix_ = backend_.backend == "pmix" ||
                 (backend_.backend == "slurm" && bootstrap::has_pmix_of_step(environment));
    if (uses_pmix_) return;
    lacks_folder_ =
        backend_.backend == "slurm" ||
        (backend_.backend == "file" && backend_.directory.empty() && !environment.has("RANKRUN_COORD_DIR"));
    if (!lacks_folder_) return;
    backend_.backend = "file";
    backend_.interrupted = rendezvous_interruption(
        job, role,
        "; if the nodes share neither the home folder nor the working folder, give srun --mpi=pmix, or -d");
}

// Node 0 chooses, and the others look in both folders. They could choose differently, since a folder is local
// to the node that exports it.
const bootstrap::Options& StepMeeting::backend() {
    if (!std::exchange(lacks_folder_, false)) return backend_;
    std::error_code deleted;
    const std::string home = home_folder(environment_), here = std::filesystem::current_path(deleted);
    const std::string name = ".rankrun-" + step_name(environment_);
    const Reach at_home = reach_of(home), at_work = reach_of(here), best = std::max(at_home, at_work);
    if (best == Reach::unwritable) give_up("cannot write in the home folder or the working folder");
    is_in_doubt_ = best == Reach::own_node && environment_.number("SLURM_STEP_NUM_NODES") != 1;
    if (is_in_doubt_) backend_.timeout = std::min(backend_.timeout, kDoubtfulWait);

    bool uses_home = at_home == best;
    for (const bootstrap::Wait wait(backend_.timeout, backend_.interrupted); role_.launcher != 0;
         wait.pause()) {
        uses_home = !home.empty() && has_appeared(home, name);
        if (uses_home || has_appeared(here, name)) break;
        if (!wait.goes_on())
            give_up(fmt::format("launcher 0 never arrived within {} in {} or {}", wait.limit(), home, here));
    }
    backend_.directory = (uses_home ? home : here) + '/' + name;
    return backend_;
}

Rendezvous StepMeeting::rendezvous() {
    Rendezvous others = meet_through_backend(backend_, options_, role_, environment_,
                                             environment_.number("SLURM_STEP_NUM_NODES") == 1);
    others.meet = [this, meet = std::move(others.meet)](const ContactInfo& own, const auto& deliver) {
        backend();
        advise_on_timeout([&] { meet(own, deliver); });
    };
    return others;
}

std::string StepMeeting::meet_apart(const std::function<std::string()>& meet) {
    if (uses_pmix_)
        return call_in_child(meet, {backend_.timeout + std::chrono::seconds(10),
                                    [] { return pending_stop_signal() != 0 || rendezvous_is_cancelled(); }});
    return meet();
}

void StepMeeting::advise_on_timeout(const Callback& meet) const {
    try {
        meet();
    } catch (const Timeout& error) {
        if (!is_in_doubt_) throw;
        give_up(error.what());
    }
}

void StepMeeting::give_up(const std::string& why) const {
    throw Error(fmt::format("the launchers cannot meet: {}. Give srun --mpi=pmix, or {}", why, way_out));
}

std::string secret_of_step(const HubOptions& job, const os::Environment& environment) {
    const std::string home = environment.text("HOME");
    const long long nodes = environment.number("SLURM_STEP_NUM_NODES").value_or(1);
    const bool is_whole_step = in_step(environment) && nodes > 1 && nodes == job.node_rules.most &&
                               nodes == environment.number("SLURM_STEP_NUM_TASKS") &&
                               !environment.has(kForkedInVariable);
    if (!is_whole_step || environment.has("RANKRUN_TOKEN") || reach_of(home) > Reach::own_node) return "";
    // The user may have copied a key to every node.
    if (::access((home + "/.config/rankrun/key").c_str(), F_OK) == 0 &&
        !bootstrap::has_pmix_of_step(environment) && reach_of(".") <= Reach::own_node)
        return "";

    Role task;
    read_task(task, job, environment);
    const RendezvousOptions options;
    StepMeeting meeting(job, options, task, environment);
    meeting.way_out =
        "run in a folder that all nodes can write, or set RANKRUN_TOKEN to the same secret on each";
    return meeting.meet_apart([&meeting] {
        const std::string own = os::random_hex(64);
        const bootstrap::Options& backend = meeting.backend();
        bootstrap::Bytes first;
        meeting.advise_on_timeout(
            [&] { first = bootstrap::connect(backend)->allgather(std::as_bytes(std::span(own))).at(0); });
        return std::string(reinterpret_cast<const char*>(first.data()), first.size());
    });
}

}  // namespace rankrun::launcher
