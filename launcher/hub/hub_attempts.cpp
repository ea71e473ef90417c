// The hub's way from idle launchers to a Launch.

#include <fmt/core.h>
#include <utility>

#include "hub/hub.hpp"
#include "hub/layout.hpp"
#include "hub/records.hpp"
#include "job/wording.hpp"

namespace rankrun::launcher {
namespace {

// Faults that come later are printed as they are found.
std::string gpu_faults_in(const LauncherRoster& roster) {
    std::string lines;
    for (int launcher = 0; launcher < roster.size(); ++launcher) {
        const std::optional<Offer>& offer = roster[launcher].offer;
        if (offer && !offer->gpu_faults.empty() && lines.find(offer->gpu_faults) == std::string::npos)
            lines += '\n' + offer->gpu_faults;
    }
    return lines;
}

std::string too_small_text(const JobSpec& spec, const Staffing::Strength& strength,
                           const std::string& faults) {
    std::string text = too_few_ranks_text(
        {.ranks = strength.ranks, .min_ranks = strength.min_ranks, .lacks_gpus = strength.lacks_gpus},
        spec.failure);
    if (strength.lacks_gpus && !faults.empty())
        text += faults + "\nsee rankrun-info gpus; --gpu-health warn uses unhealthy GPUs all the same";
    return text;
}

}  // namespace

// None if the ranks are on several, as when all are stalled at one place.
int Hub::launcher_to_blame(const Failure& failure) const {
    std::set<int> launchers;
    for (const ProcId id : failure.ranks) {
        if (const Seat* const seat = exchange_.seat_of(id)) launchers.insert(seat->launcher);
    }
    return launchers.size() == 1 && failure.reason != Reason::node ? *launchers.begin() : kNoLauncher;
}

Outlook Hub::foresee(const Failure& failure) {
    if (spec_.failure.action == OnFailure::respawn) {
        const Seat* const seat = exchange_.seat_of(failure.ranks.front());
        // A spare starts all ranks of a seat, and so cannot stand in for one that has gone on without some.
        const bool has_spare = failure.reason == Reason::node && seat != nullptr &&
                               seat->ranks == std::ssize(failure.ranks) &&
                               staffing_.spare_for(seat->launcher) != kNoLauncher;
        return {.min_ranks = staffing_.min_ranks(), .has_spare = has_spare};
    }
    if (batch_ && batch_->outlook) return *batch_->outlook;
    const int culprit = culprit_ ? *culprit_ : launcher_to_blame(failure);
    const bool drops = culprit != kNoLauncher && roster_[culprit].blamed + 1 == spec_.node_rules.drop_after;
    const Staffing::Strength next = staffing_.foresee(drops ? culprit : kNoLauncher);
    const Outlook outlook{.ranks = next.ranks,
                          .min_ranks = next.min_ranks,
                          .lacks_gpus = next.lacks_gpus,
                          .may_grow = spec_.is_open()};
    if (batch_) batch_->outlook = outlook;
    return outlook;
}

void Hub::begin_first_attempt() {
    try {
        on(settings_.own, Notice{staffing_.begin(settings_.launchers)});
        staging_ = {.first = true};
    } catch (const Error& error) {
        decide(StopRequest{kExitError, error.what(), SIGTERM});
    }
}

void Hub::act(const Relaunch& /*relaunch*/) {
    const int culprit = std::exchange(culprit_, kNoLauncher).value_or(kNoLauncher);
    if (culprit != kNoLauncher && ++roster_[culprit].blamed == spec_.node_rules.drop_after)
        drop(culprit, fmt::format("{} failed there first (--drop-node-after)",
                                  counted(roster_[culprit].blamed, "attempt")));
    for (int launcher = 0; launcher < roster_.size(); ++launcher)
        roster_[launcher].check = LauncherRoster::Check::due;
    staging_ = {.not_before = job_time() + spec_.failure.restart_delay};
}

// Nothing is started while the job is suspended, and the times of staging_ are the job's, which stand still.
void Hub::advance_staging() {
    if (!staging_ || hold_until_ || hands_over()) return;
    if (suspended_at_ || job_time() < staging_->not_before) return;
    staging_->not_before.reset();
    if (start_checks() || awaits_nodes()) return;
    try {
        lay_out_attempt();
    } catch (const Error& error) {
        decide(StopRequest{kExitError, error.what(), SIGTERM});
    }
}

// Whether any has yet to answer.
bool Hub::start_checks() {
    if (spec_.node_rules.check.empty()) return false;
    std::vector<int> due;
    bool running = false;
    for (int launcher = 0; launcher < roster_.size(); ++launcher) {
        LauncherRoster::Check& check = roster_[launcher].check;
        if (!roster_[launcher].is_usable() || check == LauncherRoster::Check::passed) continue;
        if (std::exchange(check, LauncherRoster::Check::running) == LauncherRoster::Check::due)
            due.push_back(launcher);
        running = true;
    }
    if (!due.empty()) send(std::move(due), CheckNode{launch_.attempt + (staging_->first ? 0 : 1)});
    if (running) staging_->nodes_by.reset();
    return running;
}

void Hub::on(int launcher, const Checked& checked) {
    if (!staging_) return;
    roster_[launcher].check = LauncherRoster::Check::passed;
    if (!checked.fault.empty()) drop(launcher, checked.fault);
}

bool Hub::awaits_nodes() {
    if (!spec_.is_open()) return false;
    const Staffing::Strength next = staffing_.foresee();
    const int ranks = next.ranks, nodes = next.nodes;
    const int least = *spec_.node_rules.least - spec_.node_rules.spares;
    if (nodes >= least && ranks >= next.min_ranks) return false;
    const std::string state = fmt::format("{} with {} {} too few", counted(nodes, "node"),
                                          counted(ranks, "rank"), nodes == 1 ? "is" : "are");
    if (!staging_->nodes_by) {
        staging_->nodes_by = job_time() + spec_.startup_timeout;
        say(fmt::format("{}; waiting up to {} for launchers to join", state,
                        duration_text(spec_.startup_timeout)));
    }
    if (job_time() >= *staging_->nodes_by)
        decide(StopRequest{kExitError, "giving up: " + state + ", and no more launchers joined", SIGTERM});
    return true;
}

void Hub::lay_out_attempt() {
    const bool first = std::exchange(staging_, std::nullopt)->first;
    const Layout before = std::exchange(launch_.layout, staffing_.staff(first));
    const int ranks = launch_.layout.ranks;
    // The policy has judged the size at each failure, but launchers are also dropped, or leave, without one.
    if (ranks < staffing_.full_size() && ranks < staffing_.min_ranks())
        throw Error(too_small_text(spec_, staffing_.strength(), first ? gpu_faults_in(roster_) : ""));
    if (first) {
        spec_.check_named_ranks(ranks);
        if (ranks < spec_.failure.min_ranks)
            throw Error(fmt::format("the job has only {}, which is fewer than --min-ranks {}",
                                    counted(ranks, "rank"), *spec_.failure.min_ranks));
    } else {
        ++launch_.attempt;
    }
    mention_changes(before);
    const auto can_lead = [this](int launcher) { return roster_[launcher].can_lead; };
    if (first && spec_.node_rules.failover && !spec_.is_open() &&
        std::ranges::none_of(roster_.in_state(LauncherRoster::State::present), can_lead))
        on(settings_.own, Notice{"--failover has no effect, since no other launcher began with it"});
    culprit_.reset();
    state_changed_ = true;
    launch_.networks = compare_networks(staffing_.offers());
    launch_.job_id = settings_.job_id;
    launch_.recovers = spec_.failure.forms_epochs();
    launch_.restarts = spec_.failure.action == OnFailure::restart;
    launch_.respawns = spec_.failure.action == OnFailure::respawn;
    launch_.goes_on = spec_.failure.action == OnFailure::go_on;
    launch_.max_restarts = launch_.restarts ? spec_.failure.max_failures : 0;
    launch_.recovery_limit = spec_.startup_timeout;
    exchange_.begin(launch_);
    roster_.begin_generation();
    prepare_by_ = now_ + spec_.startup_timeout;
    if (launch_.attempt == 0 && spec_.hang_timeout.count() > 0)
        library_by_ = now_ + std::clamp(spec_.hang_timeout, Duration(2000), Duration(30000));

    outputs_.emplace_back(record_of(launch_, spec_));
    outputs_.emplace_back(Prepare{launch_.attempt, launch_.layout.hosts > 1});
    decide(Launched{launch_.layout.ranks});
}

void Hub::mention_changes(const Layout& before) {
    const int ranks = launch_.layout.ranks, full = staffing_.full_size();
    std::set<int> known;
    for (const Seat& seat : before.seats) known.insert(seat.launcher);
    for (const Seat& seat : launch_.layout.seats) {
        if (known.empty() || known.contains(seat.launcher) || seat.ranks == 0) continue;
        std::vector<ProcId> ids;
        for (const int rank : seat.all_ranks()) ids.push_back({0, rank});
        outputs_.emplace_back(record_of_node("node_joined", seat.host, "it runs " + ranks_text(ids)));
        say(fmt::format("{} now runs {}", seat.host, ranks_text(ids)));
    }
    if (ranks < full) {
        say(fmt::format(
            "the job now has {} of its {} ranks, since no {} is spare; --spare-nodes keeps its size", ranks,
            full, staffing_.strength().lacks_gpus ? "healthy GPU" : "node"));
    } else if (before.ranks > 0 && ranks > before.ranks) {
        say(fmt::format("the job has grown from {} to {} ranks", before.ranks, ranks));
    }
}

void Hub::take(const Prepared& prepared) {
    if (!prepare_by_ || prepared.attempt != launch_.attempt) return;
    prepare_by_.reset();
    launch_.rendezvous = prepared.rendezvous;
    exchange_.set_rendezvous(prepared.rendezvous);
    // Rank 0 may be elsewhere than the hub. Its ports are then only likely to be free.
    const LauncherRoster::Entry& first = roster_[seat_of_rank(launch_.layout, 0)->launcher];
    if (!first.address.empty()) launch_.rendezvous.master_host = first.address;
    broadcast(launch_);
    for (Send& waiting : std::exchange(behind_launch_, {})) outputs_.emplace_back(std::move(waiting));
}

void Hub::act(const UseSpare& use) {
    const int spare = staffing_.hand_over(exchange_.seat_of({0, use.rank})->launcher);
    mention_changes(std::exchange(launch_.layout, staffing_.layout()));
    exchange_.reseat(launch_.layout, spare);
    if (prepare_by_) return;  // the Launch has yet to go out
    Launch launch = launch_;
    launch.replaces = true;
    send({spare}, std::move(launch));
}

}  // namespace rankrun::launcher
