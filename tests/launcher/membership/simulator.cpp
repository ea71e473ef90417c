// The seed's choices, time, and the promises that are checked.
#include "simulator.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <utility>

namespace simulator {
namespace {

constexpr Duration kForGood = 2h;

bool is_fatal(const Fault& fault) {
    return fault.kind >= Fault::Kind::kill || fault.until - fault.from == kForGood;
}

bool strikes_all(const Fault& fault) {
    return fault.kind == Fault::Kind::pause_all || fault.kind == Fault::Kind::partition ||
           fault.kind == Fault::Kind::term_all;
}

}  // namespace

Job::Job(unsigned seed, int launchers)
    : random_(seed), founders_(launchers), mild_(pick(4) == 0), failure_odds_(2 + pick(12 * launchers)) {
    choose_rules();
    for (int index = 0; index < founders_; ++index) {
        const int odds = mild_ || index == 0 ? 2 : pick(20 * founders_);
        add_launcher(index, index == 0 ? 0s : odds == 0 ? 1h : odds == 1 ? up_to(80s) : up_to(50ms));
    }
    for (int extra = spec_.is_open() ? pick(4) : 0; extra > 0; --extra) add_launcher(100 + extra, up_to(80s));
    if (mild_) {
        choose_mild_faults();
    } else {
        choose_faults();
    }
}

Job::Job(int launchers, const HubOptions& spec, Fault::Kind loss)
    : spec_(spec), founders_(launchers), at_scale_(true) {
    for (int index = 0; index < launchers; ++index) add_launcher(index, index == 0 ? 0s : up_to(1s));
    for (int index = 9; index < launchers; index += 10) add({loss, index, now_ + 5s + up_to(100ms)});
}

Job::Job(int launchers, const HubOptions& spec, Fault::Kind loss, int victim) : Job(launchers, spec, loss) {
    add({loss, victim, now_ + 5s, now_ + 5s + 3 * timeout_});
}

void Job::choose_rules() {
    NodeRules& nodes = spec_.node_rules;
    spec_.failure = {static_cast<OnFailure>(pick(3) > 0 ? 1 : pick(5)), pick(8)};
    if (pick(3) > 0) spec_.failure.min_ranks = 1;
    spec_.timeouts.job = pick(8) == 0 ? up_to(120s) : 0s;
    spec_.timeouts.startup = 2min;
    if (pick(4) == 0) spec_.layout.total = 1 + pick(2 * founders_);
    if (pick(3) == 0 || spec_.failure.action == OnFailure::respawn)
        nodes.spares = std::min(founders_ - 1, 1 + pick(2));
    if (pick(6) == 0) nodes.check = {"check"};
    if (pick(4) == 0) {
        nodes.least = std::min(founders_, 1 + nodes.spares + pick(2));
        spec_.node_rules.most = founders_ + pick(3);
    }
    if (spec_.failure.action != OnFailure::restart) return;
    nodes.failover = pick(4) > 0;
    nodes.drop_after = pick(3);
    if (pick(4) == 0) spec_.failure.restart_delay = up_to(10s);
    if (pick(4) == 0) spec_.failure.window = 1s + up_to(10min);
    if (pick(3) == 0) nodes.restarts_to_grow = spec_.is_open();
}

// One after another, each as long as the manual says is harmless, or shorter.
void Job::choose_mild_faults() {
    const Duration harmless = spec_.failure.recovers() ? timeout_ * 2 / 3 : timeout_ * 9 / 10;
    for (Time from = now_ + 2s + up_to(10s); from < now_ + 150s;
         from = faults_.back().until + 10s + up_to(10s)) {
        const auto kind = static_cast<Fault::Kind>(pick(static_cast<int>(Fault::Kind::reset) + 1));
        const Duration length = kind == Fault::Kind::pause_all ? up_to(5 * timeout_)
                                : pick(2) == 0                 ? harmless
                                                               : up_to(harmless);
        add({kind, pick(3) == 0 ? 0 : pick(founders_), from, from + length});
    }
}

void Job::choose_faults() {
    Time from = now_ + (pick(8) == 0 ? up_to(200ms) : up_to(30s));
    for (int count = 1 + pick(4); count > 0; --count) {
        auto kind = static_cast<Fault::Kind>(pick(static_cast<int>(Fault::Kind::term_all) + 1));
        if (kind == Fault::Kind::term_all && pick(2) == 0) kind = Fault::Kind::pause;
        const int odds = pick(8);
        const Duration length = odds == 0 && kind != Fault::Kind::pause_all ? kForGood
                                : odds < 5 ? timeout_ * 2 / 3 + up_to(timeout_ / 2)
                                           : up_to(3 * timeout_);
        add({kind, pick(2) == 0 ? pick(std::min(founders_, 2)) : pick(static_cast<int>(launchers_.size())),
             from, from + length});
        from += pick(3) == 0 ? up_to(300ms) : up_to(45s);
    }
}

void Job::add(const Fault& fault) {
    faults_.push_back(fault);
    if (fault.kind < Fault::Kind::reset) spells_.push_back(fault);
    at(fault.from, -1, [this, fault] { strike(fault); });
}

void Job::strike(const Fault& fault) {
    constexpr std::array kNames{"pause",        "pause_all", "outage",  "rejection", "mute",
                                "deaf",         "partition", "reset",   "kill",      "crash",
                                "dies_sending", "term",      "term_all"};
    const int index = fault.launcher;
    Launcher& launcher = launchers_[index];
    log(index, fmt::format("== {} for {} ms", kNames.at(static_cast<std::size_t>(fault.kind)),
                           std::chrono::round<Duration>(fault.until - fault.from).count()));
    if (fault.kind == Fault::Kind::term_all) {
        for (int each = 0; each < std::ssize(launchers_); ++each)
            at(now_ + up_to(200ms), each, [this, each] { terminate(each); });
    }
    if (fault.kind == Fault::Kind::pause || fault.kind == Fault::Kind::pause_all)
        at(fault.until, -1, [this] { ranks_changed_ = true; });
    if (!launcher.membership) return;
    if (fault.kind == Fault::Kind::term) at(now_, index, [this, index] { terminate(index); });
    if (fault.kind == Fault::Kind::reset) {
        for (const auto& [id, link] : std::map(launcher.links)) reset(link);
    }
    if (fault.kind == Fault::Kind::dies_sending) {
        const std::array kinds{Order(Finish()).index(), Order(Launch()).index(), Order(StopRanks()).index(),
                               std::variant_size_v<Order>};
        launcher.dies_sending = kinds.at(pick(kinds.size()));
    }
    if (fault.kind != Fault::Kind::kill && fault.kind != Fault::Kind::crash) return;
    launcher.was_killed = true;
    launcher.crashed = fault.kind == Fault::Kind::crash;
    leave(index, 137);
    if (spec_.is_open() && pick(3) > 0) add_launcher(launcher.node_rank, up_to(pick(2) == 0 ? 1s : 60s));
}

int Job::add_launcher(int node_rank, Duration delay) {
    const auto index = static_cast<int>(launchers_.size());
    launchers_.push_back({.id = static_cast<LauncherId>(index + 1),
                          .node_rank = node_rank,
                          .number = index < founders_ ? index : kNoLauncher,
                          .far_side = pick(2) == 0,
                          .slow = !at_scale_ && !mild_ && pick(10) == 0});
    at(now_ + delay, index, [this, index] { begin(index); });
    return index;
}

std::string Job::run() {
    const Time limit = now_ + 12h;
    const std::size_t most_steps_at_once = 10'000 + 100 * launchers_.size();
    std::size_t steps_at_once = 0;
    while (!agenda_.empty() && broken_.empty() && now_ < limit) {
        auto next = agenda_.extract(agenda_.begin());
        steps_at_once = next.key() == now_ ? steps_at_once + 1 : 0;
        if (steps_at_once > most_steps_at_once) return "a launcher was busy for ever";
        now_ = next.key();
        auto& [index, step] = next.mapped();
        if (const std::optional<Time> thaw = index < 0 ? std::nullopt : paused_until(index)) {
            at(*thaw, index, std::move(step));
        } else if (index < 0 || !launchers_[index].exit_code) {
            step();
        }
        const bool instant_is_over = agenda_.empty() || agenda_.begin()->first > now_;
        if (instant_is_over && ranks_changed_ && !at_scale_) check_attempts();
    }
    if (broken_.empty()) check_codes();
    if (broken_.empty()) check_job_went_on();
    return broken_;
}

std::set<Fault::Kind> Job::outlived() const {
    std::set<Fault::Kind> kinds;
    if (code_ != 0 || attempts_ < 2 || faults_.size() != 1) return kinds;
    const Launcher& struck = launchers_[faults_[0].launcher];
    if (struck.was_killed || struck.was_detached) kinds.insert(faults_[0].kind);
    return kinds;
}

void Job::at(Time time, int index, Step step) {
    agenda_.emplace(std::max(time, now_), std::pair(index, std::move(step)));
}

std::optional<Time> Job::paused_until(int index) const {
    for (const Fault& fault : spells_) {
        const bool applies = fault.kind == Fault::Kind::pause_all ||
                             (fault.kind == Fault::Kind::pause && fault.launcher == index);
        if (applies && fault.from <= now_ && now_ < fault.until) return fault.until;
    }
    return std::nullopt;
}

void Job::log(int index, const std::string& text) const {
    if (verbose)
        fmt::print("{:9.3f} [{}] {}\n", std::chrono::duration<double>(now_ - Time(1h)).count(), index, text);
}

// A launcher that thaws must have paused its ranks by the end of that same instant.
void Job::check_attempts() {
    ranks_changed_ = false;
    std::set<ProcId> running;
    for (int index = 0; index < std::ssize(launchers_); ++index) {
        const Launcher& launcher = launchers_[index];
        if (launcher.ranks.empty() || launcher.held || paused_until(index)) continue;
        if (launcher.attempt != newest_attempt_) broken_ = "two attempts ran at once";
        for (const auto& [id, process] : launcher.ranks) {
            if (!running.insert(id).second) broken_ = "a rank ran on two launchers at once";
        }
    }
}

// It needs a third of the time-out to find its way back. Only under a recovery policy does it try for long.
// One that was cut off before the first replicated state has no address of a successor.
bool Job::was_reachable_at_end(int index) const {
    if (launchers_[index].knew_only_node_0 && latest_leader_ != 0) return false;
    const Time end = std::min(*ended_at_, finish_sent_at_.value_or(Time::max()));
    return std::ranges::none_of(spells_, [&](const Fault& fault) {
        const bool concerns =
            strikes_all(fault) || fault.launcher == index || fault.launcher == latest_leader_;
        const bool too_long = !spec_.failure.recovers() || is_fatal(fault);
        return concerns && fault.from <= *ended_at_ + 5s && (too_long || fault.until + timeout_ / 3 > end);
    });
}

void Job::check_codes() {
    for (int index = 0; index < std::ssize(launchers_); ++index) {
        const Launcher& launcher = launchers_[index];
        if (!launcher.exit_code) broken_ = fmt::format("launcher {} never ended", index);
        if (!code_ || launcher.was_killed || launcher.told_to_stop || !launcher.was_attached) continue;
        if (launcher.told_code && launcher.told_code != code_)
            broken_ = fmt::format("launcher {} was told another exit code", index);
        if (launcher.exit_code != code_ && (mild_ || was_reachable_at_end(index)))
            broken_ = fmt::format("launcher {} was alive and reachable, and missed the exit code", index);
    }
}

// The job comes to an end of its own if its first leader is spared, or if a successor must have been elected.
void Job::check_job_went_on() {
    if (code_ || !first_launch_ || had_outcome_) return;
    const auto fatal = std::ranges::count_if(faults_, is_fatal);
    const auto ends_leader = [](const Fault& fault) {
        return is_fatal(fault) && (fault.launcher == 0 || strikes_all(fault));
    };
    if (!spec_.node_rules.failover) {
        if (std::ranges::none_of(faults_, ends_leader))
            broken_ = "the job had no end, although its leader lived";
        return;
    }
    const bool splits = std::ranges::any_of(
        faults_, [](const Fault& fault) { return is_fatal(fault) && strikes_all(fault); });
    // While one is out, the voters may become too few to outlast another.
    const bool is_single = faults_.size() == 1 || founders_ > 2 * std::ssize(faults_);
    if (!splits && (fatal == 0 || (is_single && founders_ > 2))) broken_ = "a majority did not go on";
}

}  // namespace simulator
