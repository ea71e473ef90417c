// The protocol between rankrun-info and a launcher's admin socket.
//
//     rankrun-info              admin socket
//          |<------- Greeting -------|
//          |-------- Request ------->|    one at a time; a `follow` request is repeated
//          |<------ QueryResult -----|    for `follow`, whenever there is new output
//
// A message is encoded in base64, and cut into lines that start with a marker, the protocol's version and an
// id of the sender. That lets messages pass through srun or ssh: srun keeps only short lines whole, and mixes
// those of its tasks. Anything that those programs or a login script print lacks the marker, and is skipped.
#pragma once

#include <map>
#include "job/queries.hpp"
#include "wire/codec.hpp"

namespace rankrun::launcher::admin {

constexpr const char* kRelayFlag = "--look-relay";

struct JobInfo {
    /// Who has started the ranks. Only a job of rankrun's has launchers to ask; the others need a probe on
    /// each host.
    enum class Kind : std::uint8_t {
        rankrun,
        launcher,  ///< such as torchrun or mpirun
        tasks,     ///< srun
        script,    ///< nobody: a batch script or the process of --pid counts as the only rank
    };
    std::string job_id, slurm_job_id, slurm_step;
    int ranks = 0, nodes = 0;
    std::vector<std::string> command;
    Duration started{0};  ///< since the Unix epoch
    Kind kind = Kind::rankrun;
    std::string within;  ///< the id of the job of rankrun's under which the ranks run, if any
    void fields(auto& io) {
        io(job_id, slurm_job_id, slurm_step, ranks, nodes, command, started, kind, within);
    }
};

struct Greeting {
    std::vector<JobInfo> jobs;
    /// If the job runs only on other hosts, the command that reaches one of them.
    std::vector<std::string> via;
    std::string host;  ///< set by a relay
    void fields(auto& io) { io(jobs, via, host); }
};

struct Request {
    std::string job_id;
    Query query;
    std::vector<std::string> hosts;  ///< the relays that are to answer, of those that share a connection
    void fields(auto& io) { io(job_id, query, hosts); }
};

std::string lines_of_bytes(std::string_view bytes);
std::string lines_of(const auto& message) {
    return lines_of_bytes(wire::encode(message));
}

/// Splits a byte stream into messages.
class LineReader {
public:
    explicit LineReader(std::size_t limit) : limit_(limit) {}

    void feed(std::string_view bytes) { buffer_ += bytes; }
    /// Returns the next complete message, if there is one. Throws ProtocolError if the message is too long,
    /// is damaged, or has another version.
    std::optional<std::string> next();
    /// Returns the most recent lines that were not messages.
    const std::string& noise() const { return noise_; }

private:
    std::size_t limit_, held_ = 0;
    std::string buffer_, noise_;
    std::map<std::string, std::string> unfinished_;  // by sender
};

/// Returns the prefix of the names of this user's admin sockets. They are abstract sockets, so each
/// disappears with its launcher.
std::string own_prefix();

}  // namespace rankrun::launcher::admin
