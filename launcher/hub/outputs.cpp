#include "hub/outputs.hpp"

#include "hub/records.hpp"

namespace rankrun::launcher {

void HubOutputs::notify(const Notice& notice) {
    if (notice.text.empty() || (quiet_ && !notice.explains_error)) return;
    if (notices_.insert(notice.text).second) say(notice.text);
}

void HubOutputs::send(std::vector<int> launchers, Order order) {
    Send message{std::move(launchers), {table_.generation(), std::move(order)}};
    if (behind_launch_) return behind_launch_->push_back(std::move(message));
    add(std::move(message));
}

void HubOutputs::send_launch(const Launch& launch) {
    std::vector<Send> waiting = std::exchange(behind_launch_, std::nullopt).value();
    broadcast(launch);
    for (Send& message : waiting) add(std::move(message));
}

void HubOutputs::send_stop(const StopRanks& stop) {
    flush_batch();
    behind_launch_.reset();
    tell_finished_at_.reset();
    finished_ = {};
    broadcast(stop);
}

void HubOutputs::tell(const TellRanks& tell, Time now) {
    if (const auto* const finished = std::get_if<control::Finished>(&tell.message)) {
        finished_.ranks.insert(finished_.ranks.end(), finished->ranks.begin(), finished->ranks.end());
        if (!tell_finished_at_) tell_finished_at_ = now + std::chrono::milliseconds(20);
    } else if (in_batch_ && std::holds_alternative<control::Revoke>(tell.message)) {
        revoke_ = std::get<control::Revoke>(tell.message);
    } else {
        flush_batch();
        broadcast(tell);
        if (const auto* const epoch = std::get_if<control::Epoch>(&tell.message)) add(record_of(*epoch));
    }
}

void HubOutputs::tell(const RanksDied& died) {
    died_.ranks.insert(died_.ranks.end(), died.ranks.begin(), died.ranks.end());
    if (!in_batch_) flush_batch();
}

void HubOutputs::end_batch() {
    flush_batch();
    in_batch_ = false;
}

void HubOutputs::flush_batch() {
    if (revoke_) broadcast(TellRanks{*std::exchange(revoke_, std::nullopt)});
    if (!died_.ranks.empty()) broadcast(std::exchange(died_, {}));
}

void HubOutputs::tick(Time now) {
    if (!tell_finished_at_ || now < *tell_finished_at_) return;
    tell_finished_at_.reset();
    broadcast(TellRanks{std::exchange(finished_, {})});
}

}  // namespace rankrun::launcher
