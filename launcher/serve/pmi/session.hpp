// The server side of one PMI connection: version 1 as MPICH speaks it, and version 2 as Slurm's libpmi2 does.
// The session does no I/O. A connection to the port is unauthenticated until it presents a rank's PMI_ID.
#pragma once

#include "serve/peer.hpp"
#include "serve/pmi/store.hpp"
#include "serve/pmi/wire.hpp"
#include "serve/services.hpp"

namespace rankrun::launcher {

/// The state that all sessions of one job share.
struct PmiJob : ServedJob {
    explicit PmiJob(ServedJob served);

    PmiStore store;
    /// See ServerHooks::on_pmi_name.
    std::function<void(const std::string& name)> on_name = [](const std::string&) {};
    std::map<int, int> ranks_by_id;
    int wrong_ids = 0;
};

class PmiSession {
public:
    PmiSession(Peer& peer, PmiJob& job, std::optional<int> rank) : peer_(peer), job_(job), rank_(rank) {}

    /// Throws ProtocolError if a message is too long, malformed or out of order.
    void receive(std::string_view bytes);

    std::optional<int> rank() const { return rank_; }
    bool unfinalized() const { return initialized_; }

private:
    using Pairs = PmiMessage::Pairs;

    // These four are defined in version_1.cpp and version_2.cpp.
    void answer_1(const PmiMessage& request);
    void barrier_1(const PmiMessage& request);
    void answer_2(const PmiMessage& request);
    void ring(const PmiMessage& request);

    void identify(std::optional<int> id);
    /// Passes a name service request to the hub. `verb` is "publish", "unpublish" or "lookup".
    void use_names(const PmiMessage& request, std::string_view verb, const std::string& command);
    void gather_spawn(const PmiMessage& request, const std::string& command);
    /// Sends the reply to `request`. If `error` is given, the reply reports a failure.
    void reply(const PmiMessage& request, std::string command, Pairs pairs = {}, const char* error = nullptr);
    std::string appnum() const;

    Peer& peer_;
    PmiJob& job_;
    std::optional<int> rank_;
    PmiReader reader_;
    Pairs spawn_;  // the spawn request so far; PMI-1 sends each program in a separate message
    std::size_t spawn_bytes_ = 0;
    bool initialized_ = false;
};

}  // namespace rankrun::launcher
