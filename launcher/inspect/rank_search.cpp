#include "inspect/rank_search.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <array>
#include <map>

#include "inspect/proc_files.hpp"
#include "link/addresses.hpp"

namespace rankrun::launcher {
namespace {

constexpr RankVariables kOfRankrun{"RANKRUN_RANK", "RANKRUN_NRANKS", "RANKRUN_LOCAL_NRANKS", "RANKRUN_JOB_ID",
                                   ""};
constexpr RankVariables kOfHydra{"PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS", "", ""};
constexpr RankVariables kOfTorch{"RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "MASTER_PORT",
                                 "TORCHELASTIC_ERROR_FILE"};
constexpr RankVariables kOfOpenMpi{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
                                   "OMPI_COMM_WORLD_LOCAL_SIZE", "PMIX_NAMESPACE", ""};
constexpr RankVariables kOfRrun{"RRUN_RANK", "RRUN_NRANKS", "", "RRUN_SOCKET_ADDR", ""};
constexpr RankVariables kOfPmix{"PMIX_RANK", "", "", "PMIX_NAMESPACE", ""};

int count_in(const os::Environment& environment, const char* name) {
    constexpr long long kMost = 1 << 24;
    return static_cast<int>(std::clamp(environment.number(name).value_or(0), 0LL, kMost));
}

// Hydra gives its ranks no id of their job, but its proxies all connect to one address.
std::string hydras_address(pid_t proxy) {
    const std::vector<std::string> words = arguments_of_process(proxy);
    const auto flag = std::ranges::find(words, "--control-port");
    return words.end() - flag > 1 ? flag[1] : "";
}

// A data loader's workers can be started in the same way, but they have no threads of gloo or NCCL.
bool is_spawned_rank(pid_t pid) {
    if (std::ranges::count(arguments_of_process(pid), "--multiprocessing-fork") == 0) return false;
    return std::ranges::any_of(threads_of(pid), [](pid_t thread) {
        return os::matches(describe_process(thread).name, {"gloo_*", "pt_gloo*", "pt_nccl*"});
    });
}

class RankSearch {
public:
    RankSearch(const ProcessTree& processes, const RankVariables* scheduler) : processes_(processes) {
        // A launcher may set the variables of those after it as well.
        kinds_ = {&kOfRankrun, scheduler, &kOfOpenMpi, &kOfHydra, &kOfRrun, &kOfPmix, &kOfTorch};
        std::erase(kinds_, nullptr);
        for (const Process& process : processes) visit(process);
        for (const Process& process : processes) add_unnumbered_children(process);
    }

    std::vector<FoundRank> take() {
        std::map<pid_t, pid_t> roots;  // for each process, the nearest process above it where a rank begins
        std::set<pid_t> launchers;
        for (const Process& process : processes_) {
            const pid_t outer = roots[process.parent];
            const pid_t root = roots[process.pid] = ranks_.contains(process.pid) ? process.pid : outer;
            if (root != outer && !starts_its_neighbours_.contains(outer)) launchers.insert(outer);
            if (root != 0) ranks_[root].tree.push_back(process);
        }
        std::vector<FoundRank> found;
        for (auto& [pid, rank] : ranks_) {
            if (!launchers.contains(pid)) found.push_back(std::move(rank));
        }
        return found;
    }

private:
    struct Context {
        std::map<const RankVariables*, std::string> values;  // from the nearest process that has them
        int rank = 0, size = 0;                              // of the rank that the process is part of
        int local_rank = 0, world_size = 0;                  // of the process itself, if it has no RANK
    };

    void visit(const Process& process) {
        const Context outer = contexts_[process.parent];
        Context& context = contexts_[process.pid] = outer;
        const os::Environment environment = environment_of_process(process.pid);
        const RankVariables* begins = nullptr;
        for (const RankVariables* const kind : kinds_) {
            if (!environment.number(kind->rank)) continue;
            const std::string values =
                fmt::format("{} {} {} {}", environment.text(kind->rank), environment.text(kind->size),
                            environment.text(kind->job), environment.text(kind->other));
            if (std::exchange(context.values[kind], values) != values && begins == nullptr) begins = kind;
        }
        context.local_rank = environment.has(kOfTorch.rank) ? 0 : count_in(environment, "LOCAL_RANK");
        context.world_size = count_in(environment, kOfTorch.size);
        if (begins == nullptr) return;
        const int rank = count_in(environment, begins->rank), size = count_in(environment, begins->size);
        // A wrapper, or a program for its helpers, often copies the rank's number into RANK.
        const bool is_copy = begins == &kOfTorch && !environment.has(kOfTorch.other) &&
                             (size < 2 || (rank == outer.rank && size == outer.size));
        if (is_copy) return;
        context.rank = rank;
        context.size = size;
        FoundRank& found = ranks_[process.pid] = {.variables = begins,
                                                  .environment = environment,
                                                  .rank = rank,
                                                  .size = size,
                                                  .local_size = count_in(environment, begins->local_size)};
        found.job =
            fmt::format("{} {}", begins->rank,
                        begins == &kOfHydra ? hydras_address(process.parent) : environment.text(begins->job));
        // These ranks have one launcher. Its pid outlasts a restart, which the port need not.
        if (begins == &kOfTorch && size == found.local_size && environment.has(kOfTorch.other))
            found.job = one_hosts_job(process.parent);
    }

    static std::string one_hosts_job(pid_t launcher) { return fmt::format("{} {}", host_name(), launcher); }

    void add_unnumbered_children(const Process& parent) {
        if (!os::matches(parent.name, {"python*", "pt_*"}) && !ranks_.contains(parent.pid)) return;
        const Context& outer = contexts_[parent.pid];
        std::map<int, pid_t> by_lightning;
        std::vector<Process> spawned;
        for (const Process& child : processes_) {
            if (child.parent != parent.pid || ranks_.contains(child.pid)) continue;
            const Context& context = contexts_[child.pid];
            if (context.local_rank > 0 && outer.local_rank == 0 &&
                context.world_size > std::max(outer.size, 1)) {
                by_lightning.emplace(context.local_rank, child.pid);
            } else if (is_spawned_rank(child.pid)) {
                spawned.push_back(child);
            }
        }
        if (!by_lightning.empty()) return add_lightnings_ranks(parent.pid, by_lightning);
        if (spawned.size() < 2) return;
        std::ranges::sort(spawned, {},
                          [](const Process& each) { return std::pair(each.start_ticks, each.pid); });
        // Programs number them in the order of their start, after those of the earlier tasks.
        const int count = static_cast<int>(spawned.size()), hosts = std::max(outer.size, 1);
        for (int index = 0; index < count; ++index) {
            const pid_t pid = spawned[static_cast<std::size_t>(index)].pid;
            ranks_[pid] = {.environment = environment_of_process(pid),
                           .rank = outer.rank * count + index,
                           .size = hosts * count,
                           .local_size = count,
                           .job = hosts > 1 ? "spawn" : one_hosts_job(parent.pid)};
        }
    }

    void add_lightnings_ranks(pid_t first, std::map<int, pid_t> by_local_rank) {
        const os::Environment environment = environment_of_process(by_local_rank.begin()->second);
        const int count = by_local_rank.rbegin()->first + 1, size = count_in(environment, kOfTorch.size);
        by_local_rank[0] = first;
        starts_its_neighbours_.insert(first);
        for (const auto& [local_rank, pid] : by_local_rank) {
            ranks_[pid] = {.environment = environment,
                           .rank = count_in(environment, "NODE_RANK") * count + local_rank,
                           .size = size,
                           .local_size = count,
                           .job = "Lightning " + environment.text(kOfTorch.job)};
        }
    }

    const ProcessTree& processes_;
    std::vector<const RankVariables*> kinds_;
    std::map<pid_t, Context> contexts_;
    std::map<pid_t, FoundRank> ranks_;  // by the process where each begins, launchers included
    std::set<pid_t> starts_its_neighbours_;
};

}  // namespace

std::string FoundRank::rankrun_job() const {
    return variables == &kOfRankrun ? environment.text(kOfRankrun.job) : "";
}

std::vector<FoundRank> find_ranks(const ProcessTree& processes, const RankVariables* scheduler) {
    return RankSearch(processes, scheduler).take();
}

std::vector<RankProcesses> with_inner_ranks(std::vector<RankProcesses> ranks, const std::string& job_id) {
    std::vector<RankProcesses> all;
    for (RankProcesses& outer : ranks) {
        std::vector<FoundRank> inner =
            outer.tree.size() > 1 ? find_ranks(outer.tree) : std::vector<FoundRank>();
        std::erase_if(inner, [&job_id](const FoundRank& rank) { return rank.rankrun_job() == job_id; });
        for (FoundRank& found : inner) {
            RankProcesses& rank = all.emplace_back(RankProcesses{.view = outer.view,
                                                                 .tree = std::move(found.tree),
                                                                 .owner = outer.owner,
                                                                 .size = found.size,
                                                                 .local_size = found.local_size});
            // If each rank runs a whole job of its own, those are told apart like spawned jobs.
            const bool is_one_of_several = outer.size > 1 && found.size == found.local_size;
            rank.view.id = {is_one_of_several ? outer.owner.rank + 1 : outer.owner.job, found.rank};
            rank.view.pid = rank.tree[0].pid;
            rank.view.gpus.clear();
        }
        if (inner.empty()) all.push_back(std::move(outer));
    }
    return all;
}

}  // namespace rankrun::launcher
