#include "serve/pmix/info.hpp"

#include "serve/pmix/server.hpp"

namespace rankrun::launcher {
namespace {

std::string rank_list(const Seat& seat) {
    std::string list;
    for (int index = 0; index < seat.ranks; ++index) {
        list.append(index == 0 ? "" : ",").append(std::to_string(seat.first_rank + index));
    }
    return list;
}

PmixInfo describe_rank(const Seat& seat, int index, int node) {
    PmixInfo rank;
    rank.add_rank(PMIX_RANK, seat.first_rank + index);  // must come first
    rank.add_rank(PMIX_GLOBAL_RANK, seat.first_rank + index);
    rank.add_rank(PMIX_APP_RANK, seat.first_rank + index);
    rank.add_u32(PMIX_APPNUM, 0);
    rank.add_u16(PMIX_LOCAL_RANK, index);
    rank.add_u16(PMIX_NODE_RANK, seat.first_local + index);
    rank.add_u32(PMIX_NODEID, node);
    rank.add_text(PMIX_HOSTNAME, pmix_node_name(seat));
    return rank;
}

}  // namespace

pmix_value_t& PmixInfo::add(const char* key, pmix_data_type_t type) {
    pmix_info_t& entry = entries_.emplace_back();
    std::string_view(key).copy(entry.key, PMIX_MAX_KEYLEN);
    entry.value.type = type;
    return entry.value;
}

void PmixInfo::add_text(const char* key, std::string text) {
    add(key, PMIX_STRING).data.string = texts_.emplace_back(std::move(text)).data();
}

void PmixInfo::add_flag(const char* key, bool value) {
    add(key, PMIX_BOOL).data.flag = value;
}

void PmixInfo::add_u16(const char* key, int value) {
    add(key, PMIX_UINT16).data.uint16 = static_cast<std::uint16_t>(value);
}

void PmixInfo::add_u32(const char* key, int value) {
    add(key, PMIX_UINT32).data.uint32 = static_cast<std::uint32_t>(value);
}

void PmixInfo::add_rank(const char* key, int rank) {
    add(key, PMIX_PROC_RANK).data.rank = static_cast<pmix_rank_t>(rank);
}

void PmixInfo::add_list(const char* key, PmixInfo list) {
    PmixInfo& kept = lists_.emplace_back(std::move(list));
    add(key, PMIX_DATA_ARRAY).data.darray =
        &arrays_.emplace_back(pmix_data_array_t{PMIX_INFO, kept.size(), kept.data()});
}

void PmixInfo::add_topology(const char* key, pmix_topology_t* topology) {
    add(key, PMIX_TOPO).data.topo = topology;
}

PmixInfo describe_job(const Launch& launch, const Seat& seat, const std::string& folder) {
    std::vector<const Seat*> nodes;
    std::string node_map;
    std::string rank_map;
    for (const Seat& other : launch.layout.seats) {
        if (other.ranks == 0) continue;
        node_map.append(nodes.empty() ? "" : ",").append(pmix_node_name(other));
        rank_map.append(nodes.empty() ? "" : ";").append(rank_list(other));
        nodes.push_back(&other);
    }

    PmixInfo job;
    job.add_text(PMIX_JOBID, launch.job_id);
    for (const char* const key : {PMIX_UNIV_SIZE, PMIX_JOB_SIZE, PMIX_MAX_PROCS, PMIX_APP_SIZE}) {
        job.add_u32(key, launch.layout.ranks);
    }
    job.add_u32(PMIX_JOB_NUM_APPS, 1);
    job.add_u32(PMIX_NUM_NODES, static_cast<int>(nodes.size()));
    job.add_text(PMIX_NODE_MAP, node_map);
    job.add_text(PMIX_PROC_MAP, rank_map);
    job.add_u32(PMIX_LOCAL_SIZE, seat.ranks);
    job.add_u32(PMIX_NODE_SIZE, seat.ranks);
    job.add_text(PMIX_LOCAL_PEERS, rank_list(seat));
    job.add_rank(PMIX_LOCALLDR, seat.first_rank);
    job.add_text(PMIX_TMPDIR, folder);
    job.add_text(PMIX_NSDIR, folder);
    job.add_flag(PMIX_TDIR_RMCLEAN, true);
    for (std::size_t node = 0; node < nodes.size(); ++node) {
        for (int index = 0; index < nodes[node]->ranks; ++index) {
            job.add_list(PMIX_PROC_DATA, describe_rank(*nodes[node], index, static_cast<int>(node)));
        }
    }
    return job;
}

}  // namespace rankrun::launcher
