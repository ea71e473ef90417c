// What rankrun-info and a launcher's door say to each other.
//
//     rankrun-info                 door
//        |<------- Greeting --------|
//        |-------- Request -------->|      one at a time; `follow` is repeated
//        |<-------- QueryResult ----------|      for `follow`, whenever there is output
//
// Each message is a line: a mark with the version, and the encoded message in base64. So it survives the way
// through srun or ssh, whose own words, like a login script's, are the lines without the mark.
#pragma once

#include "job/queries.hpp"
#include "wire/codec.hpp"

namespace rankrun::launcher::admin {

constexpr const char* kRelayFlag = "--look-relay";

struct JobInfo {
    std::string job_id, slurm_job_id, slurm_step;
    int ranks = 0, nodes = 0;
    std::vector<std::string> command;
    Duration started{0};  ///< since 1970
    void fields(auto& io) { io(job_id, slurm_job_id, slurm_step, ranks, nodes, command, started); }
};

struct Greeting {
    std::vector<JobInfo> jobs;
    std::vector<std::string> via;  ///< if the job runs only on other hosts, the command that leads to one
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

/// Cuts a stream into messages.
class LineReader {
public:
    explicit LineReader(std::size_t limit) : limit_(limit) {}

    void feed(std::string_view bytes) { buffer_ += bytes; }
    /// The next one's bytes. Throws ProtocolError if it is too long, damaged or of another version.
    std::optional<std::string> next();
    /// The last lines that were no messages.
    const std::string& noise() const { return noise_; }

private:
    std::size_t limit_, searched_ = 0;
    std::string buffer_, noise_;
};

/// A door is an abstract socket, which is gone with its launcher. Its name begins with this.
std::string own_prefix();

}  // namespace rankrun::launcher::admin
