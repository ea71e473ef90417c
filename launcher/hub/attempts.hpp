// Gets each attempt ready. It waits out --restart-delay, runs --node-check, waits until there are enough
// nodes, and lays the ranks out. It also drops the nodes on which too many attempts have failed first.
//
// Times here are the job's own, which stand still while the job is suspended.
#pragma once

#include "hub/exchange.hpp"
#include "hub/outputs.hpp"
#include "hub/slot_table.hpp"

namespace rankrun::launcher {

class Attempts {
public:
    Attempts(const HubOptions& options, LauncherTable& table, HubOutputs& outputs, Exchange& exchange)
        : options_(options), table_(table), outputs_(outputs), exchange_(exchange) {}

    /// Begins to stage the first attempt, on the first so many launchers. Throws Error.
    void begin_first(int launchers);
    void begin_next(Time now);
    /// For a new leader, which goes on from the old one's last attempt.
    void resume(const JobState& state);

    /// Whether the attempt can be laid out now. Throws Error if it never will be.
    bool is_ready(Time now);
    std::optional<Time> deadline() const { return earliest({not_before_, nodes_by_}); }
    void take(int launcher, const Checked& checked);
    /// Fills in launch(), apart from its endpoints. Throws Error if too few ranks would run.
    void lay_out(const std::string& job_id);
    void set_endpoints(const Endpoints& made);

    void note_failure(const Failure& failure);
    Outlook foresee(const Failure& failure);
    /// While this is on, foresee() gives all failures the same answer. That is for nodes that are lost
    /// together.
    void share_outlook(bool shares);
    /// Gives the ranks of this rank's lost launcher to a spare, and returns that.
    int use_spare(int rank);
    /// The launcher gets no more ranks.
    void drop(int launcher, const std::string& why);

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
    std::optional<int> culprit_;  // the launcher at which this attempt failed first, or kNoLauncher
    bool shares_outlook_ = false;
    std::optional<Outlook> shared_outlook_;
};

}  // namespace rankrun::launcher
