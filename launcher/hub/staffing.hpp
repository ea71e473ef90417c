// Which launchers run the ranks. The first layout makes a post of each seat. When a post's launcher is lost
// or dropped, or is short of GPUs, a spare takes it over with its rank numbers. With no spare the post stays
// vacant, and the later ranks move up, until a launcher joins.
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
    void resume(const Legacy& legacy);
    void bequeath(Legacy& legacy) const;

    struct Strength {
        int ranks = 0, nodes = 0;
    };
    /// Of the next layout, if `without` were dropped.
    Strength foresee(int without = kNoLauncher) const;
    /// Fills the posts. If it is the `first`, a --total stands whoever is missing. Throws Error.
    Layout staff(bool first);
    /// Gives only this launcher's post to a spare, which it returns; kNoLauncher if there is none.
    int hand_over(int launcher);
    /// Of the posts that are held now.
    Layout layout() const;

    std::vector<Offer> offers() const { return offers_of(posts_); }
    bool has_spare() const { return !spares(posts_, kNoLauncher).empty(); }
    /// How many ranks its post has; 0 if it has none.
    int ranks_of(int launcher) const;
    int full_size() const;
    /// Those of its post in the last attempt.
    std::vector<ProcId> rank_ids_of(int launcher) const;

private:
    std::vector<Post> filled(int without, bool first) const;
    std::vector<int> spares(const std::vector<Post>& posts, int without) const;
    void take_over(Post& post, std::vector<int>& spares, bool vacant) const;
    void follow_gpus(std::vector<Post>& posts) const;
    std::vector<Post> posts_of(const Layout& layout) const;
    std::vector<Offer> offers_of(const std::vector<Post>& posts) const;

    const JobSpec& spec_;
    const LauncherRoster& roster_;
    std::vector<Post> posts_;
    int slots_ = 0;
};

}  // namespace rankrun::launcher
