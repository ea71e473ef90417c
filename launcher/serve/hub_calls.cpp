#include "serve/hub_calls.hpp"

#include <utility>

namespace rankrun::launcher {

void HubCalls::join(Fence share, OnFence then) {
    fences_[share.key()].push_back(std::move(then));
    send(std::move(share));
}

void HubCalls::ask(ProcId asker, Request request, std::function<void(const Answer&)> then) {
    questions_[++last_id_] = std::move(then);
    send(Question{last_id_, asker, std::move(request)});
}

void HubCalls::fetch(int launcher, ProcId owner, std::function<void(const ModexReply&)> then) {
    fetches_[++last_id_] = std::move(then);
    send(ModexRequest{launcher, owner, last_id_});
}

void HubCalls::execute(const Fence& fence) {
    const auto waiting = fences_.find(fence.key());
    if (waiting == fences_.end()) return;
    const OnFence then = std::move(waiting->second.front());
    waiting->second.pop_front();
    if (waiting->second.empty()) fences_.erase(waiting);
    then(&fence);
}

void HubCalls::execute(const Answer& answer) {
    if (const auto question = questions_.extract(answer.id)) question.mapped()(answer);
}

void HubCalls::execute(const ModexReply& reply) {
    if (const auto request = fetches_.extract(reply.id)) request.mapped()(reply);
}

void HubCalls::abandon() {
    for (const auto& [key, waiting] : std::exchange(fences_, {})) {
        for (const OnFence& then : waiting) then(nullptr);
    }
    for (const auto& [id, then] : std::exchange(questions_, {})) then({.result = Answer::Result::refused});
    for (const auto& [id, then] : std::exchange(fetches_, {})) then({});
}

}  // namespace rankrun::launcher
