#include "serve/pmix/server.hpp"

#include <fmt/core.h>
#include <malloc.h>
#include <pmix.h>
#include <unistd.h>

#include "os/files.hpp"
#include "os/sockets.hpp"
#include "rankrun/error.hpp"
#include "ranks/environment.hpp"
#include "ranks/process_tree.hpp"
#include "serve/pmix/description.hpp"
#include "serve/pmix/lazy_library.hpp"
#include "serve/pmix/upcalls.hpp"

namespace rankrun::launcher {
namespace {

void check(pmix_status_t status, const char* doing) {
    if (status == PMIX_SUCCESS || status == PMIX_OPERATION_SUCCEEDED) return;
    throw Error(fmt::format("the PMIx library cannot {}: {}", doing, PMIx_Error_string(status)));
}

// The library reveals its port only in the environment variables that it would give a client.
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

std::string mapped_pmix_library(pid_t pid) {
    return mapped_file_of(pid, {"libpmix.so.2*"});
}

// An older server cannot construct groups for a newer client, so prefer the client's own library as the
// server.
void prefer_library_of(pid_t rank, int version) {
    std::string file = mapped_pmix_library(rank);
    for (const Process& process : file.empty() ? descendants_of(rank) : std::vector<Process>()) {
        if (file.empty()) file = mapped_pmix_library(process.pid);
    }
    prefer_pmix_library(file, version);
}

// Sharing the topology saves each client from discovering it. But the shared topology has no devices, which
// Open MPI needs to find the nearest NIC. So it is shared only on hosts without a fabric NIC.
bool may_share_topology() {
    return os::list_folder("/sys/class/infiniband").empty() && os::list_folder("/sys/class/cxi").empty();
}

}  // namespace

std::string pmix_namespace_of(const Launch& launch, int job) {
    // Open MPI 5 reads what follows the '@' as the job's number within its job family.
    return launch.endpoints.pmix_namespace + (job == 0 ? "" : fmt::format("@{}", job));
}

std::string pmix_node_name(const NodeAssignment& node) {
    // PMIx ignores the domain when it compares host names, so the launcher's number goes into the first
    // label.
    return node.launcher == 0 ? node.host
                              : fmt::format("{}-{}", node.host.substr(0, node.host.find('.')), node.launcher);
}

void prepare_environment_for_pmix_server() {
    const os::Environment environment = os::Environment::current();
    for (const auto& [name, value] : environment.entries()) {
        if (name.starts_with("PMIX_") && is_launcher_identity(name)) ::unsetenv(name.c_str());
    }
    ::setenv("PMIX_MCA_psec", kPmixSecurity, 1);
}

void PmixServer::add(PmixJob job) {
    const int number = job.launch.job;
    const PmixJob& added = jobs_.emplace(number, std::move(job)).first->second;
    if (registered_) register_job(added);
}

void PmixServer::remove(int job) {
    const auto entry = jobs_.extract(job);
    if (!entry) return;
    std::erase_if(waiting_, [&](const auto& order) {
        const auto* const request = std::get_if<ModexRequest>(&order);
        const bool futile = request != nullptr && request->owner.job == job;
        if (futile && job > 0) hooks_.hub.send(ModexReply{request->asker, request->id});
        return futile || jobs_.empty();
    });
    if (!std::exchange(registered_, registered_ && !jobs_.empty())) return;
    // Deregister after the upcalls that are already queued, because the library still needs the namespace to
    // accept their answers.
    const Launch& launch = entry.mapped().launch;
    disconnects_.then([old = make_proc(pmix_namespace_of(launch, job), 0), folder = folder_of(launch)] {
        PMIx_server_deregister_nspace(
            old.nspace, [](pmix_status_t, void*) {}, nullptr);
        remove_folder(folder);
    });
}

std::uint16_t PmixServer::open(ProcId client, int version, void* topology) {
    PmixJob& job = jobs_.at(client.job);
    job.client_version = std::max(job.client_version, version);
    if (registered_) return port_;
    if (topology_ == nullptr) {
        if (const pid_t pid = version > 4 ? hooks_.pid_of(client) : 0; pid != 0)
            prefer_library_of(pid, version);
        topology_ = topology;
        start(job.node);
    }

    for (const auto& [number, each] : jobs_) register_job(each);
    registered_ = true;
    if (port_ == 0) port_ = listening_port(make_proc(pmix_namespace_of(job.launch, client.job), client.rank));
    for (const auto& order : std::exchange(waiting_, {}))
        std::visit([this](const auto& each) { execute(each); }, order);
    return port_;
}

void PmixServer::execute(const ModexRequest& request) {
    const auto job = jobs_.find(request.owner.job);
    if (job == jobs_.end()) return hooks_.hub.send(ModexReply{request.asker, request.id});
    if (!registered_) return void(waiting_.emplace_back(request));
    answer_modex(make_proc(pmix_namespace_of(job->second.launch, job->first), request.owner.rank), request);
}

// The library caches an event for the clients that have not registered for it yet.
void PmixServer::execute(const RanksDied& died) {
    if (!registered_) return void(waiting_.emplace_back(died));
    const PmixJob& any = jobs_.begin()->second;
    const pmix_proc_t source = make_proc(kPmixServerNamespace, any.node.launcher);
    for (const ProcId id : died.ranks) {
        auto* const event = new PmixInfo;
        event->add_proc(PMIX_EVENT_AFFECTED_PROC, make_proc(pmix_namespace_of(any.launch, id.job), id.rank));
        const auto release = [](pmix_status_t, void* info) { delete static_cast<PmixInfo*>(info); };
        const pmix_status_t status =
            PMIx_Notify_event(PMIX_ERR_PROC_ABORTED_BY_SIG, &source, PMIX_RANGE_LOCAL, event->data(),
                              event->size(), release, event);
        if (status != PMIX_SUCCESS) delete event;
        check(status, "tell of a rank's death");
    }
}

const PmixJob* PmixServer::job_named(std::string_view pmix_namespace) const {
    const std::size_t at = pmix_namespace.find('@');
    const auto number = at == std::string_view::npos ? 0 : os::parse_integer(pmix_namespace.substr(at + 1));
    const auto job = jobs_.find(static_cast<int>(number.value_or(-1)));
    return job != jobs_.end() && pmix_namespace_of(job->second.launch, job->first) == pmix_namespace
               ? &job->second
               : nullptr;
}

void PmixServer::start(const NodeAssignment& node) {
    // A fence's data is copied several times. Without a fixed threshold, glibc would start to keep such large
    // blocks after they are freed.
    ::mallopt(M_MMAP_THRESHOLD, 256 * 1024);

    // Without a topology from its host, the library would spend 20 ms discovering one.
    static std::string source = "hwloc";
    static pmix_topology_t known_topology{source.data(), topology_};

    PmixInfo settings;
    settings.add_text(PMIX_SERVER_NSPACE, kPmixServerNamespace);
    settings.add_rank(PMIX_SERVER_RANK, node.launcher);
    settings.add_text(PMIX_HOSTNAME, pmix_node_name(node));
    settings.add_text(PMIX_SERVER_TMPDIR, folders_.private_folder());
    settings.add_text(PMIX_SYSTEM_TMPDIR, folders_.private_folder());
    settings.add_topology(PMIX_TOPOLOGY2, &known_topology);
    settings.add_flag(PMIX_SERVER_SHARE_TOPOLOGY, may_share_topology());
    settings.add_flag(PMIX_IOF_LOCAL_OUTPUT, false);  // PMIx 6.1 would write to streams that it never set up
    check(PMIx_server_init(&upcalls_into(*this), settings.data(), settings.size()), "start a server");
}

void PmixServer::register_job(const PmixJob& job) {
    const std::string folder = folder_of(job.launch), name = pmix_namespace_of(job.launch, job.launch.job);
    if (job.node.ranks > 0) make_folders(folder, 0700);
    PmixInfo info = describe_job(job, folder, topology_);
    check(PMIx_server_register_nspace(make_proc(name, 0).nspace, job.node.ranks, info.data(), info.size(),
                                      nullptr, nullptr),
          "register the job");
    for (const int rank : job.node.all_ranks()) {
        const pmix_proc_t client = make_proc(name, rank);
        check(PMIx_server_register_client(&client, ::geteuid(), ::getegid(), nullptr, nullptr, nullptr),
              "register a rank");
    }
}

std::string PmixServer::folder_of(const Launch& launch) const {
    return fmt::format("{}/pmix-{}-{}", folders_.private_folder(), launch.attempt, launch.job);
}

}  // namespace rankrun::launcher
