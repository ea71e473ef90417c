// Prepares each attempt: waits for --restart-delay, runs --node-check, waits until there are enough nodes,
// and lays out the ranks. It also drops a node once too many attempts have failed there first.
//
// All times here are in job time, which stands still while the job is suspended.
#pragma once

#include "hub/exchange.hpp"
#include "hub/outputs.hpp"
#include "hub/slot_table.hpp"

namespace rankrun::launcher {

class Attempts {
public:
    Attempts(const HubOptions& options, LauncherTable& table, HubOutputs& outputs, Exchange& exchange)
        : options_(options), table_(table), outputs_(outputs), exchange_(exchange) {}

    /// Begins to prepare the first attempt, on launchers 0 to `launchers` - 1. Throws Error if the job cannot
    /// be laid out on them.
    void begin_first(int launchers);
    void begin_next(Time now);
    /// Restores the previous leader's last attempt, so that a new leader can continue from it.
    void resume(const JobState& state);

    /// Returns whether the attempt can be laid out now. Throws Error if the wait for more nodes has timed
    /// out.
    bool is_ready(Time now);
    std::optional<Time> deadline() const { return earliest({not_before_, nodes_by_}); }
    void take(int launcher, const Checked& checked);
    /// Fills in launch(), apart from its endpoints. Throws Error if too few ranks would run.
    void lay_out(const std::string& job_id);
    void set_endpoints(const Endpoints& made);

    void note_failure(const Failure& failure);
    Outlook foresee(const Failure& failure);
    /// While `shares` is true, foresee() gives the same answer for every failure. This is used for nodes that
    /// are lost together.
    void share_outlook(bool shares);
    /// Moves all ranks of the lost launcher that ran `rank` to a spare. Returns the spare's launcher number.
    int use_spare(int rank);
    /// Excludes the launcher from all later layouts.
    void drop(int launcher, const std::string& why);
    /// Returns the names for JobStatus::bad_nodes.
    std::vector<std::string> bad_nodes() const;

    bool has_begun() const { return !launch_.job_id.empty(); }
    const Launch& launch() const { return launch_; }
    const SlotTable& slot_table() const { return slot_table_; }

private:
    int launcher_to_blame(const Failure& failure) const;
    bool start_checks();
    bool awaits_nodes(Time now);
    void mention_changes(const Layout& before);

    const HubOptions& options_;
    LauncherTable& table_;
    HubOutputs& outputs_;
    Exchange& exchange_;
    SlotTable slot_table_{options_, table_};
    Launch launch_;
    std::optional<Time> not_before_, nodes_by_;
    /// The launcher on which this attempt failed first, or kNoLauncher if no single launcher is to blame.
    std::optional<int> culprit_;
    int to_be_dropped_ = kNoLauncher;  // by --drop-node-after, even if the job ends for lack of it instead
    bool shares_outlook_ = false;
    std::optional<Outlook> shared_outlook_;
};

}  // namespace rankrun::launcher
