#include "hub/lookout.hpp"

#include <fmt/core.h>
#include <algorithm>

#include "job/wording.hpp"

namespace rankrun::launcher {

void Lookout::look_at_stacks(Time now, OnSight then) {
    begin({-1, ++own_looks_, {Inquiry::Kind::stacks}}, now, std::move(then));
}

void Lookout::take(int launcher, const Asked& asked, Time now) {
    const Look look{launcher, asked.id, asked.inquiry};
    if (look.inquiry.kind == Inquiry::Kind::follow)
        return handlers_.send(roster_.in_state(LauncherRoster::State::present), look);
    begin(look, now, [this, look](const Sight& sight) {
        if (!sight.signalled.empty()) {
            handlers_.notify(fmt::format("rankrun-info sent {} to {}", signal_name(look.inquiry.signal),
                                         ranks_text(sight.signalled)));
        }
        handlers_.send({look.asker}, Seen{look.asker, look.id, sight});
    });
}

void Lookout::take(int launcher, Seen& seen, Time /*now*/) {
    const int asker = seen.asker;
    if (seen.followed) return handlers_.send({asker}, std::move(seen));
    const auto entry = pending_.find({asker, seen.id});
    if (entry == pending_.end() || entry->second.awaited.erase(launcher) == 0) return;
    entry->second.sight.add(std::move(seen.sight));
    finish_those([](const Pending& each) { return each.awaited.empty(); });
}

void Lookout::take(int launcher, const Quiet& state, Time now) {
    state.quiet ? void(quiet_.insert(launcher)) : void(quiet_.erase(launcher));
    if (confirming_ || !all_quiet()) return;
    confirming_ = true;
    look_at_stacks(now, [this](const Sight& sight) {
        confirming_ = false;
        if (!all_quiet()) return;
        quiet_.clear();
        handlers_.on_stall(sight);
    });
}

void Lookout::note_loss(int launcher) {
    quiet_.erase(launcher);
    for (auto& [key, look] : pending_) {
        if (look.awaited.erase(launcher) > 0) look.sight.notes.push_back(roster_[launcher].host + " is lost");
    }
    finish_those([](const Pending& each) { return each.awaited.empty(); });
}

void Lookout::tick(Time now) {
    finish_those([now](const Pending& each) { return each.deadline <= now; });
}

std::optional<Time> Lookout::deadline() const {
    std::optional<Time> first;
    for (const auto& [key, look] : pending_) first = earliest({first, look.deadline});
    return first;
}

void Lookout::begin(const Look& look, Time now, OnSight then) {
    const std::vector<int> present = roster_.in_state(LauncherRoster::State::present);
    pending_[{look.asker, look.id}] = {
        {present.begin(), present.end()}, now + look.inquiry.limit(), std::move(then)};
    handlers_.send(present, look);
}

void Lookout::finish_those(const std::function<bool(const Pending&)>& is_due) {
    std::vector<Pending> due;
    for (auto entry = pending_.begin(); entry != pending_.end();) {
        const auto each = entry++;
        if (is_due(each->second)) due.push_back(std::move(pending_.extract(each).mapped()));
    }
    for (Pending& look : due) {
        for (const int launcher : look.awaited) {
            look.sight.notes.push_back(
                fmt::format("launcher {} on {} does not answer, so its ranks are missing", launcher,
                            roster_[launcher].host));
        }
        look.sight.arrange();
        look.then(look.sight);
    }
}

bool Lookout::all_quiet() const {
    return !quiet_.empty() && quiet_.size() == roster_.count(LauncherRoster::State::present);
}

}  // namespace rankrun::launcher
