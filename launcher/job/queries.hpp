// Queries about a running job, and their results.
#pragma once

#include <cstdint>
#include <optional>

#include "job/look.hpp"
#include "job/rank_list.hpp"
#include "job/time.hpp"

namespace rankrun::launcher {

struct Query {
    /// A `follow` query is answered whenever there is new output, as long as the client repeats the query
    /// within kFollowLease.
    /// A `motion` query looks at the ranks. A `stacks` query does the same, and also finds out where they
    /// are.
    enum class Kind : std::uint8_t { ranks, stacks, motion, output, follow, signal, activity };
    Kind kind = Kind::ranks;
    RankList ranks;  ///< for `output`, `follow` and `signal`
    int signal = 0;
    Duration length{1500};     ///< for `stacks` and `motion`: how long to sample
    bool all_threads = false;  ///< for `stacks`: show the other threads and the child processes too

    bool samples() const { return kind == Kind::stacks || kind == Kind::motion; }
    /// Returns how long the hub waits for each launcher's answer.
    Duration limit() const { return samples() ? length + std::chrono::seconds(30) : std::chrono::seconds(3); }
    void fields(auto& io) { io(kind, ranks, signal, length, all_threads); }
};

/// Stands for the launcher that asks, in a query of the hub's own.
constexpr int kHubAsks = -1;
constexpr Duration kLongestLook = std::chrono::minutes(1);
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
    std::optional<Duration> silent;  ///< empty if the rank's output does not pass through rankrun
    std::string last_line;
    std::string ras_address;  ///< the rank's NCCL_RAS_ADDR
    void fields(auto& io) {
        io(id, host, pid, state, cpu_percent, rss_bytes, gpus, gpu_percent, gpu_bytes, silent, last_line,
           ras_address);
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
    std::string thread;  ///< empty for the main thread; otherwise such as "thread loader" or "child python"
    int first_own = 0;   ///< the index of the innermost frame that is not a library's
    void fields(auto& io) { io(ranks, host, frames, moving, waits, thread, first_own); }
};

struct RankText {
    ProcId id;
    int stream = 0;  ///< 0 for stdout and stderr together, in order of arrival
    std::string bytes;
    void fields(auto& io) { io(id, stream, bytes); }
};

/// What --stall-timeout has seen of the ranks' activity. Of several launchers' values, the greatest counts,
/// so heartbeats take precedence over output.
enum class Activity : std::uint8_t { quiet, output, stale_heartbeat, heartbeat };

struct QueryResult {
    std::vector<RankView> ranks;
    std::vector<StackGroup> groups;
    std::vector<RankText> output;
    std::vector<ProcId> signalled;
    std::vector<std::string> notes;  ///< explanations of what could not be inspected
    std::vector<RankLook> looks;
    std::optional<NcclStatus> nccl;
    Activity activity = Activity::quiet;

    void add(QueryResult part);
    /// Merges equal stacks, and puts the likeliest cause of a hang first. Sorts the other lists by rank,
    /// and removes duplicate notes.
    void arrange();
    void fields(auto& io) { io(ranks, groups, output, signalled, notes, looks, nccl, activity); }
};

/// Returns one line for each group. Each line starts with `indent` and ends with a newline.
std::string stacks_text(const std::vector<StackGroup>& groups, std::string_view indent);

}  // namespace rankrun::launcher
