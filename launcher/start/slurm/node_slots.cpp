#include "start/slurm/node_slots.hpp"

#include <fmt/core.h>
#include <thread>

#include "io/console.hpp"
#include "job/wording.hpp"
#include "os/text.hpp"
#include "ranks/signals.hpp"
#include "start/slurm/commands.hpp"
#include "start/slurm/lists.hpp"
#include "start/slurm/srun_arguments.hpp"
#include "wire/codec.hpp"

namespace rankrun::launcher {
namespace {

constexpr int kEverySlot = 1 << 29;

struct SlotClaim {
    std::string job, step;
    int slots = 0;                   ///< on each node
    std::vector<std::string> nodes;  ///< empty if Slurm chooses them
    void fields(auto& io) { io(job, step, slots, nodes); }
};

int slots_on(const HeldNode& node, const JobPart& held) {
    if (node.gpus > 0) return node.gpus;
    return held.counts_tasks ? node.tasks : node.cpus;
}

// Returns the most slots that the job fills on one node.
int slots_needed(const StepRequest& request, const HubOptions& job, const PlacementOptions& placement) {
    const LayoutOptions& layout = job.layout;
    const bool has_gpus = request.step[0].nodes[0].gpus > 0;
    const bool may_need_any = placement.all_gpus_per_rank || placement.gpus || !placement.cpu_lists.empty() ||
                              job.apps[0].rank_gpus || job.apps[0].rank_cores || job.node_rules.spares > 0;
    if (may_need_any || (!layout.ranks && !layout.total)) return kEverySlot;
    const int ranks =
        layout.ranks ? *layout.ranks : (*layout.total + request.launchers - 1) / request.launchers;
    if (has_gpus) return ranks * placement.gpus_per_rank.value_or(1);
    return request.allocation.parts[0].counts_tasks ? ranks : ranks * placement.cpus_per_rank.value_or(1);
}

// Returns the claimed slots of each node, or nothing if a step whose nodes Slurm chooses has yet to begin.
std::optional<std::map<std::string, int>> slots_in_use(const ClaimBoard& board, const std::string& job_id,
                                                       const os::Environment& environment) {
    std::map<std::string, int> in_use;
    std::optional<std::string> steps;
    for (const std::string& text : board.read_others()) {
        auto claim = wire::decode<SlotClaim>(text);
        if (claim.job != job_id) continue;
        if (claim.nodes.empty() && !steps)
            steps = ask_slurm({"squeue", "--noheader", "--steps", "--jobs=" + job_id, "--format=%j %N"},
                              environment);
        for (const std::string& line : os::split(claim.nodes.empty() ? steps.value_or("") : "", '\n')) {
            if (line.starts_with(claim.step + ' '))
                claim.nodes = expand_hosts(line.substr(claim.step.size() + 1));
        }
        if (claim.nodes.empty()) return std::nullopt;
        for (const std::string& node : claim.nodes)
            in_use[node] = std::min(in_use[node] + claim.slots, kEverySlot);
    }
    return in_use;
}

// Moves the step to the least used of the nodes that suit it. Returns false if those lack the `needed` slots.
bool move_to_free_slots(StepRequest& request, int needed, std::map<std::string, int> in_use,
                        const HubOptions& job, const StartOptions& start) {
    const JobPart& held = request.allocation.parts[0];
    StepPart& part = request.step[0];
    std::vector<HeldNode> nodes = part.nodes;
    const int fewest = slots_on(
        std::ranges::min(nodes, {}, [&held](const HeldNode& node) { return slots_on(node, held); }), held);
    for (const HeldNode& node : distinct_hosts(job.apps, job.layout.hosts).empty() ? held.nodes : nodes) {
        const bool suits = std::ranges::count(start.excluded, node.name) == 0 &&
                           slots_on(node, held) >= std::min(fewest, needed) &&
                           (node.gpus > 0) == (nodes[0].gpus > 0);
        if (suits && std::ranges::count(part.nodes, node.name, &HeldNode::name) == 0) nodes.push_back(node);
    }
    const auto is_full = [&](const HeldNode& node) {
        return in_use[node.name] > 0 && in_use[node.name] > slots_on(node, held) - needed;
    };
    std::ranges::stable_sort(
        nodes, {}, [&](const HeldNode& node) { return std::pair(is_full(node), in_use[node.name]); });
    nodes.resize(part.nodes.size());
    if (!request.overlap && is_full(nodes.back())) return false;

    request.overlap |= in_use[nodes.back().name] > 0;
    std::ranges::sort(nodes, {}, [&held](const HeldNode& node) {
        return std::ranges::find(held.nodes, node.name, &HeldNode::name);
    });
    part.named = nodes.size() < held.nodes.size();
    part.nodes = std::move(nodes);
    return true;
}

}  // namespace

// The wait lasts as long as other steps of the job do, so the job's time limit is its deadline.
void claim_slots(StepRequest& request, const std::string& step, const ClaimBoard& board,
                 const HubOptions& job, const PlacementOptions& placement, const StartOptions& start,
                 const os::Environment& environment) {
    // mpirun's rules, and most options for srun, leave no choice of nodes.
    const SrunArguments given(start.srun_arguments);
    const bool overlaps = request.overlap || given.has({"overlap"});
    if (request.allocation.parts.size() > 1 || job.layout.by_slots ||
        !given.argv_without({"overlap", "mpi"}).empty())
        return;
    request.overlap = overlaps;

    SlotClaim claim{request.allocation.parts[0].id, step, slots_needed(request, job, placement)};
    const Time notice_due = Clock::now() + std::chrono::seconds(5);
    for (bool has_said = false;;
         std::this_thread::sleep_for(std::chrono::milliseconds(has_said ? 500 : 50))) {
        const os::UniqueFd turn = board.take_turn();
        const auto in_use = slots_in_use(board, claim.job, environment);
        const bool is_late = Clock::now() >= notice_due;
        const bool is_alone = in_use ? in_use->empty() : overlaps && is_late;
        if (is_alone || (in_use && move_to_free_slots(request, claim.slots, *in_use, job, start))) {
            const StepPart& part = request.step[0];
            const bool knows_nodes =
                part.named || part.nodes.size() == request.allocation.parts[0].nodes.size();
            for (const HeldNode& node : knows_nodes ? part.nodes : std::vector<HeldNode>())
                claim.nodes.push_back(node.name);
            return board.publish(wire::encode(claim));
        }
        if (const int signal = pending_stop_signal(); signal != 0)
            throw ExitError(exit_code_for_signal(signal),
                            fmt::format("got {} while waiting for free slots", signal_name(signal)));
        if (is_late && !std::exchange(has_said, true))
            say_notices(job.verbosity, {"waiting for other rankruns in this allocation to free its slots; "
                                        "--srun-arg=--overlap shares them"});
    }
}

}  // namespace rankrun::launcher
