// The OpenPMIx server library, hosted. A process can hold one, and it is never finalized: that hangs or
// crashes now and then once a client has been killed. The agent removes its files and leaves with _exit().
#pragma once

#include <array>
#include <deque>
#include <map>

#include "io/event_loop.hpp"
#include "serve/services.hpp"

namespace rankrun::launcher {

constexpr const char* kPmixServerNamespace = "rankrun";

/// For the server and its clients alike: the hash store starts three times as fast as the shared-memory ones,
/// and any other security module makes clients look for MUNGE.
constexpr std::array<std::pair<const char*, const char*>, 2> kPmixSettings{
    {{"PMIX_MCA_gds", "hash"}, {"PMIX_MCA_psec", "native"}}};

/// To PMIx each launcher is a node, since data for "this node" never leaves the server that it was put in.
std::string pmix_node_name(const Seat& seat);

/// Drops an outer server's variables from this process. Call it before any thread starts.
void prepare_environment_for_pmix_server();

class PmixServer {
public:
    /// `topology` is an hwloc_topology_t that outlives the process.
    PmixServer(EventLoop& loop, const Seat& seat, const std::string& folder, void* topology,
               ServerHooks hooks);

    /// Registers an attempt and its ranks. `on_finalized` hears of each PMIx_Finalize() before its caller
    /// does.
    void serve(const Launch& launch, const Seat& seat, std::function<void(int rank)> on_finalized);
    /// Where clients connect, once an attempt is served.
    std::uint16_t port() const { return port_; }
    /// Forgets the attempt, whose clients must be gone, and has the library free it. Nothing late from it
    /// reaches the hub.
    void release();

    void complete(const Fence& fence);
    void answer(const ModexRequest& request);
    void complete(const ModexReply& reply);

private:
    struct Upcalls;
    using Completion = std::function<void(int status, const std::string& data)>;

    EventLoop& loop_;
    ServerHooks hooks_;
    std::function<void(int)> on_finalized_;
    std::string folder_, namespace_, attempt_folder_;
    std::uint16_t port_ = 0;
    int launcher_, job_ranks_ = 0;
    std::map<std::vector<int>, std::deque<Completion>> fences_;
    std::map<std::uint64_t, Completion> requests_;
    std::uint64_t next_request_ = 0;
};

}  // namespace rankrun::launcher
