// The model of HubHost and HubLinks.
#include "simulator.hpp"

#include <utility>

namespace simulator {

void Job::open_office(int index, std::optional<Legacy> inheritance) {
    Office& office = launchers_[index].office.emplace();
    office.voters = founders_;
    office.numbers = inheritance ? static_cast<int>(inheritance->launchers.size()) : founders_;
    office.hub.emplace(spec_,
                       Hub::Settings{"job", std::to_string(index), office.numbers, kBeat * kBeatsToArrive,
                                     pick(2) == 0, false, index, kBeat * kBeatsUntilHubGivesUp},
                       now_);
    if (spec_.node_rules.failover) office.majority.emplace(kBeat, founders_, index);
    for (int voter = 0; inheritance && voter < founders_; ++voter) {
        if (inheritance->launchers[voter].exited) office.majority->note_exit(voter);
    }
    office.needs_backing = inheritance.has_value();
    office.inheritance = std::move(inheritance);
    hub_beat(index);
    feed(index, Tick{});
}

bool Job::is_backed(int index) {
    Office& office = *launchers_[index].office;
    return !office.needs_backing || now_ < office.majority->backed_until(now_);
}

void Job::feed(int index, Hub::Input input) {
    launchers_[index].office->waiting.push_back(std::move(input));
    review_backing(index);
}

void Job::review_backing(int index) {
    Launcher& launcher = launchers_[index];
    Office& office = *launcher.office;
    if (launcher.exit_code) return;
    launcher.held = !is_backed(index);
    office.doubts_since = launcher.held ? std::optional(office.doubts_since.value_or(now_)) : std::nullopt;
    if (office.needs_backing && (!office.majority->is_within_reach() ||
                                 now_ - office.doubts_since.value_or(now_) >= kBeat * kBeatsOfDoubt)) {
        features_.insert("a hub resigned");
        for (const auto& [number, link] : office.links) tell(link, {0, Resigned{}});
        return leave(index, kExitError);
    }
    if (!launcher.held && office.inheritance) {
        office.hub->succeed(*std::exchange(office.inheritance, std::nullopt), "lost", now_);
        latest_hub_ = index;
    }
    while (!office.waiting.empty() && is_backed(index)) {
        Hub::Input input = std::move(office.waiting.front());
        office.waiting.pop_front();
        handle(index, std::move(input));
    }
    if (!office.needs_backing || office.review_at > now_) return;
    office.review_at =
        launcher.held ? now_ + kBeat : std::clamp(office.majority->backed_until(now_), now_, now_ + kBeat);
    at(*office.review_at, index, [=, this] { review_backing(index); });
}

void Job::handle(int index, Hub::Input input) {
    Office& office = *launchers_[index].office;
    for (const Hub::Output& output : office.hub->handle(std::move(input), now_)) {
        if (const auto* const send = std::get_if<Hub::Send>(&output)) carry_out(index, *send);
        if (std::holds_alternative<Hub::StopAdmitting>(output)) office.admitting = false;
        if (const auto* const prepare = std::get_if<Hub::Prepare>(&output)) {
            attempts_ = prepare->attempt + 1;
            at(now_ + up_to(pick(4) == 0 ? 15s : 1ms), index,
               [this, index, attempt = prepare->attempt] { feed(index, Hub::Prepared{attempt}); });
        }
    }
    const std::optional<Time> deadline = office.hub->deadline();
    if (!deadline || deadline == std::exchange(office.tick_at, deadline)) return;
    at(std::max(*deadline, now_), index, [this, index] {
        launchers_[index].office->tick_at.reset();
        feed(index, Tick{});
    });
}

void Job::carry_out(int index, const Hub::Send& send) {
    Office& office = *launchers_[index].office;
    if (std::holds_alternative<Legacy>(send.order.message)) office.needs_backing = true;
    for (const int number : send.launchers) {
        if (number != index) {
            if (office.links.contains(number)) tell(office.links[number], send.order);
            continue;
        }
        if (std::holds_alternative<Finish>(send.order.message)) office.needs_backing = false;
        at(now_, index, [index, this, order = send.order] {
            review_backing(index);
            if (!launchers_[index].exit_code) obey(index, index, order);
        });
    }
}

void Job::tell(const LinkPtr& link, const Stamped<Order>& order) {
    if (!link->at_hub) return;
    transmit(link, false, [link, this, order] {
        if (!link->at_agent) return;
        launchers_[link->agent].lease->heard();
        launchers_[link->agent].orders.push_back(order);
        review(link->agent);
    });
}

void Job::admit(const LinkPtr& link, int number, Time accepted) {
    Office& office = *launchers_[link->hub].office;
    link->at_hub = true;
    if (!office.admitting) return drop(link, false);
    if (number == kNoLauncher || number >= office.numbers || office.links.contains(number)) {
        number = office.numbers++;
        transmit(link, false,
                 [=, this] { link->at_agent ? void(launchers_[link->agent].number = number) : void(); });
    }
    office.links[link->number = number] = link;
    if (office.majority) office.majority->confirm(number, accepted);
    feed(link->hub, Hub::Arrived{number, std::to_string(link->agent)});
}

void Job::hear(const LinkPtr& link, const Ping& ping) {
    Office& office = *launchers_[link->hub].office;
    link->silence.heard();
    if (!office.majority || ping.told == 0) return;
    office.majority->confirm(link->number, Time(Clock::duration(ping.told)));
    review_backing(link->hub);
}

Ping Job::answer_to(int index, const Ping& ping) {
    return {is_backed(index) ? ping.asked : 0, now_.time_since_epoch().count()};
}

void Job::hub_beat(int index) {
    bool alone = true;
    for (const auto& [number, each] : launchers_[index].office->links) {
        const LinkPtr link = each;
        if (link->at_hub && link->silence.beat()) drop(link, false);
        if (!link->at_hub) continue;
        alone = false;
        transmit(link, false,
                 [link, this, ping = answer_to(index, link->latest)] { confirm(link, ping, true); });
    }
    if (alone && launchers_[index].told_code) return leave(index, *launchers_[index].told_code);
    at(now_ + kBeat, index, [=, this] { hub_beat(index); });
}

void Job::drop(const LinkPtr& link, bool closed) {
    if (!std::exchange(link->at_hub, false)) return;
    transmit(link, false, [=, this] {
        if (link->at_agent) lose_hub(link->agent, launchers_[link->agent].lease->valid(now_));
    });
    Launcher& hub = launchers_[link->hub];
    if (link->number == kNoLauncher || hub.exit_code) return;
    feed(link->hub,
         Hub::LinkLost{link->number, "gone",
                       hub.office->majority && hub.office->majority->lose(link->number, closed, now_)});
}

}  // namespace simulator
