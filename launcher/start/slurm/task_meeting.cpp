#include "start/slurm/task_meeting.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <utility>

#include "io/console.hpp"
#include "io/descriptor_passing.hpp"
#include "io/limits.hpp"
#include "job/wording.hpp"
#include "link/addresses.hpp"
#include "link/messages.hpp"
#include "ranks/container.hpp"
#include "ranks/process_tree.hpp"
#include "ranks/signals.hpp"
#include "start/slurm/surroundings.hpp"
#include "wait.hpp"
#include "wire/codec.hpp"

namespace rankrun::launcher {
namespace {

constexpr auto kLookInterval = std::chrono::seconds(2);
constexpr const char* kWayOut =
    "if only some of a step's tasks run rankrun, or each has a network of its own, give them --passthrough";

// This travels in a file in memory, so that it arrives whole with the other descriptors.
struct Introduction {
    std::string version;
    std::string options;
    std::string pid_namespace, dev_shm;  ///< from identity_of()
    std::string hello;
    void fields(auto& io) { io(version, options, pid_namespace, dev_shm, hello); }
};

std::string identity_of(const char* path) {
    struct stat status {};
    return ::stat(path, &status) == 0 ? fmt::format("{}:{}", status.st_dev, status.st_ino) : "";
}

Introduction introduce(const std::string& options, const TaskHello& hello) {
    return {kLinkVersion, options, identity_of("/proc/self/ns/pid"), identity_of("/dev/shm"),
            wire::encode(hello)};
}

Introduction read_introduction(const os::UniqueFd& file) {
    struct stat status {};
    ::fstat(file.get(), &status);
    std::string bytes(std::min(static_cast<std::size_t>(status.st_size), kLongestTaskMessage), '\0');
    if (::pread(file.get(), bytes.data(), bytes.size(), 0) < 0)
        throw os::SystemError("cannot read what a task sent");
    return wire::decode<Introduction>(bytes);
}

// Slurm forks all of a node's tasks before any of them runs, so if `stepd` has fewer children, one has
// exited.
bool has_lost_a_task(pid_t stepd, std::size_t tasks) {
    if (!describe_process(stepd).name.starts_with("slurmstepd")) return false;
    const auto is_task = [stepd](const Process& each) { return each.parent == stepd && each.state != 'Z'; };
    return std::cmp_less(std::ranges::count_if(descendants_of(stepd), is_task), tasks);
}

bool becomes_readable(int fd, const bootstrap::Wait& wait) {
    pollfd state{fd, POLLIN, 0};
    return ::poll(&state, 1, static_cast<int>(wait.slice().count())) > 0;
}

std::pair<os::UniqueFd, os::UniqueFd> make_message_sockets() {
    return make_socket_pair(SOCK_STREAM | SOCK_NONBLOCK, /*watched=*/false);
}

// Keeps the MPIs from trying shared memory that cannot work between these tasks' containers.
void avoid_shared_memory(TaskMeeting::Gathered& gathered) {
    std::vector<Task>& tasks = gathered.tasks;
    const bool shares_dev_shm = gathered.may_share_memory;
    const bool shares_pids =
        std::ranges::none_of(tasks, [](const Task& task) { return task.hello.has_own_pids; });
    if (shares_pids && shares_dev_shm) return;
    gathered.may_share_memory = false;
    for (Task& task : tasks) {
        os::Environment environment = environment_of(task.hello.environment);
        environment.set_default("OMPI_MCA_btl", kBtlsWithoutSharedMemory);
        environment.set_default("PMIX_MCA_gds", "hash");
        if (!shares_dev_shm) environment.set_default("MPIR_CVAR_NOLOCAL", "1");
        // UCX finds a neighbour's memory by its pid.
        environment.set_default("UCX_TLS", "^sm");
        task.hello.environment = settings_of(environment);
    }
}

}  // namespace

TaskMeeting::TaskMeeting(int own, std::vector<int> tasks, std::string options, const HubOptions& job,
                         const os::Environment& environment)
    : own_(own),
      tasks_(std::move(tasks)),
      options_(std::move(options)),
      address_('\0' + fmt::format("rankrun-tasks-{}-{}-{}", step_name(environment),
                                  environment.text("SLURM_SRUN_COMM_PORT"), tasks_.front())),
      job_(job),
      task_pid_(static_cast<pid_t>(environment.number("SLURM_TASK_PID").value_or(0))) {
    if (!is_first() || tasks_.size() == 1) return;
    // The name is taken while another rankrun in this same task is still gathering.
    for (const bootstrap::Wait wait(job.timeouts.startup, interruption({})); !listener_; wait.pause()) {
        try {
            listener_ = os::listen_unix(address_);
        } catch (const os::SystemError& error) {
            if (error.code() != EADDRINUSE || !wait.goes_on())
                throw os::SystemError("cannot listen for the node's other tasks", error.code());
        }
    }
}

// Returns the callback of a Wait. It also says once which tasks are `missing`.
std::function<bool()> TaskMeeting::interruption(std::function<std::vector<int>()> missing) const {
    auto due = std::make_shared<std::optional<Time>>(Clock::now() + std::chrono::seconds(5));
    auto next_look = std::make_shared<Time>(Clock::now() + kLookInterval);
    return [this, due, next_look, missing = std::move(missing)] {
        if (missing && Clock::now() >= *next_look) {
            *next_look = Clock::now() + kLookInterval;
            if (has_lost_a_task(describe_process(task_pid_).parent, tasks_.size()))
                throw Error(fmt::format("a task has exited without starting rankrun; {}", kWayOut));
        }
        if (missing && *due && Clock::now() >= *due) {
            due->reset();
            say_notices(job_.verbosity,
                        {fmt::format("waiting up to {} for {} on {} to start rankrun; {}",
                                     duration_text(job_.timeouts.startup),
                                     bootstrap::name_members("task", missing()), host_name(), kWayOut)});
        }
        return pending_stop_signal() != 0 || rendezvous_is_cancelled();
    };
}

void TaskMeeting::give_up(const std::vector<int>& missing) const {
    throw Error(fmt::format("{} did not start rankrun within {} (--startup-timeout); {}",
                            bootstrap::name_members("task", missing), duration_text(job_.timeouts.startup),
                            kWayOut));
}

TaskSockets TaskMeeting::join(const TaskHello& hello) const {
    const os::UniqueFd file(::memfd_create("rankrun-task", MFD_CLOEXEC));
    if (const int code = file ? write_fully(file.get(), wire::encode(introduce(options_, hello))) : errno;
        code != 0)
        throw resource_error("cannot describe this task", code);
    const auto first = [this] { return std::vector{tasks_.front()}; };
    for (const bootstrap::Wait wait(job_.timeouts.startup, interruption(first)); wait.goes_on();
         wait.pause()) {
        os::UniqueFd socket;
        try {
            socket = os::connect_unix(address_);
        } catch (const os::SystemError&) {
            continue;  // the first task does not listen yet
        }
        if (!os::peer_is_own_user(socket.get()))
            throw Error(
                "another user's process listens at the name where this node's tasks meet; start the step "
                "again");
        auto [own_end, agents_end] = make_message_sockets();
        if (!send_descriptors(socket.get(), {file.get(), agents_end.get(), STDOUT_FILENO, STDERR_FILENO}))
            continue;
        while (!becomes_readable(socket.get(), wait) && wait.goes_on()) {
        }
        char admitted = 0;
        if (::read(socket.get(), &admitted, 1) == 1) return {std::move(own_end), std::move(socket)};
    }
    give_up(first());
}

TaskMeeting::Gathered TaskMeeting::gather(TaskHello hello) {
    raise_open_file_limit();
    const Introduction own = introduce(options_, {});
    Gathered gathered;
    std::map<int, Task> tasks;
    Task& first = tasks[own_];
    first.hello = std::move(hello);
    std::tie(first.sockets.messages, gathered.own.messages) = make_message_sockets();
    std::tie(first.sockets.descriptors, gathered.own.descriptors) = make_message_sockets();

    const auto missing = [&] {
        std::vector<int> ids = tasks_;
        std::erase_if(ids, [&tasks](int id) { return tasks.contains(id); });
        return ids;
    };
    const bootstrap::Wait wait(job_.timeouts.startup, interruption(missing));
    while (tasks.size() < tasks_.size()) {
        if (!wait.goes_on()) give_up(missing());
        if (!becomes_readable(listener_.get(), wait)) continue;
        os::UniqueFd socket = os::accept_connection(listener_.get());
        if (!socket && (errno == EMFILE || errno == ENFILE))
            throw resource_error("cannot meet the node's tasks");
        if (!socket || !os::peer_is_own_user(socket.get()) || !becomes_readable(socket.get(), wait)) continue;
        std::vector<os::UniqueFd> given = receive_descriptors(socket.get());
        if (given.empty()) continue;
        if (given.size() < 4) throw resource_error("cannot meet the node's tasks", EMFILE);

        const Introduction other = read_introduction(given[0]);
        if (other.version != own.version)
            throw Error(fmt::format("a task is rankrun {}, and this one is {}; use one version everywhere",
                                    other.version, own.version));
        Task task{wire::decode<TaskHello>(other.hello),
                  {std::move(given[1]), std::move(socket)},
                  std::move(given[2]),
                  std::move(given[3])};
        const int id = task.hello.id;
        // A task may run rankrun twice at once. Its second waits for the next meeting.
        if (tasks.contains(id) || std::ranges::count(tasks_, id) == 0) continue;
        if (other.options != own.options) {
            task.hello.error = StopRequest{
                kExitError,
                fmt::format(
                    "tasks {} and {} gave rankrun different options. Only the program, -x and the options "
                    "for placement "
                    "may differ; to treat ranks differently, use --wrap-ranks, or --expand with {{rank}}",
                    own_, id)};
        }
        task.hello.has_own_pids = other.pid_namespace != own.pid_namespace;
        gathered.may_share_memory &= other.dev_shm == own.dev_shm;
        ::send(task.sockets.descriptors.get(), "", 1, MSG_NOSIGNAL);
        tasks[id] = std::move(task);
    }
    listener_.reset();
    for (auto& [id, task] : tasks) gathered.tasks.push_back(std::move(task));
    avoid_shared_memory(gathered);
    return gathered;
}

}  // namespace rankrun::launcher
