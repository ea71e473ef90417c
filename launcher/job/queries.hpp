// Queries about a running job, and their results.
#pragma once

#include <cstdint>
#include <optional>

#include "job/rank_list.hpp"
#include "job/time.hpp"

namespace rankrun::launcher {

struct Query {
    /// A `follow` query is answered whenever there is new output, as long as the client repeats the query
    /// within kFollowLease.
    enum class Kind : std::uint8_t { ranks, stacks, output, follow, signal, activity };
    Kind kind = Kind::ranks;
    RankList ranks;  ///< for `output`, `follow` and `signal`
    int signal = 0;

    /// Returns how long the hub waits for each launcher's answer.
    Duration limit() const { return std::chrono::seconds(kind == Kind::stacks ? 30 : 3); }
    void fields(auto& io) { io(kind, ranks, signal); }
};

constexpr Duration kFollowLease = std::chrono::seconds(6);

/// The state of one rank. The usage figures include the rank's descendants.
struct RankView {
    ProcId id;
    std::string host;
    int pid = 0;  ///< 0 if the rank is not running
    std::string state;
    int cpu_percent = 0;
    std::int64_t rss_bytes = 0;
    std::string gpus;
    std::optional<int> gpu_percent;
    std::optional<std::int64_t> gpu_bytes;
    Duration silent{0};
    std::string last_line;
    void fields(auto& io) {
        io(id, host, pid, state, cpu_percent, rss_bytes, gpus, gpu_percent, gpu_bytes, silent, last_line);
    }
};

/// Ranks of one job that have the same stack.
struct StackGroup {
    std::vector<ProcId> ranks;
    std::string host;                 ///< empty if the ranks are on several hosts
    std::vector<std::string> frames;  ///< innermost first
    bool moving = false;
    /// The ranks are inside a library through which ranks wait for each other, such as MPI.
    bool waits = false;
    void fields(auto& io) { io(ranks, host, frames, moving, waits); }
};

struct RankText {
    ProcId id;
    int stream = 0;  ///< 0 for stdout and stderr together, in order of arrival
    std::string bytes;
    void fields(auto& io) { io(id, stream, bytes); }
};

struct QueryResult {
    std::vector<RankView> ranks;
    std::vector<StackGroup> groups;
    std::vector<RankText> output;
    std::vector<ProcId> signalled;
    std::vector<std::string> notes;  ///< explanations of what could not be inspected
    bool quiet = false;  ///< on every launcher that answered, a detector has seen no activity for too long

    void add(QueryResult part);
    /// Merges equal stacks, and puts the likeliest cause of a hang first. Sorts `ranks` and `output` by rank,
    /// and removes duplicate notes.
    void arrange();
    void fields(auto& io) { io(ranks, groups, output, signalled, notes, quiet); }
};

/// Returns one line for each group. Each line starts with `indent` and ends with a newline.
std::string stacks_text(const std::vector<StackGroup>& groups, std::string_view indent);

}  // namespace rankrun::launcher
