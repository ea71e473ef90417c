// The seed's choices, time, the network, and the promises that are checked.
#include "simulator.hpp"

#include <utility>

#include <algorithm>

namespace simulator {

Job::Job(unsigned seed, int launchers)
    : random_(seed), founders_(launchers), launchers_(launchers), failure_odds_(2 + pick(8 * launchers)) {
    choose_rules();
    if (pick(4) == 0) {
        partition_from_ = now_ + up_to(30s);
        partition_until_ = partition_from_ + (pick(3) == 0 ? 1h : up_to(40s));
    }
    for (int index = 0; index < std::ssize(launchers_); ++index) choose_fate(index);
    if (const int index = pick(static_cast<int>(launchers_.size())); pick(8) == 0) {
        at(now_ + up_to(40s), index, [=, this] { send(index, StopRequest{143, "got SIGTERM", SIGTERM}); });
    }
}

void Job::choose_rules() {
    NodeRules& nodes = spec_.node_rules;
    spec_.failure = {static_cast<OnFailure>(pick(2) == 0 ? 1 : pick(5)), pick(6)};
    spec_.failure.min_ranks = 1;
    spec_.timeout = pick(5) == 0 ? up_to(60s) : 0s;
    spec_.startup_timeout = 2min;
    if (pick(4) == 0) spec_.total = 1 + pick(2 * founders_);
    if (pick(3) == 0 || spec_.failure.action == OnFailure::respawn)
        nodes.spares = std::min(founders_ - 1, 1 + pick(2));
    if (pick(6) == 0) nodes.check = {"check"};
    if (pick(4) == 0) {
        nodes.least = std::min(founders_, 1 + nodes.spares + pick(2));
        spec_.nodes = founders_ + pick(3);
        launchers_ = std::vector<Launcher>(founders_ + 1 + pick(3));
    }
    if (spec_.failure.action != OnFailure::restart) return;
    nodes.failover = pick(3) > 0;
    nodes.drop_after = pick(3);
    if (pick(4) == 0) spec_.failure.restart_delay = up_to(10s);
    if (pick(4) == 0) spec_.failure.window = 1s + up_to(10min);
    if (pick(3) == 0) spec_.dialect = Dialect::torchrun;
}

void Job::choose_fate(int index) {
    Launcher& launcher = launchers_[index];
    launcher.number = index < founders_ ? index : kNoLauncher;
    launcher.far_side = pick(2) == 0;
    if (pick(index == 0 && spec_.node_rules.failover ? 1 : std::max(3, founders_ / 3)) == 0)
        launcher.fate = static_cast<Fate>(pick(7));
    if (launcher.fate == Fate::absent && pick(2) == 0) launcher.fate = Fate::frozen;
    if (index == 0 && launcher.fate < Fate::killed) launcher.fate = Fate::sound;
    launcher.trouble_from = now_ + up_to(index == 0 ? 30s : 50s);
    launcher.trouble_until = launcher.trouble_from + up_to(25s);
    if (launcher.fate == Fate::killed) at(launcher.trouble_from, index, [=, this] { leave(index, 137); });
    const Duration delay = launcher.fate == Fate::late || index >= founders_ ? up_to(80s)
                           : launcher.fate == Fate::absent                   ? 1h
                                                                             : up_to(50ms);
    at(now_ + (index == 0 ? 0s : delay), index, [=, this] { begin(index); });
}

std::string Job::run() {
    const Time limit = now_ + 12h;
    while (!agenda_.empty() && broken_.empty() && now_ < limit) {
        auto next = agenda_.extract(agenda_.begin());
        now_ = next.key();
        auto& [index, step] = next.mapped();
        if (troubled(index, Fate::frozen)) {
            at(launchers_[index].trouble_until, index, std::move(step));
        } else if (!launchers_[index].exit_code) {
            step();
        }
        if (agenda_.empty() || agenda_.begin()->first > now_) check_attempts();
    }
    if (broken_.empty()) check_codes();
    if (broken_.empty()) check_majority_went_on();
    return broken_;
}

bool Job::troubled(int index, Fate fate) const {
    const Launcher& launcher = launchers_[index];
    return launcher.fate == fate && launcher.trouble_from <= now_ && now_ < launcher.trouble_until;
}

void Job::at(Time time, int index, Step step) {
    agenda_.emplace(time, std::pair(index, std::move(step)));
}

std::optional<Time> Job::blocked(int a, int b) const {
    std::optional<Time> until;
    for (const int end : {a, b}) {
        if (troubled(end, Fate::cut_off))
            until = std::max(until.value_or(now_), launchers_[end].trouble_until);
    }
    if (launchers_[a].far_side != launchers_[b].far_side && partition_from_ <= now_ &&
        now_ < partition_until_)
        until = std::max(until.value_or(now_), partition_until_);
    return until;
}

// TCP doubles its pause after each try, so what met an outage comes up to as long again after its end.
void Job::transmit(const LinkPtr& link, bool up, Step step) {
    Time arrives = now_ + up_to(launchers_[link->agent].fate == Fate::slow ? 900ms : 5ms);
    if (const auto until = blocked(link->agent, link->hub))
        arrives = *until + up_to(std::chrono::ceil<Duration>(*until - now_));
    Time& latest = up ? link->up_arrives : link->down_arrives;
    latest = std::max(latest, arrives);
    at(latest, up ? link->hub : link->agent, std::move(step));
}

void Job::check_attempts() {
    std::set<std::pair<int, int>> running;
    for (int index = 0; std::cmp_less(index, launchers_.size()); ++index) {
        const Launcher& launcher = launchers_[index];
        if (launcher.ranks.empty() || launcher.held || troubled(index, Fate::frozen)) continue;
        running.emplace(launcher.attempts_hub, launcher.attempt);
    }
    if (running.size() > 1) broken_ = "two attempts ran at once";
}

void Job::check_codes() {
    const Launcher& first = launchers_.front();
    const bool parted = partition_from_ != partition_until_;
    for (const Launcher& launcher : launchers_) {
        // An outage of a third of the time-out must not cost it its link.
        const bool brief = launcher.trouble_until - launcher.trouble_from <= 3 * kBeat;
        const bool spared = launcher.fate == Fate::sound || launcher.fate == Fate::slow ||
                            (brief && (launcher.fate == Fate::cut_off || launcher.fate == Fate::frozen));
        const std::optional<int> hubs_code = launchers_[launcher.told_by].told_code;
        const bool may_have_left = spec_.is_open() && launcher.told_code == 143;
        if (!launcher.exit_code) {
            broken_ = "a launcher never ended";
        } else if (launcher.told_code && hubs_code && launcher.told_code != hubs_code && !may_have_left) {
            broken_ = "the launchers disagree on the exit code";
        } else if (!launcher.told_code && spared && launcher.link && first.fate == Fate::sound && !parted &&
                   first.told_code && launcher.number != kNoLauncher && launcher.number < founders_) {
            broken_ = "a launcher in good health did not get the exit code";
        }
    }
}

// If those that nothing befell are a majority on one side, and have an heir among them, they see the job to
// its end.
void Job::check_majority_went_on() {
    for (const bool side : {false, true}) {
        std::vector<const Launcher*> sound;
        bool has_heir = false;
        for (int index = 0; index < founders_; ++index) {
            const Launcher& launcher = launchers_[index];
            if (launcher.fate != Fate::sound ||
                (partition_from_ != partition_until_ && launcher.far_side != side))
                continue;
            const Legacy* const legacy = launcher.succession.legacy();
            if (legacy == nullptr) return;
            sound.push_back(&launcher);
            has_heir |= std::any_of(legacy->heirs.begin(), legacy->heirs.end(),
                                    [index](const Heir& heir) { return heir.launcher == index; });
        }
        const auto saw_the_end = [](const Launcher* launcher) { return launcher->told_code.has_value(); };
        if (has_heir && std::ssize(sound) * 2 > founders_ &&
            std::none_of(sound.begin(), sound.end(), saw_the_end))
            broken_ = "a majority did not go on";
    }
}

}  // namespace simulator
