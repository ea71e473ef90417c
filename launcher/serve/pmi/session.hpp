// One connection's side of PMI: version 1 as MPICH speaks it, and version 2 as Slurm's libpmi2 does. No I/O
// happens here. A connection to the port is a stranger's until it gives a rank's PMI_ID.
#pragma once

#include "serve/peer.hpp"
#include "serve/pmi/store.hpp"
#include "serve/pmi/wire.hpp"
#include "serve/services.hpp"

namespace rankrun::launcher {

/// What a job's sessions share.
struct PmiJob : ServedJob {
    explicit PmiJob(ServedJob served);

    PmiStore store;
    std::function<void(const std::string& name)> on_name = [](const std::string&) {
    };  ///< ServerHooks::on_pmi_name
    std::map<int, int> ranks_by_id;
    int wrong_ids = 0;
};

class PmiSession {
public:
    PmiSession(Peer& peer, PmiJob& job, std::optional<int> rank) : peer_(peer), job_(job), rank_(rank) {}

    /// Throws ProtocolError on a message that is too long, malformed or out of turn.
    void receive(std::string_view bytes);

    std::optional<int> rank() const { return rank_; }
    bool unfinalized() const { return initialized_; }

private:
    using Pairs = PmiMessage::Pairs;

    // In version_1.cpp and version_2.cpp.
    void answer_1(const PmiMessage& request);
    void barrier_1(const PmiMessage& request);
    void answer_2(const PmiMessage& request);
    void ring(const PmiMessage& request);

    void identify(std::optional<int> id);
    /// `verb` is publish, unpublish or lookup.
    void use_names(const PmiMessage& request, std::string_view verb, const std::string& command);
    void gather_spawn(const PmiMessage& request, const std::string& command);
    /// With an `error`, the request has failed.
    void reply(const PmiMessage& request, std::string command, Pairs pairs = {}, const char* error = nullptr);
    std::string appnum() const;

    Peer& peer_;
    PmiJob& job_;
    std::optional<int> rank_;
    PmiReader reader_;
    Pairs spawn_;  // PMI-1 sends each program apart
    std::size_t spawn_bytes_ = 0;
    bool initialized_ = false;
};

}  // namespace rankrun::launcher
