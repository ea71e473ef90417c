#include "hub/attempts.hpp"

#include <fmt/core.h>
#include <utility>

#include "hub/layout.hpp"
#include "hub/records.hpp"
#include "job/wording.hpp"
#include "job/world.hpp"

namespace rankrun::launcher {
namespace {

// Returns the GPU faults that the launchers listed in their offers, each after a newline. Faults that appear
// later are printed when they are found.
std::string gpu_faults_in(const LauncherTable& table) {
    std::string lines;
    for (int launcher = 0; launcher < table.size(); ++launcher) {
        const std::optional<Offer>& offer = table[launcher].offer;
        if (offer && !offer->gpu_faults.empty() && lines.find(offer->gpu_faults) == std::string::npos)
            lines += '\n' + offer->gpu_faults;
    }
    return lines;
}

std::string too_small_text(const HubOptions& options, const SlotTable::JobSize& job_size,
                           const std::string& faults) {
    std::string text = too_few_ranks_text(
        {.ranks = job_size.ranks, .min_ranks = job_size.min_ranks, .lacks_gpus = job_size.lacks_gpus},
        options.failure);
    if (job_size.lacks_gpus && !faults.empty())
        text += faults + "\nsee rankrun-info gpus; --gpu-health warn uses unhealthy GPUs all the same";
    return text;
}

}  // namespace

// Returns the launcher that runs all of the failed ranks. Returns kNoLauncher if they run on several, as when
// every rank is stalled at the same place, or if the failure is the loss of a node.
int Attempts::launcher_to_blame(const Failure& failure) const {
    std::set<int> launchers;
    for (const ProcId id : failure.ranks) {
        if (const NodeAssignment* const node = exchange_.node_of(id)) launchers.insert(node->launcher);
    }
    return launchers.size() == 1 && failure.reason != Reason::node ? *launchers.begin() : kNoLauncher;
}

Outlook Attempts::foresee(const Failure& failure) {
    if (options_.failure.action == OnFailure::respawn) {
        const NodeAssignment* const node = exchange_.node_of(failure.ranks.front());
        // A spare starts all ranks of a node assignment, so it cannot replace a launcher that had already
        // gone on without some of its ranks.
        const bool has_spare = failure.reason == Reason::node && node != nullptr &&
                               node->ranks == std::ssize(failure.ranks) &&
                               slot_table_.spare_for(node->launcher) != kNoLauncher;
        return {.min_ranks = slot_table_.min_ranks(), .has_spare = has_spare};
    }
    if (shared_outlook_) return *shared_outlook_;
    const int culprit = culprit_ ? *culprit_ : launcher_to_blame(failure);
    const bool drops = culprit != kNoLauncher && table_[culprit].blamed + 1 == options_.node_rules.drop_after;
    if (drops) to_be_dropped_ = culprit;
    const SlotTable::JobSize next = slot_table_.foresee(drops ? culprit : kNoLauncher);
    const Outlook outlook{.ranks = next.ranks,
                          .min_ranks = next.min_ranks,
                          .lacks_gpus = next.lacks_gpus,
                          .may_grow = options_.is_open()};
    if (shares_outlook_) shared_outlook_ = outlook;
    return outlook;
}

void Attempts::share_outlook(bool shares) {
    shares_outlook_ = shares;
    shared_outlook_.reset();
}

void Attempts::note_failure(const Failure& failure) {
    if (!culprit_) culprit_ = launcher_to_blame(failure);
}

void Attempts::begin_first(int launchers) {
    outputs_.notify({slot_table_.begin(launchers)});
}

void Attempts::resume(const JobState& state) {
    launch_.attempt = state.attempt;
    launch_.job_id = state.job_id;
    slot_table_.resume(state);
    for (const NodeSlot& slot : state.node_slots) {
        if (slot.launcher == kNoLauncher) continue;
        launch_.layout.nodes.push_back({.launcher = slot.launcher});
        launch_.layout.ranks += slot.ranks - slot.omitted;
    }
}

void Attempts::begin_next(Time now) {
    const int culprit = std::exchange(culprit_, kNoLauncher).value_or(kNoLauncher);
    if (culprit != kNoLauncher && ++table_[culprit].blamed == options_.node_rules.drop_after)
        drop(culprit, fmt::format("{} failed there first (--drop-node-after)",
                                  counted(table_[culprit].blamed, "attempt")));
    for (int launcher = 0; launcher < table_.size(); ++launcher)
        table_[launcher].check = LauncherTable::Check::due;
    not_before_ = now + options_.failure.restart_delay;
    nodes_by_.reset();
}

bool Attempts::is_ready(Time now) {
    if (now < not_before_) return false;
    not_before_.reset();
    return !start_checks() && !awaits_nodes(now);
}

// Sends CheckNode to each usable launcher whose check is due. Returns whether any check is still running.
bool Attempts::start_checks() {
    if (options_.node_rules.check.empty()) return false;
    std::vector<int> due;
    bool running = false;
    for (int launcher = 0; launcher < table_.size(); ++launcher) {
        LauncherTable::Check& check = table_[launcher].check;
        if (!table_[launcher].is_usable() || check == LauncherTable::Check::passed) continue;
        if (std::exchange(check, LauncherTable::Check::running) == LauncherTable::Check::due)
            due.push_back(launcher);
        running = true;
    }
    if (!due.empty()) outputs_.send(std::move(due), CheckNode{launch_.attempt + (has_begun() ? 1 : 0)});
    if (running) nodes_by_.reset();
    return running;
}

void Attempts::take(int launcher, const Checked& checked) {
    table_[launcher].check = LauncherTable::Check::passed;
    if (!checked.fault.empty()) drop(launcher, checked.fault);
}

bool Attempts::awaits_nodes(Time now) {
    if (!options_.is_open()) return false;
    const SlotTable::JobSize next = slot_table_.foresee();
    const int ranks = next.ranks, nodes = next.nodes;
    const int least = *options_.node_rules.least - options_.node_rules.spares;
    if (nodes >= least && ranks >= next.min_ranks) return false;
    const std::string state = fmt::format("{} with {} {} too few", counted(nodes, "node"),
                                          counted(ranks, "rank"), nodes == 1 ? "is" : "are");
    if (!nodes_by_) {
        nodes_by_ = now + options_.timeouts.startup;
        outputs_.say(fmt::format("{}; waiting up to {} for launchers to join", state,
                                 duration_text(options_.timeouts.startup)));
    }
    if (now >= *nodes_by_) throw Error("giving up: " + state + ", and no more launchers joined");
    return true;
}

void Attempts::lay_out(const std::string& job_id) {
    const bool first = !has_begun();
    const Layout before = std::exchange(launch_.layout, slot_table_.fill(first));
    const int ranks = launch_.layout.ranks;
    // The policy checks the job's size at each failure, but launchers can also be dropped, or leave, without
    // a failure. So the size is checked again here.
    if (ranks < slot_table_.full_size() && ranks < slot_table_.min_ranks())
        throw Error(too_small_text(options_, slot_table_.job_size(), first ? gpu_faults_in(table_) : ""));
    if (ranks > 0 && first_client_rank(options_.apps) >= ranks)
        throw Error(fmt::format("giving up: with {}, only services would run", counted(ranks, "rank")));
    if (first) {
        for (const auto& [option, named] : options_.layout.named_ranks) named.check(option, ranks);
        if (const int world = world_size(options_.apps, ranks); world < options_.failure.min_ranks)
            throw Error(
                fmt::format("the job has only {}, which is fewer than --min-ranks {}{}",
                            counted(world, "rank"), *options_.failure.min_ranks,
                            options_.failure.min_ranks_is_default
                                ? fmt::format(" in {}; give --min-ranks on the command line to replace it",
                                              kOptionsVariable)
                                : ""));
    } else {
        ++launch_.attempt;
    }
    mention_changes(before);
    const auto can_lead = [this](int launcher) { return table_[launcher].can_lead; };
    if (first && options_.node_rules.failover && !options_.is_open() &&
        std::ranges::none_of(table_.in_state(LauncherTable::State::present), can_lead))
        outputs_.notify({"--failover has no effect, since no other launcher began with it"});
    culprit_.reset();
    outputs_.state_changed = true;
    launch_.networks = compare_networks(slot_table_.offers());
    const NodeAssignment* const first_node = node_of_rank(launch_.layout, 0);
    launch_.input_is_elsewhere = first_node != nullptr && table_[first_node->launcher].offer->lacks_input;
    launch_.job_id = job_id;
    launch_.recovers = options_.failure.forms_epochs();
    launch_.restarts = options_.failure.action == OnFailure::restart;
    launch_.respawns = options_.failure.action == OnFailure::respawn;
    launch_.goes_on = options_.failure.action == OnFailure::go_on;
    launch_.max_restarts = launch_.restarts ? options_.failure.max_failures : 0;
    launch_.recovery_limit = options_.timeouts.startup;
    exchange_.begin(launch_);
    table_.begin_generation();
    outputs_.await_launch();
    outputs_.add(record_of(launch_, options_));
    outputs_.add(HubOutputs::Prepare{launch_.attempt, launch_.layout.hosts > 1});
}

void Attempts::mention_changes(const Layout& before) {
    const int ranks = launch_.layout.ranks, full = slot_table_.full_size();
    std::set<int> known;
    for (const NodeAssignment& node : before.nodes) known.insert(node.launcher);
    for (const NodeAssignment& node : launch_.layout.nodes) {
        if (known.empty() || known.contains(node.launcher) || node.ranks == 0) continue;
        std::vector<ProcId> ids;
        for (const int rank : node.all_ranks()) ids.push_back({0, rank});
        outputs_.add(record_of_node("node_joined", node.host, "it runs " + ranks_text(ids)));
        outputs_.say(fmt::format("{} now runs {}", node.host, ranks_text(ids)));
    }
    if (ranks < full) {
        outputs_.say(fmt::format(
            "the job now has {} of its {} ranks, since no {} is spare; --spare-nodes keeps its size", ranks,
            full, slot_table_.job_size().lacks_gpus ? "healthy GPU" : "node"));
        for (std::size_t index = 0; index < options_.apps.size(); ++index) {
            if (const App& app = options_.apps[index];
                app.is_service && first_rank_of(options_.apps, index) >= ranks)
                outputs_.say(fmt::format("the service {} does not run in this attempt", app.command.at(0)));
        }
    } else if (before.ranks > 0 && ranks > before.ranks) {
        outputs_.say(fmt::format("the job has grown from {} to {} ranks", before.ranks, ranks));
    }
}

void Attempts::set_endpoints(const Endpoints& made) {
    launch_.endpoints = made;
    exchange_.set_endpoints(made);
    // Rank 0 may be on a different host from the hub. In that case the ports are likely to be free there, but
    // that is not certain.
    const LauncherTable::Entry& first = table_[node_of_rank(launch_.layout, 0)->launcher];
    if (!first.address.empty()) launch_.endpoints.master_host = first.address;
}

int Attempts::use_spare(int rank) {
    const int spare = slot_table_.hand_over(exchange_.node_of({0, rank})->launcher);
    mention_changes(std::exchange(launch_.layout, slot_table_.layout()));
    exchange_.reassign(launch_.layout, spare);
    return spare;
}

std::vector<std::string> Attempts::bad_nodes() const {
    std::vector<std::string> names;
    for (int launcher = 0; launcher < table_.size(); ++launcher) {
        const LauncherTable::Entry& entry = table_[launcher];
        const std::optional<Offer>& offer = entry.offer;
        const bool is_gone =
            (entry.dropped || entry.state == LauncherTable::State::lost) && !entry.leaves_with;
        if (is_gone || launcher == to_be_dropped_ || (offer && offer->gpu_slots < offer->gpu_capacity))
            names.push_back(offer && !offer->slurm_node.empty() ? offer->slurm_node : entry.host);
    }
    return names;
}

void Attempts::drop(int launcher, const std::string& why) {
    if (std::exchange(table_[launcher].dropped, true)) return;
    outputs_.state_changed = true;
    outputs_.add(record_of_node("node_dropped", table_[launcher].host, why));
    outputs_.say(fmt::format("dropped {}: {}", table_[launcher].host, why));
}

}  // namespace rankrun::launcher
