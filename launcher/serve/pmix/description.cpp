#include "serve/pmix/description.hpp"

#include <hwloc.h>
#include <pmix_server.h>

#include "os/text.hpp"
#include "serve/pmix/upcalls.hpp"

namespace rankrun::launcher {
namespace {

// Each rank's description takes 5 kB until the library has copied it. In a job with more ranks than this, the
// ranks of other nodes appear only in the node map and the process map.
constexpr int kMaxRanksDescribed = 4096;

std::string rank_list(const NodeAssignment& node) {
    std::string list;
    for (int index = 0; index < node.ranks; ++index) {
        list.append(index == 0 ? "" : ",").append(std::to_string(node.rank_at(index)));
    }
    return list;
}

PmixInfo describe_rank(const std::vector<App>& apps, const NodeAssignment& node, int index, int node_id) {
    const int number = node.rank_at(index);
    const std::size_t app = app_of(apps, number);
    PmixInfo rank;
    rank.add_rank(PMIX_RANK, number);  // must come first
    rank.add_rank(PMIX_GLOBAL_RANK, number);
    rank.add_rank(PMIX_APP_RANK, number - first_rank_of(apps, app));
    rank.add_u32(PMIX_APPNUM, static_cast<int>(app));
    rank.add_u16(PMIX_LOCAL_RANK, index);
    rank.add_u16(PMIX_NODE_RANK, node.first_local + index);
    rank.add_u32(PMIX_NODEID, node_id);
    rank.add_text(PMIX_HOSTNAME, pmix_node_name(node));
    return rank;
}

// Adds a rank's CPU binding, without which Open MPI treats the rank as unbound. `in_package` counts the ranks
// that have been described so far, by the first package that each is bound to.
void add_locality(PmixInfo& rank, const placement::RankPlan& plan, hwloc_topology_t topology,
                  std::map<hwloc_obj_t, int>& in_package) {
    if (!plan.bind_cpus) return;
    const std::unique_ptr<hwloc_bitmap_s, void (*)(hwloc_bitmap_t)> bitmap(hwloc_bitmap_alloc(),
                                                                           hwloc_bitmap_free);
    hwloc_bitmap_from_ulongs(bitmap.get(), static_cast<unsigned>(plan.cpus.mask().size()),
                             plan.cpus.mask().data());
    std::string source = "hwloc";
    const pmix_cpuset_t cpus{source.data(), bitmap.get()};
    char* text = nullptr;
    if (PMIx_server_generate_locality_string(&cpus, &text) == PMIX_SUCCESS && text != nullptr)
        rank.add_text(PMIX_LOCALITY_STRING, text);
    std::free(text);
    rank.add_text(PMIX_CPUSET, source + ':' + plan.cpus.text());
    rank.add_u16(PMIX_PACKAGE_RANK, in_package[hwloc_get_next_obj_covering_cpuset_by_type(
                                        topology, bitmap.get(), HWLOC_OBJ_PACKAGE, nullptr)]++);
}

void add_apps(PmixInfo& info, const std::vector<App>& apps, int ranks) {
    const std::size_t count = app_of(apps, ranks - 1) + 1;
    info.add_u32(PMIX_JOB_NUM_APPS, static_cast<int>(count));
    if (count == 1) info.add_u32(PMIX_APP_SIZE, ranks);
    for (std::size_t app = 0; app < count; ++app) {
        const int first = first_rank_of(apps, app);
        PmixInfo one;
        one.add_u32(PMIX_APPNUM, static_cast<int>(app));  // must come first
        one.add_u32(PMIX_APP_SIZE, app + 1 < count ? apps[app].size : ranks - first);
        one.add_rank(PMIX_APPLDR, first);
        one.add_text(PMIX_APP_ARGV, os::join(apps[app].command, " "));
        info.add_list(PMIX_APP_INFO_ARRAY, std::move(one));
    }
}

}  // namespace

PmixInfo describe_job(const PmixJob& job, const std::string& folder, void* topology) {
    const Launch& launch = job.launch;
    const NodeAssignment& node = job.node;
    std::vector<const NodeAssignment*> nodes;
    std::string node_map;
    std::string rank_map;
    for (const NodeAssignment& other : launch.layout.nodes) {
        if (other.ranks == 0) continue;
        node_map.append(nodes.empty() ? "" : ",").append(pmix_node_name(other));
        rank_map.append(nodes.empty() ? "" : ";").append(rank_list(other));
        nodes.push_back(&other);
    }

    PmixInfo info;
    info.add_text(PMIX_JOBID, launch.job_id);
    for (const char* const key : {PMIX_JOB_SIZE, PMIX_MAX_PROCS}) info.add_u32(key, launch.layout.ranks);
    info.add_u32(PMIX_UNIV_SIZE, launch.layout.universe());
    add_apps(info, job.apps, launch.layout.ranks);
    info.add_u32(PMIX_NUM_NODES, static_cast<int>(nodes.size()));
    info.add_text(PMIX_NODE_MAP, node_map);
    info.add_text(PMIX_PROC_MAP, rank_map);
    if (launch.job > 0) {
        info.add_flag(PMIX_SPAWNED, true);
        info.add_proc(PMIX_PARENT_ID,
                      make_proc(pmix_namespace_of(launch, launch.parent.job), launch.parent.rank));
    }
    if (node.ranks > 0) {
        info.add_u32(PMIX_LOCAL_SIZE, node.ranks);
        info.add_u32(PMIX_NODE_SIZE, node.ranks);
        info.add_text(PMIX_LOCAL_PEERS, rank_list(node));
        info.add_rank(PMIX_LOCALLDR, node.first_rank);
        info.add_text(PMIX_TMPDIR, folder);
        info.add_text(PMIX_NSDIR, folder);
        info.add_flag(PMIX_TDIR_RMCLEAN, true);
    }
    std::map<hwloc_obj_t, int> in_package;
    for (std::size_t id = 0; id < nodes.size(); ++id) {
        if (launch.layout.ranks > kMaxRanksDescribed && nodes[id]->launcher != node.launcher) continue;
        for (int index = 0; index < nodes[id]->ranks; ++index) {
            PmixInfo rank = describe_rank(job.apps, *nodes[id], index, static_cast<int>(id));
            if (nodes[id]->launcher == node.launcher) {
                add_locality(rank, job.plan.ranks.at(static_cast<std::size_t>(index)),
                             static_cast<hwloc_topology_t>(topology), in_package);
            }
            info.add_list(PMIX_PROC_DATA, std::move(rank));
        }
    }
    return info;
}

}  // namespace rankrun::launcher
