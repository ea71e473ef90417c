#include "diagnosis/pace.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <cmath>

#include "job/wording.hpp"
#include "os/text.hpp"

namespace rankrun::launcher {
namespace {

// Differences in the share of time spent waiting. A rank that computes 20% slower causes a gap of up to 0.17.
constexpr double kLeastGap = 0.08, kObviousGap = 0.14;

// Of two middle values this is the greater, so that in a job of two ranks it is the one that waits.
double upper_median(std::vector<double> values) {
    const auto middle = values.begin() + std::ssize(values) / 2;
    std::nth_element(values.begin(), middle, values.end());
    return values.empty() ? 0 : *middle;
}

double share_in(const RankLook& rank) {
    return static_cast<double>(rank.waiting) / rank.samples;
}

long percent(double share) {
    return std::lround(100 * share);
}

}  // namespace

void Pace::add(const QueryResult& look) {
    std::vector<double> shares;
    std::size_t standing = 0;
    for (const RankLook& rank : look.looks) {
        if (rank.samples > 0) shares.push_back(share_in(rank));
        standing += rank.always_waits() && !rank.moved ? 1 : 0;
    }
    ++looks_;
    stands_still_ = 2 * standing >= shares.size();
    const double usual = upper_median(std::move(shares));
    for (const RankLook& rank : look.looks) {
        if (rank.samples == 0) continue;
        Tally& tally = ranks_[rank.id];
        tally.latest = rank;
        tally.samples += rank.samples;
        tally.waiting += rank.waiting;
        tally.looks_behind += usual - share_in(rank) >= kLeastGap / 2 ? 1 : 0;
        tally.waits_for_gpu |= rank.wait == Wait::gpu;
        tally.has_moved |= rank.moved || rank.uses_cpu;
        for (const Handicap& handicap : rank.handicaps) {
            Tally::Seen& seen = tally.handicaps[handicap.kind];
            seen = {seen.looks + 1, handicap.text};
        }
    }
}

std::optional<Verdict> Pace::settled_verdict() const {
    constexpr int kLooksForHealthy = 4, kLooksForSlow = 5;
    if (looks_ < kLooksForHealthy || ranks_.empty() || stands_still_) return std::nullopt;
    if (auto slow = find_slow(0.75)) return looks_ < kLooksForSlow ? std::nullopt : slow;
    if (auto throttled = find_throttled()) return throttled;
    const double usual = usual_share();
    const auto keeps_up = [&](const auto& each) {
        return usual - each.second.share() + 3 * noise(each.second, usual) < kObviousGap;
    };
    return std::ranges::all_of(ranks_, keeps_up) ? std::optional(without_slow_ranks()) : std::nullopt;
}

Verdict Pace::final_verdict() const {
    if (ranks_.empty()) return {.cause = "the ranks run, but nothing shows whether they wait for each other"};
    if (auto slow = find_slow(0.5)) return *slow;
    return find_throttled().value_or(without_slow_ranks());
}

double Pace::usual_share() const {
    std::vector<double> shares;
    for (const auto& [id, rank] : ranks_) shares.push_back(rank.share());
    return upper_median(std::move(shares));
}

// Returns the standard deviation that the gap between a rank and the median has by chance alone.
double Pace::noise(const Tally& rank, double usual) const {
    const double share = std::clamp((rank.share() + usual) / 2, 0.02, 0.98);
    const double others = std::max(static_cast<double>(ranks_.size()) - 1, 1.0);
    return std::sqrt(share * (1 - share) * (1 + 1 / others) / rank.samples);
}

std::optional<Verdict> Pace::find_slow(double least_part_of_looks) const {
    // The more ranks there are, the further chance takes the most extreme one.
    const double deviations = 2.2 + std::sqrt(2 * std::log(static_cast<double>(ranks_.size())));
    const double usual = usual_share();
    Looks slow;
    const Tally* slowest = nullptr;
    for (const auto& [id, rank] : ranks_) {
        if (usual - rank.share() < std::max(kLeastGap, deviations * noise(rank, usual)) ||
            rank.looks_behind < least_part_of_looks * looks_)
            continue;
        slow.push_back(&rank.latest);
        if (slowest == nullptr || rank.share() < slowest->share()) slowest = &rank;
    }
    if (slowest == nullptr) return std::nullopt;
    // A rank that is only a little behind is not what the others wait for.
    std::erase_if(slow,
                  [&](auto* rank) { return 2 * ranks_.at(rank->id).share() > usual + slowest->share(); });

    const auto text = [&](const char* verb, const char* subject) {
        return fmt::format("{} slow: the others wait {}% of the time, and {} {}%", verb, percent(usual),
                           subject, percent(slowest->share()));
    };
    Verdict verdict =
        verdict_against(Verdict::Kind::slow, slow, text("is", "it waits"), text("are", "they wait"));
    std::vector<std::string> causes;
    for (const auto& [kind, seen] : slowest->handicaps) {
        if (has(*slowest, kind) && is_rare(kind)) causes.push_back(seen.text);
    }
    verdict.effect = os::join(causes, "; ");
    if (slow.size() > 1 && !causes.empty())
        verdict.effect.insert(0, "as for " + rank_name(slowest->latest.id) + ", ");
    verdict.evidence = {fmt::format("{} was waiting in {} of {} samples.", names_of({&slowest->latest}),
                                    slowest->waiting, slowest->samples)};
    return verdict;
}

// A rank with a slow GPU waits for that GPU as long as the others wait for theirs, so no share gives it away.
std::optional<Verdict> Pace::find_throttled() const {
    constexpr Handicap::Kind kThrottled = Handicap::Kind::throttled_gpu;
    Looks slow;
    std::string text;
    for (const auto& [id, rank] : ranks_) {
        if (!rank.waits_for_gpu || !has(rank, kThrottled)) continue;
        slow.push_back(&rank.latest);
        text = rank.handicaps.at(kThrottled).text;
    }
    if (slow.empty() || !is_rare(kThrottled)) return std::nullopt;
    return verdict_against(Verdict::Kind::slow, slow, "is slow: it waits for its GPU, and " + text,
                           "are slow: they wait for their GPUs, which are throttled");
}

bool Pace::has(const Tally& rank, Handicap::Kind kind) const {
    const auto seen = rank.handicaps.find(kind);
    return seen != rank.handicaps.end() && 2 * seen->second.looks >= looks_;
}

// What most ranks have in common does not explain why one is slower.
bool Pace::is_rare(Handicap::Kind kind) const {
    return 2 * std::ranges::count_if(ranks_, [&](const auto& each) { return has(each.second, kind); }) <=
           std::ssize(ranks_);
}

Verdict Pace::without_slow_ranks() const {
    // Ranks that poll between long sleeps are never caught waiting, so such a job may hang all the same.
    Looks idle;
    for (const auto& [id, rank] : ranks_) {
        if (!rank.has_moved) idle.push_back(&rank.latest);
    }
    if (!idle.empty())
        return {.cause = names_of(idle) + " did not move during the look",
                .effect = "no rank is seen to be held up by that"};

    const auto by_share = [](const auto& a, const auto& b) { return a.second.share() < b.second.share(); };
    const auto [least, most] = std::minmax_element(ranks_.begin(), ranks_.end(), by_share);
    if (most->second.waiting == 0)
        return {.kind = Verdict::Kind::healthy,
                .cause = "the job looks healthy: every rank moves, and none was seen to wait for another"};
    const long low = percent(least->second.share()), high = percent(most->second.share());
    return {.kind = Verdict::Kind::healthy,
            .cause = "the job looks healthy: it makes progress, and no rank keeps holding the others up",
            .evidence = {fmt::format("The ranks wait {}{}% of the time.",
                                     low == high ? "" : fmt::format("{}% to ", low), high)}};
}

}  // namespace rankrun::launcher
