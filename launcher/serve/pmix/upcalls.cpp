// The table of upcalls, and the upcalls that concern a single rank: abort, finalize, log and direct modex.
#include "serve/pmix/upcalls.hpp"

#include <unistd.h>

namespace rankrun::launcher {
namespace upcalls {
namespace {

PmixServer* the_server = nullptr;

pmix_status_t on_abort(const pmix_proc_t* proc, void* /*object*/, int status, const char* message,
                       pmix_proc_t* /*targets*/, std::size_t /*count*/, pmix_op_cbfunc_t callback,
                       void* context) {
    const std::string text = message != nullptr && std::string_view(message) != "N/A" ? message : "";
    return post([who = *proc, status, text, callback, context](PmixServer& server) {
        if (const auto id = id_of(server, who)) server.hooks().abort(*id, status, text);
        if (callback != nullptr) callback(PMIX_SUCCESS, context);
    });
}

pmix_status_t on_finalized(const pmix_proc_t* proc, void* /*object*/, pmix_op_cbfunc_t /*callback*/,
                           void* /*context*/) {
    post([who = *proc](PmixServer& server) {
        if (const auto id = id_of(server, who)) server.jobs().at(id->job).on_finalized(id->rank);
    });
    return PMIX_OPERATION_SUCCEEDED;
}

// Open MPI 5 prints its error messages through this upcall.
void on_log(const pmix_proc_t* proc, const pmix_info_t* entries, std::size_t count,
            const pmix_info_t* /*directives*/, std::size_t /*directive_count*/, pmix_op_cbfunc_t callback,
            void* context) {
    std::vector<std::pair<int, std::string>> texts;
    for (const pmix_info_t& entry : InfoView(entries, count)) {
        if (entry.value.type != PMIX_STRING || entry.value.data.string == nullptr) continue;
        const std::string_view key = entry.key;
        if (key == PMIX_LOG_STDOUT) texts.emplace_back(STDOUT_FILENO, entry.value.data.string);
        if (key == PMIX_LOG_STDERR) texts.emplace_back(STDERR_FILENO, entry.value.data.string);
    }
    post([who = proc != nullptr ? *proc : pmix_proc_t{}, texts, callback, context](PmixServer& server) {
        const auto id = id_of(server, who);
        bool printed = !texts.empty() && id;
        for (const auto& [stream, text] : texts) printed = printed && server.hooks().print(*id, stream, text);
        if (callback != nullptr) callback(printed ? PMIX_SUCCESS : PMIX_ERR_NOT_AVAILABLE, context);
    });
}

pmix_status_t on_direct_modex(const pmix_proc_t* proc, const pmix_info_t* /*info*/, std::size_t /*count*/,
                              pmix_modex_cbfunc_t callback, void* context) {
    return post([who = *proc, callback, context](PmixServer& server) {
        const auto id = id_of(server, who);
        if (!id || id->rank == kEveryRank) return answer_with("", PMIX_ERR_NOT_FOUND, callback, context);
        const int launcher = server.jobs().at(id->job).node.launcher;
        server.hooks().hub.fetch(launcher, *id, [callback, context](const ModexReply& reply) {
            answer_with(reply.data.value_or(""), reply.data ? PMIX_SUCCESS : PMIX_ERR_NOT_FOUND, callback,
                        context);
        });
    });
}

void on_modex_ready(pmix_status_t status, char* data, std::size_t size, void* context) {
    const std::unique_ptr<ModexReply> reply(static_cast<ModexReply*>(context));
    if (status == PMIX_SUCCESS) reply->data.emplace(data, data + size);
    post([message = *reply](PmixServer& server) { server.hooks().hub.send(message); });
}

}  // namespace

pmix_status_t post(std::function<void(PmixServer&)> task) {
    the_server->loop().post([task = std::move(task)] { task(*the_server); });
    return PMIX_SUCCESS;
}

std::optional<ProcId> id_of(const PmixServer& server, const pmix_proc_t& proc) {
    const PmixJob* const job = server.job_named(proc.nspace);
    if (job == nullptr) return std::nullopt;
    if (proc.rank == PMIX_RANK_WILDCARD) return job->id(kEveryRank);
    if (proc.rank >= static_cast<pmix_rank_t>(job->launch.layout.ranks)) return std::nullopt;
    return job->id(static_cast<int>(proc.rank));
}

void answer_with(PmixInfo info, pmix_status_t status, pmix_info_cbfunc_t callback, void* context) {
    auto* const kept = new PmixInfo(std::move(info));
    callback(
        status, kept->data(), kept->size(), context, [](void* list) { delete static_cast<PmixInfo*>(list); },
        kept);
}

void answer_with(std::string data, pmix_status_t status, pmix_modex_cbfunc_t callback, void* context) {
    auto* const kept = new std::string(std::move(data));
    callback(
        status, kept->empty() ? nullptr : kept->data(), kept->size(), context,
        [](void* text) { delete static_cast<std::string*>(text); }, kept);
}

}  // namespace upcalls

pmix_server_module_t& upcalls_into(PmixServer& server) {
    // Newer libraries copy a longer table than these headers declare, so zeros must follow it.
    static struct {
        pmix_server_module_t known;
        std::array<void*, 32> later;
    } table{};
    upcalls::the_server = &server;
    table.known.abort = &upcalls::on_abort;
    table.known.client_finalized = &upcalls::on_finalized;
    table.known.log = &upcalls::on_log;
    table.known.direct_modex = &upcalls::on_direct_modex;
    upcalls::add_collectives(table.known);
    upcalls::add_names(table.known);
    upcalls::add_spawn(table.known);
    upcalls::add_queries(table.known);
    return table.known;
}

void answer_modex(const pmix_proc_t& owner, const ModexRequest& request) {
    auto* const reply = new ModexReply{.asker = request.asker, .id = request.id};
    const pmix_status_t status = PMIx_server_dmodex_request(&owner, &upcalls::on_modex_ready, reply);
    if (status != PMIX_SUCCESS) upcalls::on_modex_ready(status, nullptr, 0, reply);
}

pmix_proc_t make_proc(const std::string& pmix_namespace, int rank) {
    pmix_proc_t proc{};
    pmix_namespace.copy(proc.nspace, PMIX_MAX_NSLEN);
    proc.rank = rank == kEveryRank ? PMIX_RANK_WILDCARD : static_cast<pmix_rank_t>(rank);
    return proc;
}

}  // namespace rankrun::launcher
