// What can be asked about a running job, and what is then seen.
#pragma once

#include <cstdint>
#include <optional>

#include "job/rank_list.hpp"
#include "job/time.hpp"

namespace rankrun::launcher {

struct Query {
    /// `follow` is answered whenever there is output, for as long as it is repeated within kFollowLease.
    enum class Kind : std::uint8_t { ranks, stacks, output, follow, signal, activity };
    Kind kind = Kind::ranks;
    RankList ranks;  ///< for `output`, `follow` and `signal`
    int signal = 0;

    /// How long the hub waits for a launcher's part.
    Duration limit() const { return std::chrono::seconds(kind == Kind::stacks ? 30 : 3); }
    void fields(auto& io) { io(kind, ranks, signal); }
};

constexpr Duration kFollowLease = std::chrono::seconds(6);

/// The figures are of a rank with its descendants.
struct RankView {
    ProcId id;
    std::string host;
    int pid = 0;  ///< 0 if it does not run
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

/// Ranks of one job that are at the same place.
struct StackGroup {
    std::vector<ProcId> ranks;
    std::string host;                 ///< empty if they are on several
    std::vector<std::string> frames;  ///< innermost first
    bool moving = false;
    bool waits = false;  ///< in a library through which ranks wait for each other
    void fields(auto& io) { io(ranks, host, frames, moving, waits); }
};

struct RankText {
    ProcId id;
    int stream = 0;  ///< 0 for both, as they came
    std::string bytes;
    void fields(auto& io) { io(id, stream, bytes); }
};

struct QueryResult {
    std::vector<RankView> ranks;
    std::vector<StackGroup> groups;
    std::vector<RankText> output;
    std::vector<ProcId> signalled;
    std::vector<std::string> notes;  ///< on what could not be seen
    bool quiet = false;  ///< a detector on each launcher that answered has seen no activity for too long

    void add(QueryResult part);
    /// Merges equal stacks, puts the likeliest cause of a hang first, and the rest in the order of ranks.
    void arrange();
    void fields(auto& io) { io(ranks, groups, output, signalled, notes, quiet); }
};

/// A line for each group, each after `indent` and with a newline.
std::string stacks_text(const std::vector<StackGroup>& groups, std::string_view indent);

}  // namespace rankrun::launcher
