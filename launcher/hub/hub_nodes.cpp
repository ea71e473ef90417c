// The hub's dealings with launchers: they gather, join, are lost and return, and one of them may succeed it.

#include <fmt/core.h>
#include <utility>

#include "hub/hub.hpp"
#include "hub/records.hpp"
#include "job/wording.hpp"

namespace rankrun::launcher {

void Hub::take(const Arrived& arrived) {
    const int launcher = arrived.launcher;
    roster_.make_room_for(launcher);
    LauncherRoster::Entry& entry = roster_[launcher];
    const LauncherRoster::State before = std::exchange(entry.state, LauncherRoster::State::present);
    entry.host = arrived.host;
    entry.address = arrived.address;
    entry.can_lead = arrived.can_lead;
    entry.idle = false;
    entry.check = LauncherRoster::Check::due;
    state_changed_ = true;
    if (finish_) return send({launcher}, *finish_);

    const bool is_launched = !gathering_ && !staging_ && !prepare_by_ && !stopping_ && policy_.running();
    if (stopping_) send({launcher}, *stopping_);
    if (is_launched) {
        Launch launch = launch_;  // so that rankrun-info can look from there
        std::erase_if(launch.layout.seats,
                      [launcher](const Seat& seat) { return seat.launcher == launcher; });
        send({launcher}, std::move(launch));
    }
    if (before == LauncherRoster::State::present && is_launched) {
        // A failure there that is still held would have its rank respawned twice.
        std::erase_if(held_, [&](const Policy::Input& input) {
            const auto* const ended = std::get_if<RankEnded>(&input);
            const Seat* const seat = ended != nullptr ? exchange_.seat_of(ended->id()) : nullptr;
            return seat != nullptr && seat->launcher == launcher && ended->reason != Reason::none;
        });
        lose_ranks({launcher}, "it had lost touch, and has ended them");
    } else if (before == LauncherRoster::State::lost && entry.offer && !gathering_) {
        welcome_latecomer(launcher);
    }
}

void Hub::on(int launcher, const Offer& offer) {
    const bool is_new = !roster_[launcher].offer;
    roster_[launcher].offer.emplace(offer).launcher = launcher;
    if (gathering_) {
        end_gathering();
    } else if (is_new) {
        welcome_latecomer(launcher);
    }
}

void Hub::end_gathering() {
    if (!gathering_ || !policy_.running() || !roster_.has_heard_from(settings_.launchers)) return;
    const std::vector<int> lost = roster_.in_state(LauncherRoster::State::lost);
    if (!succession_ && !lost.empty() && lost[0] < settings_.launchers)
        return;  // that is about to end the job
    gathering_ = false;
    arrive_by_.reset();
    if (succession_) {
        take_over();
    } else {
        begin_first_attempt();
    }
}

void Hub::give_up_on_awaited() {
    std::string names;
    for (const int launcher : roster_.in_state(LauncherRoster::State::awaited)) {
        roster_[launcher].state = LauncherRoster::State::lost;
        names += fmt::format("{}{}", names.empty() ? "" : ", ", launcher);
    }
    if (names.empty()) return;
    decide(StopRequest{
        kExitError,
        fmt::format("launcher {} met the others, but never connected to {}; look for a firewall, or "
                    "name a network that the nodes share with --interface",
                    names, settings_.host),
        SIGTERM});
    check_idle();
}

void Hub::welcome_latecomer(int launcher) {
    if (outcome() != nullptr || roster_[launcher].dropped) return;
    const std::string& host = roster_[launcher].host;
    const bool adds = staffing_.foresee().nodes > staffing_.foresee(launcher).nodes;
    // torchrun's own jobs restart for it.
    if (adds && spec_.dialect == Dialect::torchrun && spec_.is_open() && policy_.running() && !staging_)
        return decide(Regroup{host + " has come; restarting with it"});
    const bool restarts = spec_.failure.action == OnFailure::restart;
    const char* const sequel = adds && restarts ? "it joins at the next restart" : "it waits as a spare";
    outputs_.emplace_back(record_of_node("node_joined", host, sequel));
    if (!staging_) say(fmt::format("{} has come; {}", host, sequel));
}

void Hub::take(const Lost& lost) {
    if (policy_.ended()) return;  // launchers leave once they have the code
    const std::vector<int> ranks = staffing_.ranks_by_launcher();
    const bool started = !launch_.job_id.empty();
    std::vector<int> needed;
    for (const int launcher : lost.launchers) {
        LauncherRoster::Entry& entry = roster_[launcher];
        entry.state = LauncherRoster::State::lost;
        if (!succession_ && (started || launcher < settings_.launchers)) needed.push_back(launcher);
        if (outcome() != nullptr || entry.dropped || (!started && launcher < settings_.launchers)) continue;
        outputs_.emplace_back(record_of_node("node_dropped", entry.host, "it is lost (" + lost.why + ")"));
        if (ranks.at(launcher) == 0)
            say(fmt::format("lost launcher {} on {}, which ran no rank ({})", launcher, entry.host,
                            lost.why));
    }
    lose_ranks(needed, lost.why);
    check_idle();
    end_gathering();
}

void Hub::lose_ranks(const std::vector<int>& launchers, const std::string& why) {
    const std::vector<int> counts = staffing_.ranks_by_launcher();
    batch_.emplace();
    for (auto& [launcher, ranks] : exchange_.ranks_of(launchers)) {
        const LauncherRoster::Entry& entry = roster_[launcher];
        const bool has_left = entry.leaves_with.has_value();
        exchange_.note_loss(launcher);
        lookout_.note_loss(launcher);
        if (has_left && spec_.failure.action == OnFailure::restart)
            continue;  // it has caused a restart already
        decide(NodeLost{.launcher = launcher,
                        .host = entry.host,
                        .why = has_left ? "it has left" : why,
                        .ranks = std::move(ranks),
                        .matters = !entry.dropped && counts.at(launcher) > 0,
                        .has_left = has_left});
    }
    tell_news();
    batch_.reset();
    check_fences();
}

void Hub::drop(int launcher, const std::string& why) {
    if (std::exchange(roster_[launcher].dropped, true)) return;
    state_changed_ = true;
    outputs_.emplace_back(record_of_node("node_dropped", roster_[launcher].host, why));
    say(fmt::format("dropped {}: {}", roster_[launcher].host, why));
}

JobState Hub::state(Time now) const {
    JobState state{.job_id = settings_.job_id, .rules = JobRules::of(spec_), .attempt = launch_.attempt};
    for (int launcher = 0; launcher < roster_.size(); ++launcher)
        state.launchers.push_back(static_cast<const NodeState&>(roster_[launcher]));
    staffing_.save(state);
    state.history = policy_.history(job_time_at(now));
    return state;
}

void Hub::succeed(Succession succession, Time now) {
    const JobState& job = succession.job;
    launch_.attempt = job.attempt;
    launch_.job_id = settings_.job_id = job.job_id;
    for (int launcher = 0; launcher < roster_.size(); ++launcher) {
        using State = LauncherRoster::State;
        const auto index = static_cast<std::size_t>(launcher);
        roster_[launcher] = {index < job.launchers.size() ? job.launchers[index] : NodeState(),
                             succession.awaited.at(index) ? State::awaited : State::lost};
    }
    roster_[settings_.own].state = LauncherRoster::State::present;
    roster_[settings_.own].host = settings_.host;
    staffing_.resume(job);
    policy_.resume(job.history, now);
    arrive_by_.reset();
    succession_ = std::move(succession);
    // Some may have exited with this code already, so not even the --timeout may come before it.
    now_ = now;
    if (const std::optional<Finish>& last = succession_->outcome)
        decide(StopRequest{last->code, last->summary, SIGTERM});
}

// Whoever is missing counts with the predecessor, as one failure.
void Hub::take_over() {
    const Succession succession = *std::exchange(succession_, std::nullopt);
    const int predecessor = succession.predecessor;
    const LauncherRoster::Entry& last = roster_[predecessor];
    say(predecessor == settings_.own
            ? fmt::format("launcher {} on {} leads the job again", settings_.own, settings_.host)
            : fmt::format("launcher {} on {} takes over from launcher {} on {}", settings_.own,
                          settings_.host, predecessor, last.host));
    if (last.state == LauncherRoster::State::lost && !last.dropped)
        outputs_.emplace_back(
            record_of_node("node_dropped", last.host, "it is lost (" + succession.why + ")"));
    for (const Post& post : succession.job.posts) {
        if (post.launcher == kNoLauncher) continue;
        launch_.layout.seats.push_back({.launcher = post.launcher});
        launch_.layout.ranks += post.ranks - post.omitted;
    }
    decide(Launched{launch_.layout.ranks});
    if (last.leaves_with) return decide(Regroup{});
    decide(NodeLost{.launcher = predecessor,
                    .host = last.host,
                    .why = succession.why,
                    .ranks = staffing_.rank_ids_of(predecessor),
                    .was_hub = true});
}

}  // namespace rankrun::launcher
