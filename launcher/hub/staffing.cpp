#include "hub/staffing.hpp"

#include <fmt/core.h>
#include <map>
#include <numeric>
#include <set>

#include "hub/layout.hpp"
#include "hub/mapping.hpp"
#include "job/wording.hpp"
#include "rankrun/error.hpp"

namespace rankrun::launcher {
namespace {

bool is_held(const Post& post) {
    return post.launcher != kNoLauncher;
}

int running_ranks(const Post& post) {
    return is_held(post) ? post.ranks - post.omitted : 0;
}

bool is_whole(const Post& post) {
    return is_held(post) && post.omitted == 0;
}

bool needs_own_gpus(const Post& post) {
    return post.gpus > 0 && !post.shares_gpus;
}

bool has_lost_gpus(const Offer& offer) {
    return offer.gpu_capacity > 0 && offer.gpu_slots == 0;
}

// Launchers on one host may split the same GPUs.
std::string gpu_pool_of(const Offer& offer) {
    return offer.host_id + '\n' + offer.gpu_set;
}

// How many GPU slots of each pool the posts need for themselves.
class GpuClaims {
public:
    GpuClaims(const LauncherRoster& roster, const std::vector<Post>& posts) : roster_(roster) {
        for (const Post& post : posts) add(post);
    }
    void add(const Post& post) { change(post, post.gpus); }
    void remove(const Post& post) { change(post, -post.gpus); }

    /// The healthy slots that a launcher has left; negative if the posts on its GPUs are short of some.
    int room(int launcher) const {
        const Offer& offer = *roster_[launcher].offer;
        const auto found = claimed_.find(gpu_pool_of(offer));
        return offer.gpu_slots - (found == claimed_.end() ? 0 : found->second);
    }

private:
    void change(const Post& post, int slots) {
        if (is_held(post) && needs_own_gpus(post) && roster_[post.launcher].is_usable())
            claimed_[gpu_pool_of(*roster_[post.launcher].offer)] += slots;
    }

    const LauncherRoster& roster_;
    std::map<std::string, int> claimed_;
};

void give_to(Post& post, int spare) {
    post.launcher = spare;
    post.follows_gpus = false;
}

}  // namespace

std::string Staffing::begin(int launchers) {
    const int spares = spec_.node_rules.spares;
    if (spares >= launchers)
        throw Error(fmt::format("--spare-nodes {} leaves none of the job's {} for ranks", spares,
                                counted(launchers, "launcher")));
    std::vector<Offer> offers;
    for (int launcher = 0; launcher < launchers; ++launcher)
        offers.push_back(roster_[launcher].offer.value());
    const Layout layout = lay_out_without_spares(spec_, offers);
    posts_ = posts_of(layout);
    slots_ = layout.slots;
    return !spec_.total && spec_.dialect == Dialect::rankrun ? task_count_notice(this->offers(), layout) : "";
}

void Staffing::resume(const JobState& state) {
    posts_ = state.posts;
    slots_ = state.slots;
}

void Staffing::save(JobState& state) const {
    state.posts = posts_;
    state.slots = slots_;
}

std::vector<Post> Staffing::posts_of(const Layout& layout, std::optional<bool> shares_gpus) const {
    std::vector<Post> posts;
    std::map<int, int> needed;  // by Seat::gpu_group
    for (const Seat& seat : layout.seats) {
        const Offer& offer = *roster_[seat.launcher].offer;
        const bool follows = !spec_.total && spec_.dialect != Dialect::mpirun && offer.wanted == 0 &&
                             seat.gpu_total == offer.gpu_slots;
        int gpus = 0;
        for (int index = 0; offer.gpu_capacity > 0 && index < seat.ranks; ++index)
            gpus += gpus_of_rank(seat.rank_at(index));
        needed[seat.gpu_group] += gpus;
        posts.push_back({seat.launcher, seat.ranks, gpus, follows, seat.numbers});
    }
    for (std::size_t i = 0; i < posts.size(); ++i) {
        Post& post = posts[i];
        const Offer& offer = *roster_[post.launcher].offer;
        post.shares_gpus = shares_gpus.value_or(needed[layout.seats[i].gpu_group] > offer.gpu_capacity);
        if (post.shares_gpus) post.gpus = std::min(post.gpus, std::max(offer.gpu_slots, 1));
    }
    return posts;
}

std::vector<Offer> Staffing::offers_of(const std::vector<Post>& posts) const {
    std::vector<Offer> offers;
    for (const Post& post : posts) {
        if (is_held(post)) offers.push_back(roster_[post.launcher].offer.value());
    }
    return offers;
}

std::vector<int> Staffing::spares(const std::vector<Post>& posts, int without) const {
    std::set<int> holders{without};
    for (const Post& post : posts) holders.insert(post.launcher);
    std::vector<int> found;
    for (int launcher = 0; launcher < roster_.size(); ++launcher) {
        if (roster_[launcher].is_usable() && !holders.contains(launcher)) found.push_back(launcher);
    }
    return found;
}

// Vacant posts come first, and then those that are short of GPUs. Each gets the first spare that has enough.
// A post that is still vacant then makes do with the spare that has the most.
void Staffing::call_in_spares(std::vector<Post>& posts, std::vector<int>& spares) const {
    if (spares.empty()) return;
    GpuClaims claims(roster_, posts);
    const auto move_to = [&](Post& post, std::vector<int>::iterator spare) {
        const int before = post.launcher;
        give_to(post, *spare);
        spares.erase(spare);
        if (before != kNoLauncher) spares.push_back(before);
    };
    const auto move_if_one_fits = [&](Post& post) {
        claims.remove(post);
        const auto spare = std::find_if(spares.begin(), spares.end(), [&](int each) {
            return post.gpus == 0 || claims.room(each) >= post.gpus;
        });
        if (spare != spares.end()) move_to(post, spare);
        claims.add(post);
    };
    for (Post& post : posts) {
        if (!is_held(post)) move_if_one_fits(post);
    }
    for (Post& post : posts) {
        if (is_held(post) && post.gpus > 0 && claims.room(post.launcher) < (post.shares_gpus ? post.gpus : 0))
            move_if_one_fits(post);
    }
    for (Post& post : posts) {
        if (is_held(post) || spares.empty()) continue;
        const auto best = std::max_element(spares.begin(), spares.end(),
                                           [&](int a, int b) { return claims.room(a) < claims.room(b); });
        if (post.gpus == 0 || claims.room(*best) > 0) move_to(post, best);
        claims.add(post);
    }
}

// Ranks are renumbered as they move up, and so may belong to an app that needs more GPUs, or fewer.
void Staffing::omit_ranks_without_gpus(std::vector<Post>& posts) const {
    // Launchers that split the same GPUs do not see a fault at the same moment.
    std::map<std::string, int> healthy;
    for (const Post& post : posts) {
        if (!is_held(post) || !needs_own_gpus(post)) continue;
        const Offer& offer = *roster_[post.launcher].offer;
        int& slots = healthy.try_emplace(gpu_pool_of(offer), offer.gpu_slots).first->second;
        slots = std::min(slots, offer.gpu_slots);
    }
    int first = 0;
    for (Post& post : posts) {
        post.omitted = 0;
        if (is_held(post) && needs_own_gpus(post)) {
            int& slots = healthy[gpu_pool_of(*roster_[post.launcher].offer)];
            int fitting = 0;
            for (; fitting < post.ranks && gpus_of_rank(first + fitting) <= slots; ++fitting)
                slots -= gpus_of_rank(first + fitting);
            post.omitted = post.ranks - fitting;
        }
        first += running_ranks(post);
    }
}

void Staffing::follow_gpus(std::vector<Post>& posts) const {
    const auto may_grow = [this](const Post& post) {
        return is_held(post) && post.follows_gpus && roster_[post.launcher].offer->gpu_slots > post.ranks;
    };
    if (std::none_of(posts.begin(), posts.end(), may_grow)) return;
    const Layout fresh = lay_out(offers_of(posts), std::nullopt);
    auto seat = fresh.seats.begin();
    for (Post& post : posts) {
        if (may_grow(post)) post.gpus = post.ranks = std::max(post.ranks, seat->ranks);
        if (is_held(post)) ++seat;
    }
}

std::vector<Post> Staffing::filled(int without, bool first) const {
    std::vector<Post> posts = posts_;
    for (Post& post : posts) {
        if (is_held(post) && (post.launcher == without || !roster_[post.launcher].is_usable() ||
                              (post.gpus > 0 && roster_[post.launcher].offer->gpu_slots == 0)))
            post.launcher = kNoLauncher;
    }
    std::erase_if(posts, [](const Post& post) { return post.ranks == 0 && !is_held(post); });
    std::vector<int> free = spares(posts, without);
    call_in_spares(posts, free);
    // A launcher whose GPUs have all failed stays out of the job, and is no reserve either.
    std::erase_if(free, [this](int spare) { return has_lost_gpus(*roster_[spare].offer); });
    const int reserve = spec_.node_rules.spares;
    while (spec_.is_open() && std::ssize(free) > reserve && std::ssize(posts) < *spec_.nodes - reserve) {
        posts.push_back(posts_of(lay_out({*roster_[free.front()].offer}, std::nullopt)).at(0));
        free.erase(free.begin());
    }
    follow_gpus(posts);
    const bool changed = posts.size() != posts_.size() || !std::all_of(posts.begin(), posts.end(), is_held);
    if (spec_.total && changed && (first || spec_.is_open()) &&
        std::any_of(posts.begin(), posts.end(), is_held)) {
        const bool shares_gpus =
            std::any_of(posts_.begin(), posts_.end(), [](const Post& post) { return post.shares_gpus; });
        posts = posts_of(lay_out(offers_of(posts), spec_.total, spec_.apps), shares_gpus);
    }
    omit_ranks_without_gpus(posts);
    return posts;
}

Staffing::Strength Staffing::foresee(int without) const {
    return strength_of(filled(without, false));
}

Staffing::Strength Staffing::strength_of(const std::vector<Post>& posts) const {
    Strength strength{.min_ranks = min_ranks_of(posts)};
    bool has_vacancy = false;
    for (const Post& post : posts) {
        strength.ranks += running_ranks(post);
        strength.nodes += is_held(post) ? 1 : 0;
        strength.lacks_gpus |= post.omitted > 0;
        has_vacancy |= !is_held(post);
    }
    for (int launcher = 0; has_vacancy && launcher < roster_.size(); ++launcher)
        strength.lacks_gpus |= roster_[launcher].is_usable() && has_lost_gpus(*roster_[launcher].offer);
    return strength;
}

int Staffing::min_ranks_of(const std::vector<Post>& posts) const {
    const FailureRules& rules = spec_.failure;
    if (rules.min_ranks) return *rules.min_ranks;
    if (rules.action == OnFailure::shrink || rules.action == OnFailure::go_on) return 1;
    std::vector<int> sizes;
    for (const Post& post : posts) sizes.push_back(post.ranks);
    // A --total is the job's size on any number of nodes.
    if (spec_.is_open() && !spec_.total) {
        std::sort(sizes.begin(), sizes.end());
        const int nodes = std::max(1, *spec_.node_rules.least - spec_.node_rules.spares);
        sizes.resize(std::min(sizes.size(), static_cast<std::size_t>(nodes)));
    }
    return std::max(1, std::accumulate(sizes.begin(), sizes.end(), 0));
}

Layout Staffing::staff(bool first) {
    posts_ = filled(kNoLauncher, first);
    return layout();
}

int Staffing::spare_for(int launcher) const {
    const auto post = std::find_if(posts_.begin(), posts_.end(),
                                   [launcher](const Post& each) { return each.launcher == launcher; });
    if (post == posts_.end()) return kNoLauncher;
    if (roster_[launcher].is_usable()) return launcher;
    const GpuClaims claims(roster_, posts_);
    int found = kNoLauncher;
    for (const int spare : spares(posts_, kNoLauncher)) {
        if (post->gpus == 0 || claims.room(spare) >= post->gpus) return spare;
        if (found == kNoLauncher && post->shares_gpus && claims.room(spare) > 0) found = spare;
    }
    return found;
}

int Staffing::hand_over(int launcher) {
    const int spare = spare_for(launcher);
    for (Post& post : posts_) {
        if (post.launcher == launcher && spare != kNoLauncher) give_to(post, spare);
    }
    return spare;
}

Layout Staffing::layout() const {
    std::vector<int> counts;
    for (const Post& post : posts_) {
        if (is_held(post)) counts.push_back(running_ranks(post));
    }
    Layout layout = seat_ranks(offers(), counts);
    if (!std::all_of(posts_.begin(), posts_.end(), is_whole)) return layout;
    layout.slots = slots_;
    for (std::size_t i = 0; i < posts_.size(); ++i) {
        if (posts_[i].numbers.empty()) continue;
        layout.scattered = true;
        layout.seats[i].numbers = posts_[i].numbers;
        layout.seats[i].first_rank = posts_[i].numbers.front();
    }
    return layout;
}

int Staffing::ranks_of(int launcher) const {
    const auto found = std::find_if(posts_.begin(), posts_.end(),
                                    [launcher](const Post& post) { return post.launcher == launcher; });
    return found == posts_.end() ? 0 : running_ranks(*found);
}

std::vector<int> Staffing::ranks_by_launcher() const {
    std::vector<int> ranks(static_cast<std::size_t>(roster_.size()));
    for (const Post& post : posts_) {
        if (is_held(post)) ranks.at(static_cast<std::size_t>(post.launcher)) = running_ranks(post);
    }
    return ranks;
}

int Staffing::full_size() const {
    int ranks = 0;
    for (const Post& post : posts_) ranks += post.ranks;
    return ranks;
}

std::vector<ProcId> Staffing::rank_ids_of(int launcher) const {
    const bool whole = std::all_of(posts_.begin(), posts_.end(), is_whole);
    std::vector<ProcId> ids;
    int first = 0;
    for (const Post& post : posts_) {
        for (int index = 0; post.launcher == launcher && index < running_ranks(post); ++index)
            ids.push_back({0, whole && !post.numbers.empty() ? post.numbers.at(index) : first + index});
        first += running_ranks(post);
    }
    return ids;
}

}  // namespace rankrun::launcher
