// The library calls back on its own thread. Each upcall copies its arguments and posts the rest to the loop.
#include "serve/pmix/server.hpp"

#include <fmt/core.h>
#include <pmix.h>
#include <pmix_server.h>
#include <unistd.h>
#include <algorithm>
#include <span>

#include "os/sockets.hpp"
#include "rankrun/error.hpp"
#include "ranks/job_folders.hpp"
#include "ranks/variables.hpp"
#include "serve/pmix/info.hpp"

namespace rankrun::launcher {
namespace {

void check(pmix_status_t status, const char* doing) {
    if (status == PMIX_SUCCESS || status == PMIX_OPERATION_SUCCEEDED) return;
    throw Error(fmt::format("the PMIx library cannot {}: {}", doing, PMIx_Error_string(status)));
}

pmix_proc_t proc_of(const std::string& pmix_namespace, int rank) {
    pmix_proc_t proc{};
    pmix_namespace.copy(proc.nspace, PMIX_MAX_NSLEN);
    proc.rank = static_cast<pmix_rank_t>(rank);
    return proc;
}

// The library reveals its port only in the variables that it would give a client.
std::uint16_t listening_port(const pmix_proc_t& client) {
    char** variables = nullptr;
    check(PMIx_server_setup_fork(&client, &variables), "describe itself");
    std::string uri;
    for (char** entry = variables; *entry != nullptr; ++entry) {
        if (std::string_view(*entry).starts_with("PMIX_SERVER_URI4=")) uri = *entry;
        std::free(*entry);
    }
    std::free(static_cast<void*>(variables));
    return os::Endpoint::parse(uri.substr(uri.rfind('/') + 1)).port;
}

}  // namespace

struct PmixServer::Upcalls {
    static inline PmixServer* server = nullptr;  // the library's callbacks carry no context

    static Completion completion(pmix_modex_cbfunc_t callback, void* context) {
        return [callback, context](int status, const std::string& data) {
            auto* const kept = new std::string(data);  // until the library's thread has read it
            callback(
                status, kept->empty() ? nullptr : kept->data(), kept->size(), context,
                [](void* text) { delete static_cast<std::string*>(text); }, kept);
        };
    }

    static pmix_status_t abort(const pmix_proc_t* proc, void* /*object*/, int status, const char* message,
                               pmix_proc_t* /*targets*/, std::size_t /*count*/, pmix_op_cbfunc_t callback,
                               void* context) {
        std::string text = message != nullptr && std::string_view(message) != "N/A" ? message : "";
        text.resize(std::min({text.size(), text.find('\n'), std::size_t{200}}));
        server->loop_.post([who = *proc, status, text, callback, context] {
            if (who.nspace == server->namespace_)
                server->hooks_.abort(static_cast<int>(who.rank), status, text);
            if (callback != nullptr) callback(PMIX_SUCCESS, context);
        });
        return PMIX_SUCCESS;
    }

    static pmix_status_t finalized(const pmix_proc_t* proc, void* /*object*/, pmix_op_cbfunc_t /*callback*/,
                                   void* /*context*/) {
        server->loop_.post([who = *proc] {
            if (who.nspace == server->namespace_) server->on_finalized_(static_cast<int>(who.rank));
        });
        return PMIX_OPERATION_SUCCEEDED;
    }

    // Open MPI 5 prints its errors this way.
    static void log(const pmix_proc_t* proc, const pmix_info_t* entries, std::size_t count,
                    const pmix_info_t* /*directives*/, std::size_t /*directive_count*/,
                    pmix_op_cbfunc_t callback, void* context) {
        std::vector<std::pair<int, std::string>> texts;
        for (const pmix_info_t& entry : std::span(entries, count)) {
            if (entry.value.type != PMIX_STRING || entry.value.data.string == nullptr) continue;
            const std::string_view key = entry.key;
            if (key == PMIX_LOG_STDOUT) texts.emplace_back(STDOUT_FILENO, entry.value.data.string);
            if (key == PMIX_LOG_STDERR) texts.emplace_back(STDERR_FILENO, entry.value.data.string);
        }
        server->loop_.post([who = proc != nullptr ? *proc : pmix_proc_t{}, texts, callback, context] {
            bool printed = !texts.empty() && who.nspace == server->namespace_;
            for (const auto& [stream, text] : texts)
                printed = printed && server->hooks_.print(static_cast<int>(who.rank), stream, text);
            if (callback != nullptr) callback(printed ? PMIX_SUCCESS : PMIX_ERR_NOT_AVAILABLE, context);
        });
    }

    static pmix_status_t fence(const pmix_proc_t* procs, std::size_t count, const pmix_info_t* /*info*/,
                               std::size_t /*info_count*/, char* data, std::size_t size,
                               pmix_modex_cbfunc_t callback, void* context) {
        server->loop_.post([members = std::vector(procs, procs + count),
                            share = std::string(data, data + size),
                            done = completion(callback, context)] { begin_fence(members, share, done); });
        std::free(data);  // the library leaves that to its host
        return PMIX_SUCCESS;
    }

    static void begin_fence(const std::vector<pmix_proc_t>& members, const std::string& share,
                            const Completion& done) {
        std::vector<int> ranks;
        bool whole_job = false;
        for (const pmix_proc_t& member : members) {
            if (member.nspace != server->namespace_) return done(PMIX_ERR_BAD_PARAM, "");
            whole_job |= member.rank == PMIX_RANK_WILDCARD;
            ranks.push_back(static_cast<int>(member.rank));
        }
        std::sort(ranks.begin(), ranks.end());
        if (whole_job) ranks.clear();
        server->fences_[ranks].push_back(done);
        server->hooks_.to_hub(Fence{Protocol::pmix, ranks, {share}});
    }

    static pmix_status_t direct_modex(const pmix_proc_t* proc, const pmix_info_t* /*info*/,
                                      std::size_t /*count*/, pmix_modex_cbfunc_t callback, void* context) {
        server->loop_.post([who = *proc, done = completion(callback, context)] {
            if (who.nspace != server->namespace_ ||
                who.rank >= static_cast<pmix_rank_t>(server->job_ranks_)) {
                return done(PMIX_ERR_NOT_FOUND, "");
            }
            server->requests_[++server->next_request_] = done;
            server->hooks_.to_hub(
                ModexRequest{server->launcher_, static_cast<int>(who.rank), server->next_request_});
        });
        return PMIX_SUCCESS;
    }

    static void modex_ready(pmix_status_t status, char* data, std::size_t size, void* context) {
        const std::unique_ptr<ModexReply> reply(static_cast<ModexReply*>(context));
        reply->status = status;
        reply->data.assign(data, data + size);
        server->loop_.post([message = *reply] { server->hooks_.to_hub(message); });
    }
};

std::string pmix_node_name(const Seat& seat) {
    // PMIx compares names without their domains, so the number goes where it counts.
    return seat.launcher == 0 ? seat.host
                              : fmt::format("{}-{}", seat.host.substr(0, seat.host.find('.')), seat.launcher);
}

void prepare_environment_for_pmix_server() {
    const os::Environment environment = os::Environment::current();
    for (const auto& [name, value] : environment.entries()) {
        if (name.starts_with("PMIX_") && is_launcher_identity(name)) ::unsetenv(name.c_str());
    }
    for (const auto& [name, value] : kPmixSettings) ::setenv(name, value, 1);
}

PmixServer::PmixServer(EventLoop& loop, const Seat& seat, const std::string& folder, void* topology,
                       ServerHooks hooks)
    : loop_(loop), hooks_(std::move(hooks)), folder_(folder), launcher_(seat.launcher) {
    Upcalls::server = this;
    // Newer libraries copy a longer table than these headers declare, so zeros must follow it.
    static struct {
        pmix_server_module_t known;
        std::array<void*, 32> later;
    } upcalls{};
    upcalls.known.abort = &Upcalls::abort;
    upcalls.known.client_finalized = &Upcalls::finalized;
    upcalls.known.log = &Upcalls::log;
    upcalls.known.fence_nb = &Upcalls::fence;
    upcalls.known.direct_modex = &Upcalls::direct_modex;
    // Without this, the library would spend 20 ms on a discovery of its own.
    static std::string source = "hwloc";
    static pmix_topology_t known_topology{source.data(), topology};

    PmixInfo settings;
    settings.add_text(PMIX_SERVER_NSPACE, kPmixServerNamespace);
    settings.add_rank(PMIX_SERVER_RANK, seat.launcher);
    settings.add_text(PMIX_HOSTNAME, pmix_node_name(seat));
    settings.add_text(PMIX_SERVER_TMPDIR, folder);
    settings.add_text(PMIX_SYSTEM_TMPDIR, folder);
    settings.add_topology(PMIX_TOPOLOGY2, &known_topology);
    settings.add_flag(PMIX_SERVER_SHARE_TOPOLOGY, true);
    settings.add_flag(PMIX_IOF_LOCAL_OUTPUT, false);  // PMIx 6.1 would write to streams that it never set up
    check(PMIx_server_init(&upcalls.known, settings.data(), settings.size()), "start a server");
}

void PmixServer::serve(const Launch& launch, const Seat& seat, std::function<void(int)> on_finalized) {
    on_finalized_ = std::move(on_finalized);
    namespace_ = launch.rendezvous.pmix_namespace;
    job_ranks_ = launch.layout.ranks;
    attempt_folder_ = fmt::format("{}/pmix-{}", folder_, launch.attempt);
    make_folders(attempt_folder_, 0700);

    PmixInfo job = describe_job(launch, seat, attempt_folder_);
    pmix_proc_t client = proc_of(namespace_, seat.first_rank);
    check(PMIx_server_register_nspace(client.nspace, seat.ranks, job.data(), job.size(), nullptr, nullptr),
          "register the job");
    for (int index = 0; index < seat.ranks; ++index) {
        client = proc_of(namespace_, seat.first_rank + index);
        check(PMIx_server_register_client(&client, ::geteuid(), ::getegid(), nullptr, nullptr, nullptr),
              "register a rank");
    }
    if (port_ == 0) port_ = listening_port(client);
}

void PmixServer::release() {
    for (const auto& [ranks, waiting] : std::exchange(fences_, {})) {
        for (const Completion& done : waiting) done(PMIX_ERR_UNREACH, "");
    }
    for (const auto& [id, done] : std::exchange(requests_, {})) done(PMIX_ERR_UNREACH, "");
    // Behind the upcalls that are on their way: the library still needs the namespace to take their answers.
    loop_.post([old = proc_of(std::exchange(namespace_, {}), 0), folder = attempt_folder_] {
        PMIx_server_deregister_nspace(
            old.nspace, [](pmix_status_t, void*) {}, nullptr);
        remove_folder(folder);
    });
}

void PmixServer::complete(const Fence& fence) {
    const auto waiting = fences_.find(fence.ranks);
    if (waiting == fences_.end()) return;
    std::string data;
    for (const std::string& share : fence.data) data += share;
    waiting->second.front()(PMIX_SUCCESS, data);
    waiting->second.pop_front();
    if (waiting->second.empty()) fences_.erase(waiting);
}

void PmixServer::answer(const ModexRequest& request) {
    const pmix_proc_t owner = proc_of(namespace_, request.rank);
    auto* const reply = new ModexReply{.asker = request.asker, .id = request.id};
    const pmix_status_t status = PMIx_server_dmodex_request(&owner, &Upcalls::modex_ready, reply);
    if (status != PMIX_SUCCESS) Upcalls::modex_ready(status, nullptr, 0, reply);
}

void PmixServer::complete(const ModexReply& reply) {
    if (const auto request = requests_.extract(reply.id)) request.mapped()(reply.status, reply.data);
}

}  // namespace rankrun::launcher
