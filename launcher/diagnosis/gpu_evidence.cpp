#include "diagnosis/gpu_evidence.hpp"

#include <fmt/core.h>
#include <algorithm>

namespace rankrun::launcher {
namespace {

// NCCL's kernels spin while they wait, so a GPU that is in a collective is fully busy.
constexpr int kBusyPercent = 80, kIdlePercent = 1;

// RAS names hosts by address, so ranks are recognised by their pids. Those can repeat across hosts and
// containers. Then the number must fit as well, as it does in a communicator of all ranks.
const RankLook* rank_of(const NcclFinding& finding, const QueryResult& look) {
    Looks same_pid;
    for (const RankLook& rank : look.looks) {
        if (rank.pid == finding.pid && rank.pid != 0) same_pid.push_back(&rank);
    }
    if (same_pid.size() > 1)
        std::erase_if(same_pid, [&](auto* rank) { return rank->id.rank != finding.rank; });
    return same_pid.size() == 1 ? same_pid[0] : nullptr;
}

bool has_idle_gpu(const RankLook* rank) {
    return rank->gpu_percent && *rank->gpu_percent <= kIdlePercent;
}

// RAS counts launches, not completions. A rank that waits for its GPU at every step is behind those that
// queue their work ahead, without being at fault.
bool is_damning(const NcclFinding& finding, const RankLook& rank) {
    return finding.kind != NcclFinding::Kind::behind || rank.wait != Wait::gpu;
}

std::optional<Verdict> by_gpu_fault(Looks ranks) {
    std::erase_if(ranks, [](const RankLook* rank) { return rank->gpu_fault.empty(); });
    if (ranks.empty()) return std::nullopt;
    const std::string& fault = ranks[0]->gpu_fault;
    return verdict_against(Verdict::Kind::hang, ranks, "hangs on a faulty GPU: " + fault,
                           "hang on faulty GPUs; of the first, the driver says that " + fault);
}

std::optional<Verdict> by_nccl(const QueryResult& look, std::size_t waiters) {
    using Kind = NcclFinding::Kind;
    if (!look.nccl) return std::nullopt;
    for (const Kind kind : {Kind::silent, Kind::differs, Kind::behind}) {
        Looks culprits;
        std::string text;
        for (const NcclFinding& finding : look.nccl->findings) {
            const RankLook* const rank = finding.kind == kind ? rank_of(finding, look) : nullptr;
            if (rank == nullptr || !is_damning(finding, *rank) || std::ranges::count(culprits, rank) > 0)
                continue;
            culprits.push_back(rank);
            text = finding.text;
        }
        if (!culprits.empty() && 2 * culprits.size() <= waiters)
            return verdict_against(Verdict::Kind::hang, culprits, "holds up NCCL: it " + text,
                                   "hold up NCCL");
    }
    return std::nullopt;
}

std::optional<Verdict> by_idle_gpu(const Looks& ranks) {
    Looks idle;
    for (const RankLook* const rank : ranks) {
        if (has_idle_gpu(rank)) {
            idle.push_back(rank);
        } else if (rank->wait != Wait::gpu || rank->gpu_percent.value_or(0) < kBusyPercent) {
            return std::nullopt;
        }
    }
    if (idle.empty() || 2 * idle.size() > ranks.size()) return std::nullopt;
    return verdict_against(Verdict::Kind::hang, idle, "has not joined a collective: only its GPU is idle",
                           "have not joined a collective: only their GPUs are idle");
}

}  // namespace

std::optional<Verdict> find_gpu_culprit(const QueryResult& look, const Looks& waiters) {
    if (auto verdict = by_gpu_fault(waiters)) return verdict;
    if (auto verdict = by_nccl(look, waiters.size())) return verdict;
    return by_idle_gpu(waiters);
}

std::vector<std::string> nccl_evidence(const QueryResult& look) {
    constexpr std::size_t kMaxFindings = 5;
    if (!look.nccl) return {};
    std::vector<std::string> sentences;
    for (const NcclFinding& finding : look.nccl->findings) {
        if (sentences.size() == kMaxFindings) break;
        const RankLook* const rank = rank_of(finding, look);
        if (rank == nullptr) continue;
        sentences.push_back(fmt::format(
            "NCCL says that {} {}{}.", names_of({rank}), finding.text,
            is_damning(finding, *rank) ? "" : ", as is normal for a rank that waits for its GPU"));
    }
    const std::string& address = look.nccl->address;
    const std::size_t colon = address.rfind(':');
    sentences.push_back(fmt::format("For NCCL's own report, run this on {}: ncclras -v -h {} -p {}",
                                    look.nccl->host, address.substr(0, colon), address.substr(colon + 1)));
    return sentences;
}

}  // namespace rankrun::launcher
