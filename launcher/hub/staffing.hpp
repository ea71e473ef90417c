// Which launchers run the ranks. The first layout makes a post of each seat. When a post's launcher is lost
// or dropped, or is short of GPUs, a spare takes it over with its rank numbers. With no spare the post stays
// vacant, or runs only the ranks that have a healthy GPU each, and the later ranks move up. Only a post that
// the job itself gave more ranks than GPUs ever shares a GPU.
//
// Whether the job may run with those fewer ranks is for the caller to ask: see min_ranks().
#pragma once

#include "hub/roster.hpp"
#include "job/spec.hpp"

namespace rankrun::launcher {

class Staffing {
public:
    /// Both must outlive it.
    Staffing(const JobSpec& spec, const LauncherRoster& roster) : spec_(spec), roster_(roster) {}

    /// Makes the posts, from the first so many launchers less the spares. Returns a notice, or "". Throws
    /// Error.
    std::string begin(int launchers);
    void resume(const JobState& state);
    void save(JobState& state) const;

    struct Strength {
        int ranks = 0, nodes = 0;
        int min_ranks = 0;        ///< as min_ranks() will be then
        bool lacks_gpus = false;  ///< ranks are left out since too few GPUs are healthy
    };
    /// Of the next layout, if `without` were dropped.
    Strength foresee(int without = kNoLauncher) const;
    /// Fills the posts. If it is the `first`, a --total stands whoever is missing. Throws Error.
    Layout staff(bool first);
    /// The spare that can run all ranks of this launcher's post; kNoLauncher if there is none. A launcher
    /// that has lost its ranks but is still there is its own spare.
    int spare_for(int launcher) const;
    /// Gives only this launcher's post to that spare, which it returns.
    int hand_over(int launcher);
    /// Of the posts that are held now.
    Layout layout() const;

    std::vector<Offer> offers() const { return offers_of(posts_); }
    /// How many ranks its post runs; 0 if it has none.
    int ranks_of(int launcher) const;
    /// The same for all, by launcher.
    std::vector<int> ranks_by_launcher() const;
    int full_size() const;
    /// The fewest ranks that the job may run with: its --min-ranks. Without that, shrink and continue need
    /// one rank, a range of nodes needs the ranks of its fewest nodes, and any other job needs all of its
    /// ranks.
    int min_ranks() const { return min_ranks_of(posts_); }
    /// Of the posts as they are now.
    Strength strength() const { return strength_of(posts_); }
    /// Those of its post in the last attempt.
    std::vector<ProcId> rank_ids_of(int launcher) const;

private:
    std::vector<Post> filled(int without, bool first) const;
    std::vector<int> spares(const std::vector<Post>& posts, int without) const;
    void call_in_spares(std::vector<Post>& posts, std::vector<int>& spares) const;
    void follow_gpus(std::vector<Post>& posts) const;
    void omit_ranks_without_gpus(std::vector<Post>& posts) const;
    /// Unless `shares_gpus` says otherwise, a post shares GPUs if the layout has too many ranks for them.
    std::vector<Post> posts_of(const Layout& layout, std::optional<bool> shares_gpus = std::nullopt) const;
    Strength strength_of(const std::vector<Post>& posts) const;
    int min_ranks_of(const std::vector<Post>& posts) const;
    int gpus_of_rank(int rank) const { return spec_.apps[spec_.app_of(rank)].rank_gpus.value_or(1); }
    std::vector<Offer> offers_of(const std::vector<Post>& posts) const;

    const JobSpec& spec_;
    const LauncherRoster& roster_;
    std::vector<Post> posts_;
    int slots_ = 0;
};

}  // namespace rankrun::launcher
