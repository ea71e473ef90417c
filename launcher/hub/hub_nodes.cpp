// The hub's dealings with launchers: they gather, join, leave and are lost, and one of them may succeed it.

#include <fmt/core.h>

#include "hub/hub.hpp"
#include "hub/records.hpp"
#include "job/wording.hpp"

namespace rankrun::launcher {
namespace {

using State = LauncherRoster::State;

// Spread over the job, since neighbours tend to share a rack.
std::vector<Heir> choose_heirs(const LauncherRoster& roster, int voters) {
    constexpr int kMostHeirs = 7;
    std::vector<Heir> heirs;
    const int count = std::min(kMostHeirs, voters - 1);
    for (int i = 0; i < count; ++i) {
        const int launcher = 1 + i * (voters - 1) / count;
        if (const std::optional<Heir>& heir = roster[launcher].offer->heir)
            heirs.emplace_back(*heir).launcher = launcher;
    }
    return heirs;
}

}  // namespace

void Hub::take(const Arrived& arrived) {
    roster_.make_room_for(arrived.launcher);
    LauncherRoster::Entry& entry = roster_[arrived.launcher];
    if (entry.state == State::present || (entry.state == State::lost && settings_.own == 0)) return;
    entry.state = State::present;
    entry.exited = false;
    entry.host = arrived.host;
    entry.address = arrived.address;
    legacy_changed_ = true;
    if (finish_) return send({arrived.launcher}, *finish_);
    if (stopping_) return send({arrived.launcher}, *stopping_);
    if (gathering_ || staging_ || prepare_by_) return;
    send({arrived.launcher}, launch_);  // in which it has no seat
}

void Hub::on(int launcher, const Offer& offer) {
    if (roster_[launcher].offer) return;
    roster_[launcher].offer.emplace(offer).launcher = launcher;
    if (predecessor_) launch_.attempt = std::max(launch_.attempt, offer.attempt);
    gathering_ ? end_gathering() : welcome_latecomer(launcher);
}

void Hub::end_gathering() {
    if (!gathering_ || !policy_.running() || !roster_.has_heard_from(settings_.launchers)) return;
    // A launcher that its predecessor gave up, or never told it of, may have been running ranks with another.
    const auto is_safe = [this](int launcher) {
        return roster_[launcher].exited || roster_[launcher].was_hub;
    };
    const std::vector<int> lost = roster_.in_state(State::lost);
    if (predecessor_ && arrive_by_ && (spec_.is_open() || !std::all_of(lost.begin(), lost.end(), is_safe)))
        return;
    if (!predecessor_ && !lost.empty() && lost[0] < settings_.launchers)
        return;  // that is about to end the job
    gathering_ = false;
    arrive_by_.reset();
    predecessor_ ? take_over() : begin_first_attempt();
}

void Hub::give_up_on_awaited() {
    if (predecessor_) {
        for (const int launcher : roster_.in_state(State::awaited)) roster_[launcher].state = State::lost;
        end_gathering();
        return check_idle();
    }
    std::string names;
    for (const int launcher : roster_.in_state(State::awaited)) {
        roster_[launcher].state = State::lost;
        names += fmt::format("{}{}", names.empty() ? "" : ", ", launcher);
    }
    if (names.empty()) return;
    outputs_.emplace_back(StopAdmitting{});
    decide(StopRequest{
        kExitError,
        fmt::format("launcher {} met the others, but never connected to {}; look for a firewall, or "
                    "name a network that the nodes share with --interface",
                    names, settings_.host),
        SIGTERM});
    check_idle();
}

void Hub::welcome_latecomer(int launcher) {
    if (!policy_.running() && !policy_.restarting()) return;
    const std::string& host = roster_[launcher].host;
    const bool adds = staffing_.foresee().nodes > staffing_.foresee(launcher).nodes;
    // torchrun's own jobs restart for it.
    if (adds && spec_.dialect == Dialect::torchrun && policy_.running() && !staging_)
        return decide(Regroup{host + " has come; restarting with it"});
    const char* const sequel = adds ? "it joins at the next restart" : "it waits as a spare";
    outputs_.emplace_back(record_of_node("node_joined", host, sequel));
    if (!staging_) say(fmt::format("{} has come; {}", host, sequel));
}

void Hub::take(const LinkLost& lost) {
    if (policy_.ended()) return;  // launchers leave once they have the code
    LauncherRoster::Entry& entry = roster_[lost.launcher];
    entry.state = State::lost;
    entry.exited = lost.exited;
    legacy_changed_ = true;
    const bool matters = !entry.dropped && staffing_.ranks_of(lost.launcher) > 0;
    const bool goes_on = policy_.running() || policy_.restarting();
    const bool is_extra = lost.launcher >= settings_.launchers || !launch_.job_id.empty();
    if (goes_on && is_extra && !entry.dropped && !predecessor_) {
        outputs_.emplace_back(record_of_node("node_dropped", entry.host, "it is lost (" + lost.why + ")"));
        if (!matters)
            say(fmt::format("lost launcher {} on {}, which ran no rank ({})", lost.launcher, entry.host,
                            lost.why));
    }
    exchange_.note_loss(lost.launcher);
    if (!predecessor_ && (!launch_.job_id.empty() || lost.launcher < settings_.launchers))
        decide(NodeLost{lost.launcher, entry.host, lost.why, exchange_.ranks_of(lost.launcher), matters});
    lookout_.note_loss(lost.launcher);
    check_fences();
    check_idle();
    end_gathering();
}

// Where launchers may come and go, one that is told to stop leaves the others to go on. So does one that
// finds that it cannot take part.
bool Hub::lets_leave(int launcher, const StopRequest& request) {
    const bool has_ranks = staffing_.ranks_of(launcher) > 0;
    const bool can_go_on = has_ranks ? request.by_signal() && spec_.failure.action == OnFailure::restart
                                     : !launch_.job_id.empty() || launcher >= settings_.launchers;
    if (!spec_.is_open() || launcher == settings_.own || !can_go_on || predecessor_ ||
        !(policy_.running() || policy_.restarting()))
        return false;
    LauncherRoster::Entry& entry = roster_[launcher];
    const bool matters = has_ranks && !entry.dropped;
    drop(launcher, "its launcher leaves: " + request.text);
    entry.leaves_with = request.code;
    if (matters && policy_.running()) decide(Regroup{"restarting without " + entry.host});
    if (!stopping_ || entry.idle) send({launcher}, StopRanks{SIGTERM});
    return true;
}

void Hub::drop(int launcher, const std::string& why) {
    if (std::exchange(roster_[launcher].dropped, true)) return;
    legacy_changed_ = true;
    outputs_.emplace_back(record_of_node("node_dropped", roster_[launcher].host, why));
    say(fmt::format("dropped {}: {}", roster_[launcher].host, why));
}

// It goes ahead of any Launch that waits, so that whoever runs an attempt's ranks has heard of that attempt.
void Hub::bequeath() {
    if (!spec_.node_rules.failover || launch_.job_id.empty() || finish_ || predecessor_ ||
        !std::exchange(legacy_changed_, false))
        return;
    if (legacy_.voters == 0) {
        legacy_.voters = settings_.launchers;
        legacy_.heirs = choose_heirs(roster_, settings_.launchers);
        if (legacy_.heirs.empty())
            on(settings_.own, Notice{"--failover has no effect, since no other launcher began with it"});
    }
    legacy_.hub = settings_.own;
    legacy_.attempt = launch_.attempt;
    legacy_.job_id = settings_.job_id;
    legacy_.launchers.clear();
    for (int launcher = 0; launcher < roster_.size(); ++launcher)
        legacy_.launchers.push_back(static_cast<const Standing&>(roster_[launcher]));
    staffing_.bequeath(legacy_);
    legacy_.course = policy_.course(job_time());
    outputs_.emplace_back(Send{roster_.in_state(State::present), {roster_.generation(), legacy_}});
}

void Hub::succeed(const Legacy& legacy, const std::string& why, Time now) {
    legacy_ = legacy;
    predecessor_ = why;
    launch_.attempt = legacy.attempt;
    launch_.job_id = settings_.job_id = legacy.job_id;
    for (int launcher = 0; launcher < roster_.size(); ++launcher) {
        Standing& standing = roster_[launcher] = {legacy.launchers.at(static_cast<std::size_t>(launcher))};
        if (standing.state == State::present && launcher != settings_.own) standing.state = State::awaited;
    }
    staffing_.resume(legacy);
    policy_.resume(legacy.course, now);
    arrive_by_ = now + settings_.silence_limit;
}

// Whoever is missing counts with the predecessor, as one failure.
void Hub::take_over() {
    const std::string why = *std::exchange(predecessor_, std::nullopt);
    say(fmt::format("launcher {} on {} takes over from launcher {} on {}", settings_.own, settings_.host,
                    legacy_.hub, roster_[legacy_.hub].host));
    if (legacy_.course.code)
        return decide(StopRequest{*legacy_.course.code, legacy_.course.summary, SIGTERM});
    std::vector<ProcId> ranks;
    for (const int launcher : roster_.in_state(State::lost)) {
        const bool was_present =
            launcher < settings_.launchers && legacy_.launchers[launcher].state == State::present;
        if (!was_present && launcher != legacy_.hub) continue;
        outputs_.emplace_back(record_of_node(
            "node_dropped", roster_[launcher].host,
            launcher == legacy_.hub ? "it is lost (" + why + ")" : "it did not come to the new hub"));
        if (launcher == legacy_.hub) ranks = staffing_.rank_ids_of(launcher);
    }
    for (const Post& post : legacy_.posts) {
        if (post.launcher == kNoLauncher) continue;
        launch_.layout.seats.push_back({.launcher = post.launcher});
        launch_.layout.ranks += post.ranks - post.omitted;
    }
    decide(Launched{launch_.layout.ranks});
    decide(NodeLost{legacy_.hub, roster_[legacy_.hub].host, why, ranks, true, true});
}

}  // namespace rankrun::launcher
