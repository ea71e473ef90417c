// Which launchers run the ranks. The first layout makes a post of each seat. When a post's launcher is lost
// or dropped, or is short of GPUs, a spare takes it over with its rank numbers. With no spare the post stays
// vacant, or runs only the ranks that have a healthy GPU each, and the later ranks move up. Only a post that
// the job itself gave more ranks than GPUs ever shares a GPU.
//
// Whether the job may run with those fewer ranks is for the caller to ask: see min_ranks().
#pragma once

#include "hub/launcher_table.hpp"
#include "job/options.hpp"

namespace rankrun::launcher {

class SlotTable {
public:
    /// Both must outlive it.
    SlotTable(const HubOptions& options, const LauncherTable& table) : options_(options), table_(table) {}

    /// Makes the posts, from the first so many launchers less the spares. Returns a notice, or "". Throws
    /// Error.
    std::string begin(int launchers);
    void resume(const JobState& state);
    void save(JobState& state) const;

    struct JobSize {
        int ranks = 0, nodes = 0;
        int min_ranks = 0;        ///< as min_ranks() will be then
        bool lacks_gpus = false;  ///< ranks are left out since too few GPUs are healthy
    };
    /// Of the next layout, if `without` were dropped.
    JobSize foresee(int without = kNoLauncher) const;
    /// Fills the posts. If it is the `first`, a --total stands whoever is missing. Throws Error.
    Layout fill(bool first);
    /// The spare that can run all ranks of this launcher's post; kNoLauncher if there is none. A launcher
    /// that has lost its ranks but is still there is its own spare.
    int spare_for(int launcher) const;
    /// Gives only this launcher's post to that spare, which it returns.
    int hand_over(int launcher);
    /// Of the posts that are held now.
    Layout layout() const;

    std::vector<Offer> offers() const { return offers_of(node_slots_); }
    /// How many ranks its post runs; 0 if it has none.
    int ranks_of(int launcher) const;
    /// The same for all, by launcher.
    std::vector<int> ranks_by_launcher() const;
    int full_size() const;
    /// The fewest ranks that the job may run with: its --min-ranks. Without that, shrink and continue need
    /// one rank, a range of nodes needs the ranks of its fewest nodes, and any other job needs all of its
    /// ranks.
    int min_ranks() const { return min_ranks_of(node_slots_); }
    /// Of the posts as they are now.
    JobSize job_size() const { return size_of(node_slots_); }
    /// Those of its post in the last attempt.
    std::vector<ProcId> rank_ids_of(int launcher) const;

private:
    std::vector<NodeSlot> filled(int without, bool first) const;
    std::vector<int> spares(const std::vector<NodeSlot>& node_slots, int without) const;
    void call_in_spares(std::vector<NodeSlot>& node_slots, std::vector<int>& spares) const;
    void follow_gpus(std::vector<NodeSlot>& node_slots) const;
    void omit_ranks_without_gpus(std::vector<NodeSlot>& node_slots) const;
    /// Unless `shares_gpus` says otherwise, a post shares GPUs if the layout has too many ranks for them.
    std::vector<NodeSlot> slots_of(const Layout& layout,
                                   std::optional<bool> shares_gpus = std::nullopt) const;
    JobSize size_of(const std::vector<NodeSlot>& node_slots) const;
    int min_ranks_of(const std::vector<NodeSlot>& node_slots) const;
    int gpus_of_rank(int rank) const { return options_.apps[options_.app_of(rank)].rank_gpus.value_or(1); }
    std::vector<Offer> offers_of(const std::vector<NodeSlot>& node_slots) const;

    const HubOptions& options_;
    const LauncherTable& table_;
    std::vector<NodeSlot> node_slots_;
    int slots_ = 0;
};

}  // namespace rankrun::launcher
