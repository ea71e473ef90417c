// The model of TCP between launchers, as link/dialed_links.hpp and link/accepted_links.hpp present it.
#include <utility>

#include "simulator.hpp"

namespace simulator {

std::optional<Time> Job::blocked(int from, int to) const {
    std::optional<Time> until;
    for (const Fault& fault : spells_) {
        if (now_ < fault.from || now_ >= fault.until) continue;
        const bool both_ways = fault.kind == Fault::Kind::outage || fault.kind == Fault::Kind::rejection;
        const bool blocks =
            (fault.launcher == from && (both_ways || fault.kind == Fault::Kind::mute)) ||
            (fault.launcher == to && (both_ways || fault.kind == Fault::Kind::deaf)) ||
            (fault.kind == Fault::Kind::partition && launchers_[from].far_side != launchers_[to].far_side);
        if (blocks) until = std::max(until.value_or(now_), fault.until);
    }
    return until;
}

bool Job::rejects(int a, int b) const {
    return std::ranges::any_of(spells_, [&](const Fault& fault) {
        return fault.kind == Fault::Kind::rejection && (fault.launcher == a || fault.launcher == b) &&
               fault.from <= now_ && now_ < fault.until;
    });
}

// TCP doubles its pause after each try, so what met an outage comes up to as long again after its end.
void Job::transmit(const LinkPtr& link, int to_end, Step step) {
    const int from = link->ends[1 - to_end], to = link->ends[to_end];
    Time arrives = now_ + up_to(launchers_[link->ends[0]].slow ? 400ms : 5ms);
    if (const auto until = blocked(from, to)) {
        if (launchers_[from].crashed) return;
        arrives = *until + up_to(std::chrono::ceil<Duration>(*until - now_));
    }
    link->arrives[to_end] = std::max(link->arrives[to_end], arrives);
    at(link->arrives[to_end], to, [link, to_end, step = std::move(step)] {
        if (link->held[to_end]) step();
    });
}

void Job::input(int index, const net::Input& input) {
    call(index, [&](Membership& membership) { return membership.handle(input, now_); });
}

void Job::carry_out(int index, const net::Dial& dial) {
    const auto link = std::make_shared<Link>(Link{{index, dial.contact.port - 1}, {dial.connection, 0}});
    launchers_[index].links[dial.connection] = link;
    at(now_ + up_to(5ms), index, [this, link] { connect(link, 0); });
}

void Job::connect(const LinkPtr& link, int tries) {
    const auto [from, to] = link->ends;
    Launcher& peer = launchers_[to];
    if (!link->held[0]) return;
    const bool is_cut = blocked(from, to) || blocked(to, from) || peer.crashed;
    if (rejects(from, to) || (!is_cut && !peer.listens) || (is_cut && pick(8) == 0)) {
        link->held[0] = false;
        launchers_[from].links.erase(link->ids[0]);
        return input(from, net::DialFailed{link->ids[0], rejects(from, to) || !is_cut});
    }
    if (is_cut)
        return at(now_ + 1s * (1 << std::min(tries, 6)), from, [=, this] { connect(link, tries + 1); });

    link->ids[1] = --peer.last_accepted;
    link->held[1] = true;
    peer.links[link->ids[1]] = link;
    input(from, net::Progress{link->ids[0]});
    transmit(link, 1, [this, link] {
        transmit(link, 0, [this, link] {
            link->opened = link->watched = !link->broken;
            if (!link->broken) input(link->ends[0], net::Opened{link->ids[0]});
        });
    });
}

void Job::carry_out(int index, const net::Send& send) {
    Launcher& launcher = launchers_[index];
    const auto* const order = std::get_if<Stamped<Order>>(send.message.get());
    if (!finish_sent_at_ && std::holds_alternative<JobEnded>(*send.message)) finish_sent_at_ = now_;
    const bool is_last = launcher.dies_sending && send.connections.size() > 1 &&
                         (launcher.dies_sending == std::variant_size_v<Order> ||
                          (order != nullptr && order->message.index() == launcher.dies_sending));
    const std::size_t count =
        is_last ? 1 + pick(static_cast<int>(send.connections.size()) - 1) : send.connections.size();
    for (std::size_t i = 0; i < count; ++i) {
        const auto found = launcher.links.find(send.connections[i]);
        if (found == launcher.links.end() || found->second->broken) continue;
        const LinkPtr link = found->second;
        const int to_end = send.connections[i] > 0 ? 1 : 0;
        if (rejects(link->ends[0], link->ends[1])) {
            link->broken = true;
            report_broken(link, 1 - to_end);
            transmit(link, to_end, [this, link, to_end] { report_broken(link, to_end); });
            continue;
        }
        transmit(link, to_end, [this, link, to_end, message = send.message] {
            if (!link->broken) input(link->ends[to_end], net::Received{link->ids[to_end], message});
        });
    }
    if (!is_last) return;
    log(index, "== dies in the middle of a broadcast");
    features_.insert("a leader died in the middle of a broadcast");
    launcher.was_killed = true;
    leave(index, 137);
}

void Job::carry_out(int index, const net::Abort& abort) {
    const auto entry = launchers_[index].links.extract(abort.connection);
    if (!entry) return;
    const LinkPtr& link = entry.mapped();
    const int own_end = abort.connection > 0 ? 0 : 1;
    link->held[own_end] = false;
    transmit(link, 1 - own_end, [this, link, own_end] { report_broken(link, 1 - own_end); });
}

// What was on its way is lost. Sometimes the idle connection is spared.
void Job::reset(const LinkPtr& link) {
    if (link->broken || link->ids[1] == 0) return;
    features_.insert("a connection was reset");
    link->broken = true;
    link->watched &= pick(2) == 0;
    for (const int end : {0, 1}) report_broken(link, end);
}

void Job::report_broken(const LinkPtr& link, int end) {
    at(now_ + up_to(5ms), link->ends[end], [this, link, end] {
        if (!link->held[end]) return;
        if (link->opened || end == 1) return input(link->ends[end], net::Broken{link->ids[end]});
        link->held[end] = false;
        input(link->ends[end], net::DialFailed{link->ids[end]});
    });
}

// Its kernel closes its connections.
void Job::hang_up(int index) {
    Launcher& launcher = launchers_[index];
    launcher.listens = false;
    for (const auto& [id, link] : std::exchange(launcher.links, {})) {
        const int to_end = id > 0 ? 1 : 0;
        link->held[1 - to_end] = false;
        if (launcher.crashed) continue;
        transmit(link, to_end, [this, link = link, to_end, own = launcher.id] {
            if (!link->watched) return report_broken(link, to_end);
            if (to_end == 1) input(link->ends[1], net::Broken{link->ids[1]});
            input(link->ends[to_end],
                  to_end == 1 ? net::HungUp{.id = own} : net::HungUp{.connection = link->ids[0]});
        });
    }
}

}  // namespace simulator
