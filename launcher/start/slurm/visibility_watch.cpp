#include "start/slurm/visibility_watch.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <rankrun/placement/host.hpp>

#include "io/console.hpp"
#include "job/exit_codes.hpp"
#include "os/system_error.hpp"
#include "os/unique_fd.hpp"
#include "ranks/nvml_helper.hpp"
#include "ranks/process_tree.hpp"
#include "ranks/spawn.hpp"
#include "start/job_transfer.hpp"
#include "start/slurm/commands.hpp"
#include "start/slurm/surroundings.hpp"
#include "wire/codec.hpp"

namespace rankrun::launcher {
namespace {

constexpr const char* kWatchVariable = "RANKRUN_VISIBILITY_WATCH";

struct WatchedTask {
    int rank = 0, pid = 0;
    GpuVisibility guess = GpuVisibility::own;
    std::vector<int> own_gpus, all_gpus;
    void fields(auto& io) { io(rank, pid, guess, own_gpus, all_gpus); }
};

}  // namespace

void start_visibility_watch(const VisibilityCheck::Rank& rank, const std::set<int>& all_gpus,
                            os::Environment environment) {
    const WatchedTask task{rank.rank,
                           rank.pid,
                           rank.guess,
                           {rank.gpus.begin(), rank.gpus.end()},
                           {all_gpus.begin(), all_gpus.end()}};
    environment.set(kWatchVariable, to_hex(wire::encode(task)));
    const Program program(launcher_command(kVisibilityWatchFlag), environment);
    const os::UniqueFd null(::open("/dev/null", O_RDWR | O_CLOEXEC));
    const pid_t child = ::fork();
    if (child < 0) throw os::SystemError("cannot start the check of --gpu-visibility auto");
    if (child > 0) {
        ::waitpid(child, nullptr, 0);
        return;
    }
    try {
        Spawn(program, environment,
              {.standard = {null.get(), null.get(), STDERR_FILENO}, .parent_death_signal = 0})
            .finish();
    } catch (const std::exception& error) {
        say(error.what());
    }
    ::_exit(0);
}

int run_visibility_watch() {
    // Slurm may send the signals that are meant for the program to every process of the step.
    for (const int signal : {SIGUSR1, SIGUSR2}) std::signal(signal, SIG_IGN);
    const os::Environment environment = os::Environment::current();
    const auto task = wire::decode<WatchedTask>(from_hex(environment.text(kWatchVariable)));
    const VisibilityCheck::Rank rank{
        task.rank, task.pid, task.guess, {task.own_gpus.begin(), task.own_gpus.end()}};
    // Before Linux 5.3 this fails, and poll() then only sleeps.
    constexpr long kPidfdOpen = 434;  // on every architecture; the headers of RHEL 8 lack the name
    const os::UniqueFd process(static_cast<int>(::syscall(kPidfdOpen, task.pid, 0)));
    const placement::Discovery opening_no_gpu{
        .request = [](int /*gpus*/) { return placement::Request{.visible_devices = ""}; }};
    std::optional<placement::Host> host;
    VisibilityCheck check;
    std::string verdict;
    while (verdict.empty()) {
        pollfd end{.fd = process.get(), .events = POLLIN};
        if (::poll(&end, 1, static_cast<int>(check.pause().count())) > 0 ||
            describe_process(task.pid).pid == 0)
            return 0;
        std::map<int, placement::GpuUse> use;
        for (const int gpu : task.guess == GpuVisibility::all ? task.all_gpus : std::vector<int>()) {
            if (!host) host = discover_host(opening_no_gpu);
            use[gpu] = placement::gpu_use(*host, gpu);
        }
        verdict = check.look({rank}, use);
    }
    say(verdict);
    ask_slurm({"scancel", step_name(environment)}, environment);
    ::kill(task.pid, SIGKILL);  // a container may have no scancel
    return kExitError;
}

}  // namespace rankrun::launcher
