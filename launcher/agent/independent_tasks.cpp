#include "agent/independent_tasks.hpp"

#include <fmt/core.h>

#include "job/wording.hpp"
#include "link/addresses.hpp"

namespace rankrun::launcher {
namespace {

bool involves_other_ranks(const Event& event) {
    return std::holds_alternative<FenceReached>(event) || std::holds_alternative<Fence>(event) ||
           std::holds_alternative<ModexRequest>(event) || std::holds_alternative<Question>(event) ||
           std::holds_alternative<FromRank>(event);
}

StopRequest missing_ranks_error() {
    return {kExitError,
            fmt::format("on {}: ranks wait for those of the step's first node, which have ended or are lost; "
                        "stopped the ranks here",
                        host_name()),
            SIGTERM};
}

}  // namespace

IndependentTasks::IndependentTasks(AgentParts& parts, HubLink& link, Queries& queries,
                                   std::function<void(const StopRequest&)> end_here)
    : parts_(parts), link_(link), queries_(queries), end_here_(std::move(end_here)) {}

void IndependentTasks::send(Event event) {
    has_used_hub_ |= involves_other_ranks(event);
    if (alone_) return handle_alone(event);
    const auto* const ended = std::get_if<RankEnded>(&event);
    if (ended != nullptr && ended->job == 0 && ended->reason == Reason::none) release(ended->rank);
    link_.send(std::move(event));
}

void IndependentTasks::release(int rank) {
    const std::size_t task = parts_.tasks->task_of(rank);
    parts_.output.when_written({0, rank}, task, [this, task] {
        if (parts_.tasks->are_all_released()) return;
        parts_.tasks->release(task);
        if (parts_.tasks->are_all_released()) parts_.to_hub(TasksEnded{});
    });
}

// The hub may not have acted on the latest events, so this makes up for them.
void IndependentTasks::go_on_alone() {
    if (std::exchange(alone_, true)) return;
    if (has_used_hub_) return end(missing_ranks_error());
    if (parts_.tasks->are_all_released()) return end({});
    for (const int rank : parts_.tasks->unreleased_ranks()) release(rank);
}

void IndependentTasks::handle_alone(Event& event) {
    if (involves_other_ranks(event)) {
        end(missing_ranks_error());
    } else if (const auto* const ended = std::get_if<RankEnded>(&event)) {
        // srun reports the exit code by itself.
        if (ended->reason == Reason::gpu || ended->out_of_memory)
            parts_.output.say(fmt::format("{} on {} {}", rank_name(ended->id()), ended->host, ended->what));
        release(ended->rank);
    } else if (std::holds_alternative<TasksEnded>(event)) {
        end({});
    } else if (const auto* const request = std::get_if<StopRequest>(&event)) {
        end(*request);
    } else if (const auto* const notice = std::get_if<Notice>(&event)) {
        if (notice->explains_error) parts_.output.say(notice->text);
    } else if (const auto* const asked = std::get_if<QueryRequest>(&event)) {
        queries_.execute(QueryOrder{parts_.setup.role.launcher, asked->id, asked->query});
    } else if (auto* const reply = std::get_if<QueryReply>(&event)) {
        if (!reply->followed) {
            reply->result.notes.push_back(fmt::format(
                "the step's first node has left, so these are only the ranks on {}", host_name()));
            reply->result.arrange();
        }
        queries_.execute(*reply);
    }
}

void IndependentTasks::end(const StopRequest& request) {
    if (std::exchange(ending_, true)) return;
    parts_.output.say(request.text);
    parts_.loop.post([this, request] { end_here_(request); });
}

}  // namespace rankrun::launcher
