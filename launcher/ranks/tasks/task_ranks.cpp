#include "ranks/tasks/task_ranks.hpp"

#include <fmt/core.h>

#include "io/descriptor_passing.hpp"
#include "io/limits.hpp"
#include "wire/codec.hpp"

namespace rankrun::launcher {

void TaskRanks::Link::send(const TaskOrder& order) {
    channel->send_frame(wire::encode(order));
}

TaskRanks::TaskRanks(EventLoop& loop, Duration grace, Handlers handlers, TaskHandlers task_handlers,
                     std::vector<Task>& tasks)
    : RankSet(loop, grace, std::move(handlers)),
      loop_(loop),
      task_handlers_(std::move(task_handlers)),
      stop_deadline_(loop, [this] {
          for (Link& link : links_) {
              if (link.stopping) lose(link);
          }
      }) {
    for (Task& task : tasks) {
        Link& link = links_.emplace_back();
        link.id = task.hello.id;
        link.has_own_pids = task.hello.has_own_pids;
        link.descriptors = std::move(task.sockets.descriptors);
        const auto on_frame = [this, &link](std::string_view frame) {
            const auto event = wire::decode<TaskEvent>(frame);
            loop_.call([&] { std::visit([&](const auto& content) { this->take(link, content); }, event); });
        };
        link.channel.emplace(loop, std::move(task.sockets.messages), kLongestTaskMessage, on_frame,
                             [this, &link](const std::string& /*why*/) { lose(link); });
    }
}

void TaskRanks::start(std::size_t task, int rank, const RankStarter::RankSetup& setup, StartRank start) {
    Link& link = links_.at(task);
    std::vector<int> descriptors{setup.request.standard[STDOUT_FILENO],
                                 setup.request.standard[STDERR_FILENO]};
    if (setup.request.extra >= 0) descriptors.push_back(setup.request.extra);
    if (!link.channel->open() || !send_descriptors(link.descriptors.get(), descriptors)) {
        if (link.channel->open() && errno != EPIPE) throw resource_error("cannot start a rank");
        throw Error(fmt::format("task {} has exited, so rank {} cannot start", link.id, rank));
    }
    start.rank = rank;
    start.program = setup.program.found();
    start.environment = settings_of(setup.environment);
    start.cpus = setup.plan.bind_cpus ? setup.plan.cpus.text() : "";
    start.numa = setup.plan.numa.text();
    start.memory = setup.plan.memory;
    start.keeps_sigpipe_ignored = setup.request.keeps_sigpipe_ignored;
    start.recovers = setup.recovers;
    link.send(start);

    link.rank = rank;
    link.live = true;
    link.pid = 0;
    link.started = Clock::now();
    link.verdict.reset();
    link.max_gpu_bytes.reset();
    link.own_code.reset();
}

void TaskRanks::watch_gpus(std::size_t task, OnGpuNews on_news) {
    links_.at(task).on_gpu_news = std::move(on_news);
    links_[task].send(WatchGpus{});
}

std::optional<std::size_t> TaskRanks::find(ProcId id) const {
    for (std::size_t task = 0; id.job == 0 && task < links_.size(); ++task) {
        if (links_[task].live && links_[task].rank == id.rank) return task;
    }
    return std::nullopt;
}

void TaskRanks::send_to_all(const TaskOrder& order) {
    for (Link& link : links_) link.send(order);
}

// Letting tasks exit.

std::size_t TaskRanks::task_of(int rank) const {
    return static_cast<std::size_t>(std::ranges::find(links_, rank, &Link::rank) - links_.begin());
}

void TaskRanks::release(std::size_t task) {
    Link& link = links_.at(task);
    if (!link.own_code || std::exchange(link.released, true) || are_all_released()) return;
    // A container with a pid namespace of its own may end with its task, and the agent is in the first
    // task's.
    if (task > 0 || std::ranges::none_of(links_, &Link::has_own_pids)) link.send(ExitTask{*link.own_code});
}

bool TaskRanks::are_all_released() const {
    return std::ranges::all_of(links_, &Link::released);
}

std::vector<int> TaskRanks::unreleased_ranks() const {
    std::vector<int> ranks;
    for (const Link& link : links_) {
        if (link.own_code && !link.released) ranks.push_back(link.rank);
    }
    return ranks;
}

// The first task is told last, since the agent may die with that task's container.
void TaskRanks::let_exit(const std::function<int(std::optional<int>)>& code_for) {
    for (auto link = links_.rbegin(); link != links_.rend(); ++link)
        link->send(ExitTask{code_for(link->own_code)});
}

// The methods of RankSet.

pid_t TaskRanks::pid_of(ProcId id) const {
    const auto task = find(id);
    if (!task) return RankSet::pid_of(id);
    return links_[*task].has_own_pids ? 0 : links_[*task].pid;
}

void TaskRanks::note_gpu_memory(pid_t pid, std::int64_t bytes) {
    RankSet::note_gpu_memory(pid, bytes);
    for (Link& link : links_) {
        if (link.live && link.pid == pid)
            link.max_gpu_bytes = std::max(link.max_gpu_bytes.value_or(0), bytes);
    }
}

// The verdict stays here, because the rank may have died before the shim reads the order.
void TaskRanks::fail_rank(ProcId id, Reason reason, int code, const std::string& what) {
    const auto task = find(id);
    if (!task) return RankSet::fail_rank(id, reason, code, what);
    Link& link = links_[*task];
    if (link.verdict) return;
    link.verdict = RankEnded{.reason = reason, .code = code, .what = what};
    link.send(FailRank{});
}

// Slurm signals each task itself.
void TaskRanks::forward(const Signal& signal) {
    RankSet::forward(signal);
    if (signal.source != Signal::Source::slurm)
        send_to_all(SignalRank{.signal = signal.number, .is_for_job = true});
}

std::vector<ProcId> TaskRanks::signal(const RankList& chosen, int signal) {
    std::vector<ProcId> signalled = RankSet::signal(chosen, signal);
    for (Link& link : links_) {
        if (!link.live || !chosen.has({0, link.rank})) continue;
        link.send(SignalRank{signal});
        signalled.push_back({0, link.rank});
    }
    return signalled;
}

void TaskRanks::hold(bool held) {
    RankSet::hold(held);
    send_to_all(HoldRank{held});
}

void TaskRanks::stop(const StopRanks& how, std::function<void(const std::vector<Process>&)> done) {
    done_ = std::move(done);
    stuck_.reset();
    // This covers every phase of the shim's own RankSet::stop().
    stop_deadline_.start(2 * grace() + std::chrono::minutes(1));
    for (Link& link : links_) {
        if (link.channel->open() && !std::exchange(link.stopping, true)) link.send(how);
    }
    RankSet::stop(how, [this](const std::vector<Process>& stuck) {
        stuck_ = stuck;
        check_stopped();
    });
}

void TaskRanks::hurry() {
    RankSet::hurry();
    send_to_all(HurryStop{});
}

void TaskRanks::check_stopped() {
    if (!done_ || !stuck_ || std::ranges::any_of(links_, &Link::stopping)) return;
    stop_deadline_.stop();
    std::exchange(done_, {})(*stuck_);
}

// What the shims report.

void TaskRanks::take(Link& link, const RankRuns& runs) {
    link.pid = runs.pid;
    task_handlers_.on_running({0, link.rank}, runs.pid);
}

void TaskRanks::take(Link& link, const RankChanged& changed) {
    handlers().on_sign({0, link.rank}, changed.sign);
}

void TaskRanks::take(Link& link, RankExited exited) {
    RankEnded& ended = exited.ended;
    ended.max_gpu_bytes = link.max_gpu_bytes;
    handlers().on_death(ended);
    if (link.verdict) {
        ended.reason = link.verdict->reason;
        ended.code = link.verdict->code;
        ended.what = link.verdict->what;
        ended.out_of_memory = false;
    }
    link.live = false;
    if (!exited.by_order) link.own_code = ended.code;
    handlers().on_end(std::move(ended));
}

void TaskRanks::take(Link& link, const TaskIdle& /*idle*/) {
    link.live = link.stopping = false;  // a rank that never started has not been reported
    check_stopped();
}

void TaskRanks::take(Link& /*link*/, const TaskSignalled& signalled) {
    task_handlers_.on_signal(
        {.number = signalled.signal,
         .source = signalled.by_slurm ? Signal::Source::slurm : Signal::Source::process});
}

void TaskRanks::take(Link& link, const GpuNews& news) {
    link.on_gpu_news(decode_health(news.health),
                     link.rank < 0 ? std::nullopt : std::optional(ProcId{0, link.rank}));
}

void TaskRanks::take(Link& /*link*/, const Notice& notice) {
    task_handlers_.on_notice(notice);
}

void TaskRanks::take(Link& /*link*/, const StopRequest& error) {
    throw ExitError(error.code, error.text);
}

void TaskRanks::lose(Link& link) {
    link.channel->close();
    if (!link.released) task_handlers_.on_lost(link.id);
    if (link.live) {
        const int code = exit_code_for_signal(SIGKILL);
        RankEnded ended{.rank = link.rank,
                        .pid = link.pid,
                        .exit_code = code,
                        .reason = Reason::signal,
                        .code = code,
                        .what = "was killed along with its task"};
        ended.milliseconds = std::chrono::round<Duration>(Clock::now() - link.started).count();
        take(link, RankExited{ended, link.stopping});
    }
    take(link, TaskIdle{});
}

}  // namespace rankrun::launcher
