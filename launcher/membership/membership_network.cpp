// What a launcher's membership makes of connections and messages.
#include <fmt/core.h>
#include <utility>

#include "membership/membership.hpp"

namespace rankrun::launcher {

void Membership::take(const net::Opened& opened) {
    Route* const route = routes_.find(opened.connection);
    if (route == nullptr) return;
    reached_ = true;
    routes_.on_opened(*route);
    if (follower_ && route == &follower_->route()) follower_->on_reconnect();
    if (route == hung_up_) forget_hang_up();
    greet(*route);
}

void Membership::take(const net::DialFailed& failed) {
    Route* const route = routes_.find(failed.connection);
    if (route == nullptr) return;
    route->dialing = 0;
    route->refused = failed.refused;
    if (route == hung_up_ && failed.refused) on_leader_exit();
    if (phase_ == Phase::joining && !reached_) return give_up("");

    // A firewall can refuse too. So it stops looking only if it saw the leader exit, and has the exit code or
    // nowhere else to look.
    const bool has_outcome = self_.state() != nullptr && self_.state()->outcome;
    const bool is_over = loss_.leader_exited && (has_outcome || routes_.all().size() == 1);
    if (phase_ == Phase::seeking && is_over && visitors_.empty() && searching_ticks_ > 0 &&
        std::ranges::all_of(routes_.all(), &Route::refused))
        give_up(loss_.text + ", and found no other to take over");
}

void Membership::take(const net::Progress& progress) {
    if (progress.connection < 0) {
        if (leader_) leader_->on_progress(progress.connection);
        if (visitors_.contains(progress.connection)) visitors_[progress.connection].silent_ticks = 0;
    } else if (Route* const route = routes_.find(progress.connection)) {
        reached_ = true;
        routes_.on_heard(*route, progress.connection);
        if (follower_ && follower_->is_welcomed() && progress.connection == follower_->route().connection)
            follower_->hear();
    }
}

void Membership::take(const net::Broken& broken) {
    if (broken.connection < 0) {
        if (leader_) leader_->on_broken(broken.connection);
        visitors_.erase(broken.connection);
    } else if (Route* const route = routes_.find(broken.connection)) {
        if (follower_ && route == &follower_->route()) follower_->on_reconnect();
        routes_.on_broken(*route);
    }
}

void Membership::take(const net::HungUp& hung_up) {
    if (hung_up.connection == 0) {
        if (leader_) leader_->on_hung_up(hung_up.id);
        return;
    }
    Route* const route = routes_.find(hung_up.connection);
    if (route == nullptr) return;
    take(net::Broken{hung_up.connection});
    if (hung_up_ != nullptr || !settings_.leader || !route->contact.is_same(*settings_.leader)) return;
    hung_up_ = route;
    leader_exited_at_ = self_.now + kExitWait;
    exited_in_session_ = follower_ && follower_->has_lease();
}

void Membership::forget_hang_up() {
    hung_up_ = nullptr;
    leader_exited_at_.reset();
}

void Membership::take(const net::Received& received) {
    const Message& message = *received.message;
    if (received.connection > 0) {
        Route* const route = routes_.find(received.connection);
        if (route == nullptr) return;
        // These two show only that the leader can be heard, and not that it hears.
        if (!std::holds_alternative<Stamped<Order>>(message) &&
            !std::holds_alternative<ReplicatedState>(message))
            routes_.on_heard(*route, received.connection);
        on_reply(*route, received.message);
    } else if (const auto* const hello = std::get_if<Hello>(&message)) {
        on_hello(received.connection, *hello);
    } else if (const auto* const vote = std::get_if<Vote>(&message); vote != nullptr && election_) {
        lead(election_->on_vote(received.connection, *vote));
    } else if (leader_) {
        leader_->receive(received.connection, message);
    }
}

void Membership::on_hello(ConnectionId connection, const Hello& hello) {
    if (leader_ && hello.term > self_.term && !leader_->finish()) step_down("has been outvoted");
    if (leader_ && leader_->admit(connection, hello)) {
        visitors_.erase(connection);
        return;
    }
    const bool had_pre_voted =
        visitors_.contains(connection) && visitors_[connection].hello.purpose == Hello::Purpose::join;
    Visitor& visitor = visitors_[connection];
    visitor.hello = hello;
    visitor.silent_ticks = 0;
    if (leader_) return;
    self_.send(connection, share(Status{self_.term, follower_ ? settings_.leader : std::nullopt}));
    if (election_ && hello.purpose == Hello::Purpose::join && !had_pre_voted)
        lead(election_->on_pre_vote(connection));
}

void Membership::on_reply(Route& route, const SharedMessage& message) {
    answered_ = true;
    if (const auto* const welcome = std::get_if<Welcome>(message.get())) {
        on_welcome(route, *welcome);
    } else if (const auto* const status = std::get_if<Status>(message.get())) {
        on_status(route, *status);
    } else if (const auto* const refusal = std::get_if<Refusal>(message.get())) {
        on_refusal(route, *refusal);
    } else if (const auto* const farewell = std::get_if<Farewell>(message.get())) {
        finish(farewell->finish);
    } else if (const auto* const request = std::get_if<RequestVote>(message.get())) {
        if (election_) election_->answer(route.connection, *request);
    } else if (follower_ && &route == &follower_->route()) {
        follower_->receive(message);
    }
}

void Membership::on_welcome(Route& route, const Welcome& welcome) {
    if (welcome.session != session_) return;
    if (has_no_leader() && welcome.term < self_.term) {
        // Its greeting must begin a new session there, and tell of the newer term.
        ++session_;
        return greet(route);
    }
    if (has_no_leader()) {
        phase_ = Phase::following;
        election_.reset();
        forget_hang_up();
        self_.term = welcome.term;
        self_.launcher = welcome.launcher;
        if (welcome.rules.timeout != self_.rules.timeout) next_tick_ = self_.now + welcome.rules.tick();
        self_.rules = welcome.rules;
        settings_.leader = route.contact;
        routes_.keep_only(&route);
        follower_.emplace(self_, route, welcome.leader);
        for (SharedMessage& event : std::exchange(unsent_, {})) follower_->send(std::move(event));
        self_.effects.emplace_back(Attached{welcome.launcher});
    }
    if (follower_ && &route == &follower_->route()) follower_->on_welcome(welcome);
}

void Membership::on_status(Route& route, const Status& status) {
    const bool is_newer = status.leader && status.term > self_.term;
    if (follower_ && &route == &follower_->route()) {
        lose_leader(status.leads ? "it had given this launcher up" : "it has stepped down",
                    /*is_final=*/false);
    } else if (follower_ && is_newer) {
        lose_leader("another has been elected", /*is_final=*/false);
    } else if (leader_ && is_newer && !leader_->finish()) {
        step_down("has been succeeded");
    } else if (has_no_leader() && status.ended_session == session_) {
        ++session_;
        greet(route);
    }
    if (follower_ || leader_ || !status.leader || status.term < self_.term) return;
    self_.term = status.term;
    if (!status.leads && !(self_.contact && self_.contact->is_same(*status.leader)))
        routes_.add(*status.leader);
}

void Membership::on_refusal(const Route& route, const Refusal& refusal) {
    if (!has_no_leader()) return;
    loss_.text = fmt::format("cannot join the launcher on {}: {}", route.contact.host, refusal.why);
    const bool is_final = !refusal.rival_asked || (rival_asked_ && rival_asked_ != refusal.rival_asked);
    rival_asked_ = refusal.rival_asked;
    if (is_final) give_up(loss_.text);
}

}  // namespace rankrun::launcher
