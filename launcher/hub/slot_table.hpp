// Tracks which launchers run the ranks from one attempt to the next. Each node assignment of the first layout
// becomes a node slot. When a slot's launcher is lost, dropped or short of GPUs, a spare takes over the slot
// with its rank numbers. Without a spare, the slot stays vacant or runs only the ranks that still have a
// healthy GPU each, and later ranks are renumbered to close the gap. Ranks share a GPU only in a slot to
// which the job itself gave more ranks than GPUs.
//
// The caller must check whether the job may run with fewer ranks; see min_ranks().
#pragma once

#include "hub/launcher_table.hpp"
#include "job/options.hpp"

namespace rankrun::launcher {

class SlotTable {
public:
    /// `options` and `table` must outlive this object.
    SlotTable(const HubOptions& options, const LauncherTable& table) : options_(options), table_(table) {}

    /// Creates the node slots from launchers 0 to `launchers` - 1, except for the spares. Returns a notice
    /// for the user, or "". Throws Error if the job cannot be laid out.
    std::string begin(int launchers);
    void resume(const JobState& state);
    void save(JobState& state) const;

    struct JobSize {
        int ranks = 0, nodes = 0;
        int min_ranks = 0;        ///< what min_ranks() returns for these node slots
        bool lacks_gpus = false;  ///< ranks are omitted because too few GPUs are healthy
    };
    /// Returns the size that the next layout would have if the launcher `without` were dropped.
    JobSize foresee(int without = kNoLauncher) const;
    /// Assigns launchers to the node slots, and returns the layout. For the `first` attempt, a --total is
    /// kept even if launchers are missing. Throws Error if the job cannot be laid out.
    Layout fill(bool first);
    /// Returns a spare that can run all ranks of this launcher's node slot, or kNoLauncher. A launcher that
    /// has lost its ranks but is still usable is its own spare.
    int spare_for(int launcher) const;
    /// Gives this launcher's node slot to spare_for(launcher), and returns that spare. No other slot changes.
    int hand_over(int launcher);
    /// Returns the layout of the node slots that currently have a launcher.
    Layout layout() const;

    std::vector<Offer> offers() const { return offers_of(node_slots_); }
    /// Returns how many ranks the launcher's node slot runs, or 0 if it has no slot.
    int ranks_of(int launcher) const;
    /// Returns ranks_of() for every launcher.
    std::vector<int> ranks_by_launcher() const;
    int full_size() const;
    /// Returns the fewest ranks that the job may run with, which is --min-ranks if that is given. Otherwise
    /// shrink and continue need one rank, a job with -N MIN:MAX needs the ranks of its MIN smallest nodes,
    /// and any other job needs all of its ranks.
    int min_ranks() const { return min_ranks_of(node_slots_); }
    /// Returns the job's size with the current node slots.
    JobSize job_size() const { return size_of(node_slots_); }
    /// Returns the ranks that the launcher's node slot ran in the last attempt.
    std::vector<ProcId> rank_ids_of(int launcher) const;

private:
    std::vector<NodeSlot> filled(int without, bool first) const;
    std::vector<int> spares(const std::vector<NodeSlot>& node_slots, int without) const;
    void prefer_clique_of(const NodeSlot& slot, std::vector<int>& spares) const;
    void call_in_spares(std::vector<NodeSlot>& node_slots, std::vector<int>& spares) const;
    void follow_gpus(std::vector<NodeSlot>& node_slots) const;
    void omit_ranks_without_gpus(std::vector<NodeSlot>& node_slots) const;
    /// Makes a node slot of each node assignment. Unless `shares_gpus` overrides it, a slot shares GPUs if
    /// the layout needs more GPUs there than exist.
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
