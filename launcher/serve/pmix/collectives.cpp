// The upcalls that wait for the ranks of other launchers: fence, connect, disconnect, and the construction
// and destruction of a group. Each is sent to the hub as a Fence, and the tag tells the kinds apart.
#include <fmt/core.h>
#include <pmix.h>
#include <algorithm>

#include "serve/pmix/upcalls.hpp"

namespace rankrun::launcher::upcalls {
namespace {

void join(PmixServer& server, const std::vector<pmix_proc_t>& procs, Fence share, HubCalls::OnFence then) {
    for (const pmix_proc_t& proc : procs) {
        const auto id = id_of(server, proc);
        if (!id) return then(nullptr);
        share.members.push_back(*id);
    }
    std::sort(share.members.begin(), share.members.end());
    server.hooks().hub.join(std::move(share), std::move(then));
}

pmix_status_t on_fence(const pmix_proc_t* procs, std::size_t count, const pmix_info_t* /*info*/,
                       std::size_t /*info_count*/, char* data, std::size_t size, pmix_modex_cbfunc_t callback,
                       void* context) {
    Fence share;
    if (size > 0) share.data.emplace_back(data, size);
    std::free(data);  // the library expects its host to free this
    return post([members = std::vector(procs, procs + count), share = std::move(share), callback,
                 context](PmixServer& server) mutable {
        join(server, members, std::move(share), [callback, context](const Fence* whole) {
            if (whole == nullptr) return answer_with("", PMIX_ERR_UNREACH, callback, context);
            std::size_t total = 0;
            for (const std::string& piece : whole->data) total += piece.size();
            std::string all;
            all.reserve(total);
            for (const std::string& piece : whole->data) all += piece;
            answer_with(std::move(all), PMIX_SUCCESS, callback, context);
        });
    });
}

// Connect and disconnect exchange no data. Every server already knows every job, and ranks fetch each other's
// data when they need it.
template <bool Connects>
pmix_status_t on_connect(const pmix_proc_t* procs, std::size_t count, const pmix_info_t* /*info*/,
                         std::size_t /*info_count*/, pmix_op_cbfunc_t callback, void* context) {
    return post([members = std::vector(procs, procs + count), callback, context](PmixServer& server) {
        join(server, members, {.tag = Connects ? "connect" : "disconnect"},
             [callback, context](const Fence* whole) {
                 callback(whole != nullptr ? PMIX_SUCCESS : PMIX_ERR_UNREACH, context);
             });
    });
}

// Returns this launcher's data for a group, as alternating keys and values. Up to PMIx 5, the library
// provides one blob and expects the blobs of all launchers concatenated. PMIx 6 provides lists, and expects
// all of the lists back.
std::vector<std::string> group_share(InfoView directives) {
    std::vector<std::string> share;
    for (const pmix_info_t& entry : directives) {
        const std::string key = entry.key;
        if (key == PMIX_GROUP_ENDPT_DATA && entry.value.type == PMIX_BYTE_OBJECT) {
            const pmix_byte_object_t& blob = entry.value.data.bo;
            share.insert(share.end(), {key, std::string(blob.bytes, blob.bytes + blob.size)});
        } else if (key.starts_with(PMIX_GROUP_INFO)) {
            if (const auto packed = pack_value(entry.value)) share.insert(share.end(), {key, *packed});
        }
    }
    return share;
}

PmixInfo group_result(const Fence& whole, std::vector<pmix_proc_t> members) {
    PmixInfo result;
    // Open MPI tells communicators apart by this id. The ids that it picks itself count up from 0, so these
    // count down from the top.
    result.add_size(PMIX_GROUP_CONTEXT_ID, UINT32_MAX - whole.serial);
    result.add_procs(PMIX_GROUP_MEMBERSHIP, std::move(members));
    std::string blobs;
    for (std::size_t i = 0; i + 1 < whole.data.size(); i += 2) {
        if (whole.data[i] == PMIX_GROUP_ENDPT_DATA) {
            blobs += whole.data[i + 1];
        } else {
            result.add_packed(whole.data[i].c_str(), whole.data[i + 1]);
        }
    }
    if (!blobs.empty()) result.add_bytes(PMIX_GROUP_ENDPT_DATA, blobs);
    return result;
}

// Returns why the group cannot be constructed, or "" if it can. The format of the reply changed in each major
// version of PMIx, so the server and its clients must have the same one.
std::string why_no_group(const PmixServer& server, const std::vector<pmix_proc_t>& members) {
    const std::string library = PMIx_Get_version();
    const int own =
        std::atoi(library.c_str() + std::min(library.find_first_of("0123456789"), library.size()));
    for (const pmix_proc_t& member : members) {
        const PmixJob* const job = server.job_named(member.nspace);
        if (job == nullptr || job->client_version == 0 || job->client_version == own) continue;
        return fmt::format(
            "PMIx_Group_construct, which MPI sessions and communicators from groups use, needs libpmix {} as "
            "the "
            "ranks have, but rankrun has {}; put theirs first on rankrun's LD_LIBRARY_PATH",
            job->client_version, library.substr(0, library.find(" (")));
    }
    return "";
}

pmix_status_t on_group(pmix_group_operation_t operation, char* name, const pmix_proc_t* procs,
                       std::size_t count, const pmix_info_t* info, std::size_t info_count,
                       pmix_info_cbfunc_t callback, void* context) {
    const InfoView directives(info, info_count);
    const bool makes = operation == PMIX_GROUP_CONSTRUCT;
    // PMIx 5 would complete a local-only destruction twice if it were answered asynchronously.
    if (!makes && directives.number(PMIX_GROUP_LOCAL_ONLY) == 1) return PMIX_OPERATION_SUCCEEDED;
    const Fence share{.data = group_share(directives),
                      .tag = fmt::format("{} {}", makes ? "group" : "ungroup", name)};
    return post(
        [members = std::vector(procs, procs + count), share, makes, callback, context](PmixServer& server) {
            if (const std::string why = why_no_group(server, members); !why.empty()) {
                server.hooks().hub.send(Notice{why, true});
                return answer_with({}, PMIX_ERR_NOT_SUPPORTED, callback, context);
            }
            join(server, members, share, [members, makes, callback, context](const Fence* whole) {
                answer_with(whole != nullptr && makes ? group_result(*whole, members) : PmixInfo(),
                            whole != nullptr ? PMIX_SUCCESS : PMIX_ERR_UNREACH, callback, context);
            });
        });
}

}  // namespace

void add_collectives(pmix_server_module_t& table) {
    table.fence_nb = &on_fence;
    table.connect = &on_connect<true>;
    table.disconnect = &on_connect<false>;
    table.group = &on_group;
}

}  // namespace rankrun::launcher::upcalls
