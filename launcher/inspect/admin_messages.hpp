// The protocol between rankrun-info and a launcher's admin socket.
//
//     rankrun-info              admin socket
//          |<------- Greeting -------|
//          |-------- Request ------->|    one at a time; a `follow` request is repeated
//          |<------ QueryResult -----|    for `follow`, whenever there is new output
//
// Each message is one line: a marker with the protocol's version, then the encoded message in base64. That
// lets messages pass through srun or ssh. Anything that those programs or a login script print lacks the
// marker, and is skipped.
#pragma once

#include "job/queries.hpp"
#include "wire/codec.hpp"

namespace rankrun::launcher::admin {

constexpr const char* kRelayFlag = "--look-relay";

struct JobInfo {
    std::string job_id, slurm_job_id, slurm_step;
    int ranks = 0, nodes = 0;
    std::vector<std::string> command;
    Duration started{0};  ///< since the Unix epoch
    void fields(auto& io) { io(job_id, slurm_job_id, slurm_step, ranks, nodes, command, started); }
};

struct Greeting {
    std::vector<JobInfo> jobs;
    /// If the job runs only on other hosts, the command that reaches one of them.
    std::vector<std::string> via;
    void fields(auto& io) { io(jobs, via); }
};

struct Request {
    std::string job_id;
    Query query;
    void fields(auto& io) { io(job_id, query); }
};

std::string line_of_bytes(std::string_view bytes);
std::string line_of(const auto& message) {
    return line_of_bytes(wire::encode(message));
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
    std::size_t limit_, searched_ = 0;
    std::string buffer_, noise_;
};

/// Returns the prefix of the names of this user's admin sockets. They are abstract sockets, so each
/// disappears with its launcher.
std::string own_prefix();

}  // namespace rankrun::launcher::admin
