#include "diagnosis/hang.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <map>
#include <set>

#include "diagnosis/gpu_evidence.hpp"
#include "job/wording.hpp"
#include "os/environment.hpp"

namespace rankrun::launcher {
namespace {

// A GPU that runs a long kernel looks like one that hangs. Only after this time is a hang the likelier.
constexpr auto kLongestKernel = std::chrono::seconds(20);

// Whether a call waits only for particular ranks, as opposed to a collective.
bool is_point_to_point(const std::string& call) {
    return os::matches(call, {"MPI_Recv*", "MPI_*end", "MPI_Sendrecv*", "MPI_Wait*", "MPI_Test*", "MPI_*robe",
                              "mpi_recv*", "mpi_*end_", "mpi_sendrecv*", "mpi_wait*", "mpi_test*",
                              "mpi_probe*", "recv*", "send*", "ucp_*"});
}

// Groups ranks by the call that they wait in and its caller, largest group first.
std::vector<Looks> by_call(const Looks& ranks) {
    std::map<std::pair<std::string, std::string>, Looks> by_key;
    for (const RankLook* const rank : ranks) by_key[{rank->call, rank->place}].push_back(rank);
    std::vector<Looks> groups;
    for (auto& [key, group] : by_key) groups.push_back(std::move(group));
    std::ranges::stable_sort(groups, std::greater<>(), &Looks::size);
    return groups;
}

std::string in_text(const std::string& where) {
    return where.empty() ? "" : " in " + where;
}

// Returns a phrase such as " in load (data.py:41), in a DataLoader worker", if all ranks are at one place.
std::string place_text(const Looks& ranks) {
    const RankLook& first = *ranks[0];
    if (std::ranges::any_of(ranks, [&](auto* rank) { return rank->place != first.place; })) return "";
    return in_text(first.place) + (first.helper.empty() ? "" : ", in " + first.helper);
}

class HangFinder {
public:
    HangFinder(const QueryResult& look, const Standstill& standstill) : look_(look), known_(standstill) {
        for (const RankLook& rank : look.looks) class_of(rank).push_back(&rank);
        // The launcher knows who is in its fences, so it also knows who is not.
        const auto is_in_fence = [](const RankLook* rank) { return rank->wait == Wait::fence; };
        if (!waiters_.empty() && std::ranges::all_of(waiters_, is_in_fence)) {
            apart_.insert(apart_.end(), unseen_.begin(), unseen_.end());
            unseen_.clear();
        }
    }

    std::optional<Verdict> judge() const {
        if (live() == 0) return std::nullopt;
        if (stopped_.size() == live() && known_.timed_out == 0)
            return Verdict{.cause = "all ranks are stopped, by a signal or a debugger"};
        if (!stopped_.empty()) {
            const std::string how = "stopped by a signal or a debugger" + place_text(stopped_);
            return blame(stopped_, "is " + how, "are " + how);
        }
        if (!known_.is_certain && look_.nccl && look_.nccl->moves) return std::nullopt;
        if (waiters_.empty() && known_.timed_out == 0) return judge_without_waiters();
        if (!known_.is_certain && (any(apart_, &RankLook::works) || any(unseen_, &RankLook::works)))
            return std::nullopt;
        // Where a few ranks wait for many that compute, the few are more likely to be idle coordinators.
        const bool most_compute =
            std::ssize(apart_) > std::ssize(waiters_) + known_.timed_out && any(apart_, &RankLook::moved);
        if (most_compute && !known_.is_certain) return std::nullopt;
        if (most_compute || !unseen_.empty()) return blame_nobody();
        if (apart_.empty()) return judge_waiters();
        return blame(apart_, "hangs" + place_text(apart_), "hang" + place_text(apart_));
    }

private:
    Looks& class_of(const RankLook& rank) {
        if (rank.state == RankLook::State::ended) return exited_;
        if (rank.state == RankLook::State::stopped) return stopped_;
        if (rank.samples == 0) return unseen_;
        const bool waits = known_.is_certain ? rank.waiting > 0 : rank.always_waits() && !rank.moved;
        return waits ? waiters_ : apart_;
    }

    static bool any(const Looks& ranks, bool RankLook::*flag) {
        return std::ranges::any_of(ranks, [flag](const RankLook* rank) { return rank->*flag; });
    }

    std::size_t live() const { return look_.looks.size() - exited_.size(); }
    bool sees_all() const { return std::ssize(look_.looks) + known_.timed_out >= look_.looks[0].size; }
    bool waits_for_gpus() const {
        return std::ranges::any_of(waiters_, [](const RankLook* rank) { return rank->wait == Wait::gpu; });
    }

    std::optional<Verdict> judge_waiters() const {
        if (std::optional<Verdict> verdict = find_gpu_culprit(look_, waiters_)) return with_effect(*verdict);
        if (!exited_.empty()) return blame(exited_, "has exited", "have exited");
        const std::vector<Looks> groups = by_call(waiters_);
        if (waits_for_gpus() || !sees_all() || groups.size() != 2 || groups[0].size() == groups[1].size() ||
            is_point_to_point(groups[0][0]->call))
            return blame_nobody();
        const RankLook& odd = *groups[1][0];
        if (os::matches(odd.call, {"MPI_Finalize", "mpi_finalize*", "destroy_process_group"}))
            return blame(groups[1], "has left early, and is in " + odd.call,
                         "have left early, and are in " + odd.call);
        const std::string what = fmt::format("another call, {}{}", odd.call, in_text(odd.place));
        return blame(groups[1], "is in " + what, "are in " + what);
    }

    std::optional<Verdict> judge_without_waiters() const {
        Looks all = apart_;
        all.insert(all.end(), unseen_.begin(), unseen_.end());
        if (known_.is_certain) return blame_smallest_group(all);
        if (any(all, &RankLook::moved) || any(all, &RankLook::works) || any(all, &RankLook::uses_cpu))
            return std::nullopt;
        if (!unseen_.empty() || std::ranges::all_of(all, &RankLook::rests))
            return Verdict{.cause = "all ranks are idle" + place_text(all),
                           .effect = "none is seen to wait for another"};
        if (all.size() == 1) return blame(all, "hangs" + place_text(all), "");
        return Verdict{.kind = Verdict::Kind::hang,
                       .cause = "all ranks hang" + place_text(all),
                       .effect = "none is seen to wait for another"};
    }

    // For programs that wait for each other by means of their own, the place is the only clue.
    Verdict blame_smallest_group(Looks ranks) const {
        const std::vector<StackGroup>& groups = look_.groups;
        if (groups.size() < 2 || groups[0].ranks.size() == groups[1].ranks.size()) return blame_nobody();
        std::erase_if(ranks, [&](auto* rank) {
            return !std::binary_search(groups[0].ranks.begin(), groups[0].ranks.end(), rank->id);
        });
        if (ranks.empty()) return blame_nobody();
        return blame(ranks, "hangs" + place_text(ranks), "hang" + place_text(ranks));
    }

    Verdict blame(const Looks& culprits, const std::string& of_one, const std::string& of_several) const {
        return with_effect(verdict_against(Verdict::Kind::hang, culprits, of_one, of_several));
    }

    Verdict with_effect(Verdict verdict) const {
        Looks others = waiters_;
        std::erase_if(others, [&verdict](const RankLook* rank) {
            return std::binary_search(verdict.ranks.begin(), verdict.ranks.end(), rank->id);
        });
        if (others.empty()) return verdict;
        const std::string& call = by_call(others)[0][0]->call;
        const bool agree = std::ranges::all_of(others, [&](auto* rank) { return rank->call == call; });
        const bool are_all = others.size() + verdict.ranks.size() >= live();
        const std::string who = others.size() == 1 ? rank_name(others[0]->id) + " waits"
                                : are_all          ? fmt::format("the other {} ranks wait", others.size())
                                                   : fmt::format("{} other ranks wait", others.size());
        verdict.effect = fmt::format("{} for {}{}", who, verdict.ranks.size() == 1 ? "it" : "them",
                                     agree ? in_text(call) : "");
        return verdict;
    }

    Verdict blame_nobody() const {
        Verdict verdict{.kind = Verdict::Kind::hang,
                        .cause = "the job hangs",
                        .effect = "nothing shows which rank is at fault"};
        if (known_.is_certain) return verdict;
        if (!unseen_.empty() || !sees_all()) {
            verdict.kind = Verdict::Kind::unknown;
            verdict.cause = fmt::format("{} stood still for {}, waiting for ranks that cannot be seen",
                                        names_of(waiters_), duration_text(known_.seen_for));
        } else if (waits_for_gpus()) {
            if (known_.seen_for < kLongestKernel) verdict.kind = Verdict::Kind::unknown;
            verdict.cause = fmt::format("all ranks have waited for {}, for their GPUs or for each other",
                                        duration_text(known_.seen_for));
        } else if (const std::vector<Looks> groups = by_call(waiters_); groups.size() == 1) {
            verdict.cause = "all ranks hang" + in_text(groups[0][0]->call);
        }
        return verdict;
    }

    const QueryResult& look_;
    const Standstill& known_;
    // `unseen_` have no stack, and `apart_` are the rest of those that do not wait.
    Looks exited_, stopped_, unseen_, waiters_, apart_;
};

}  // namespace

std::optional<Verdict> find_hang(const QueryResult& look, const Standstill& standstill) {
    return HangFinder(look, standstill).judge();
}

void extend_back(QueryResult& later, const QueryResult& earlier) {
    std::map<ProcId, const RankLook*> before;
    for (const RankLook& rank : earlier.looks) before[rank.id] = &rank;
    for (RankLook& rank : later.looks) {
        const auto found = before.find(rank.id);
        if (found == before.end() || found->second->pid != rank.pid || found->second->state != rank.state) {
            // What has only just happened has not held anybody up yet.
            rank.state = RankLook::State::alive;
            rank.moved = rank.works = true;
            continue;
        }
        const RankLook& old = *found->second;
        const bool has_gone_on = old.waiting > 0 && old.fingerprint != rank.fingerprint;
        rank.moved |= old.moved || old.fingerprint != rank.fingerprint;
        rank.works |= old.works || has_gone_on;
        rank.uses_cpu |= old.uses_cpu;
    }
}

void add_exited_ranks(QueryResult& look, bool all_hosts_answered) {
    if (look.looks.empty()) return;
    const int size = look.looks[0].size;
    std::map<std::string, int> ranks_by_host;
    std::set<int> seen;
    for (const RankLook& rank : look.looks) {
        if (rank.size != size || rank.id.job != 0) return;
        ranks_by_host[rank.host] = rank.local_size;
        seen.insert(rank.id.rank);
    }
    int expected = 0;
    for (const auto& [host, count] : ranks_by_host) expected += count;
    if (expected == 0 ? !all_hosts_answered : expected != size) return;
    const std::string host = expected > 0 && ranks_by_host.size() == 1 ? look.looks[0].host : "";
    for (int rank = 0; rank < size; ++rank) {
        if (!seen.contains(rank))
            look.looks.push_back({.id = {0, rank},
                                  .owner = {0, rank},
                                  .host = host,
                                  .size = size,
                                  .state = RankLook::State::ended});
    }
}

}  // namespace rankrun::launcher
