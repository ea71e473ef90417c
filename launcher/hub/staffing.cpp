#include "hub/staffing.hpp"

#include <fmt/core.h>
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

void Staffing::resume(const Legacy& legacy) {
    posts_ = legacy.posts;
    slots_ = legacy.slots;
}

void Staffing::bequeath(Legacy& legacy) const {
    legacy.posts = posts_;
    legacy.slots = slots_;
}

std::vector<Post> Staffing::posts_of(const Layout& layout) const {
    std::vector<Post> posts;
    for (const Seat& seat : layout.seats) {
        const Offer& offer = *roster_[seat.launcher].offer;
        const bool follows = !spec_.total && spec_.dialect != Dialect::mpirun && offer.wanted == 0 &&
                             seat.gpu_total == offer.gpu_slots;
        posts.push_back(
            {seat.launcher, seat.ranks, std::min(seat.ranks, offer.gpu_slots), follows, seat.numbers});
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

// The first with enough GPUs; or for a vacant post, the first that can run its ranks at all.
void Staffing::take_over(Post& post, std::vector<int>& spares, bool vacant) const {
    const auto first_with = [&](int gpus) {
        return std::find_if(spares.begin(), spares.end(),
                            [&](int spare) { return roster_[spare].offer->gpu_slots >= gpus; });
    };
    auto spare = first_with(post.gpus);
    if (spare == spares.end() && vacant) spare = first_with(std::min(post.gpus, 1));
    if (spare == spares.end()) {
        if (vacant) post.launcher = kNoLauncher;
        return;
    }
    post.launcher = *spare;
    post.follows_gpus = false;
    spares.erase(spare);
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
    std::vector<int> free = spares(posts, without);
    const auto is_vacant = [&](const Post& post) {
        if (!is_held(post) || post.launcher == without || !roster_[post.launcher].is_usable()) return true;
        return post.gpus > 0 && roster_[post.launcher].offer->gpu_slots == 0 && posts.size() > 1;
    };
    std::erase_if(posts, [&](const Post& post) { return post.ranks == 0 && is_vacant(post); });
    for (Post& post : posts) {
        if (is_vacant(post)) take_over(post, free, true);
    }
    for (Post& post : posts) {
        if (is_held(post) && roster_[post.launcher].offer->gpu_slots < post.gpus)
            take_over(post, free, false);
    }
    const int reserve = spec_.node_rules.spares;
    while (spec_.is_open() && std::ssize(free) > reserve && std::ssize(posts) < *spec_.nodes - reserve) {
        posts.push_back(posts_of(lay_out({*roster_[free.front()].offer}, std::nullopt)).at(0));
        free.erase(free.begin());
    }
    follow_gpus(posts);
    const bool changed = posts.size() != posts_.size() || !std::all_of(posts.begin(), posts.end(), is_held);
    if (spec_.total && changed && (first || spec_.is_open()) &&
        std::any_of(posts.begin(), posts.end(), is_held))
        return posts_of(lay_out(offers_of(posts), spec_.total, spec_.apps));
    return posts;
}

Staffing::Strength Staffing::foresee(int without) const {
    Strength strength;
    for (const Post& post : filled(without, false)) {
        if (is_held(post)) strength = {strength.ranks + post.ranks, strength.nodes + 1};
    }
    return strength;
}

Layout Staffing::staff(bool first) {
    posts_ = filled(kNoLauncher, first);
    return layout();
}

int Staffing::hand_over(int launcher) {
    std::vector<int> free = spares(posts_, kNoLauncher);
    for (Post& post : posts_) {
        if (post.launcher != launcher || free.empty()) continue;
        const int any = free.front();
        take_over(post, free, true);
        return post.launcher = is_held(post) ? post.launcher : any;
    }
    return kNoLauncher;
}

Layout Staffing::layout() const {
    std::vector<int> counts;
    for (const Post& post : posts_) {
        if (is_held(post)) counts.push_back(post.ranks);
    }
    Layout layout = seat_ranks(offers(), counts);
    if (counts.size() < posts_.size()) return layout;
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
    return found == posts_.end() ? 0 : found->ranks;
}

int Staffing::full_size() const {
    int ranks = 0;
    for (const Post& post : posts_) ranks += post.ranks;
    return ranks;
}

std::vector<ProcId> Staffing::rank_ids_of(int launcher) const {
    const bool whole = std::all_of(posts_.begin(), posts_.end(), is_held);
    std::vector<ProcId> ids;
    int first = 0;
    for (const Post& post : posts_) {
        for (int index = 0; post.launcher == launcher && index < post.ranks; ++index)
            ids.push_back({0, whole && !post.numbers.empty() ? post.numbers.at(index) : first + index});
        if (is_held(post)) first += post.ranks;
    }
    return ids;
}

}  // namespace rankrun::launcher
