// The detector for --stall-timeout. The job has stalled if no rank on any launcher has been active that long.
//
// A rank is active when it writes output, touches the heartbeat file, starts, ends, or is held up by rankrun
// itself. Until --startup-timeout has passed, growth of the ranks' memory counts too, because importing a
// framework can take minutes without any output. Time is measured in timer ticks, so the time for which the
// launcher itself was suspended does not count.
//
// Each launcher marks its query results as quiet while its own ranks are inactive. When the leader's own
// ranks are inactive, the leader queries all launchers. If all are quiet, it queries their stacks, and if
// they are still quiet then, it reports a hang.
#include "agent/detectors/detectors.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include "inspect/rank_processes.hpp"
#include "job/wording.hpp"

namespace rankrun::launcher {
namespace {

class StallDetector : public Detector {
public:
    StallDetector(AgentParts& parts, const Timeouts& timeouts) : parts_(parts), timeouts_(timeouts) {}

    void on_attempt() override {
        starting_until_ = Clock::now() + timeouts_.startup;
        signs_ = {};
        silent_ticks_ = 0;
        timer_.start(Clock::duration(timeouts_.stall) / kTicksPerLimit);
    }

    void on_stop() override {
        timer_.stop();
        awaited_.reset();
    }

    void add_to(QueryResult& result) override {
        if (timer_.active()) look_for_activity();
        result.quiet = timer_.active() && silent_ticks_ >= kTicksPerLimit;
    }

    void on_order(const Order& order) override {
        const auto* const reply = std::get_if<QueryReply>(&order);
        if (reply == nullptr || reply->id != kQueryId) return;
        const QueryResult& result = reply->result;
        const std::optional<Query::Kind> kind = std::exchange(awaited_, std::nullopt);
        // On an activity query, a note means that some launcher did not answer.
        if (kind == Query::Kind::activity && result.quiet && result.notes.empty()) ask(Query::Kind::stacks);
        if (kind == Query::Kind::stacks && result.quiet) report(result);
    }

private:
    static constexpr int kTicksPerLimit = 8;
    static constexpr std::uint64_t kQueryId = 0;  // the admin socket's query ids start at 1

    struct Signs {
        Time output;
        std::int64_t heartbeat = 0, most_memory = 0;
        std::size_t ranks = 0;

        bool operator==(const Signs&) const = default;
    };

    void tick() {
        timer_.start(Clock::duration(timeouts_.stall) / kTicksPerLimit);
        silent_ticks_ = std::min(silent_ticks_ + 1, kTicksPerLimit);
        look_for_activity();
        if (silent_ticks_ == kTicksPerLimit && !awaited_ && parts_.leads()) ask(Query::Kind::activity);
    }

    void look_for_activity() {
        constexpr std::int64_t kGrowth = 1 << 20;
        struct stat file {};
        ::stat(parts_.setup.folders.heartbeat_file().c_str(), &file);
        Signs signs{parts_.output.recent().latest(),
                    file.st_ctim.tv_sec * 1'000'000'000 + file.st_ctim.tv_nsec, signs_.most_memory};
        std::int64_t memory = 0;
        for (const LocalRank& rank : parts_.local_ranks()) {
            if (rank.view.pid == 0) continue;
            ++signs.ranks;
            if (Clock::now() < starting_until_) memory += memory_of(process_tree_of(rank.view.pid));
        }
        if (memory > signs.most_memory + kGrowth) signs.most_memory = memory;
        if (signs != signs_ || parts_.ranks.paused() || parts_.output.holds_ranks_up()) silent_ticks_ = 0;
        signs_ = signs;
    }

    void ask(Query::Kind kind) {
        awaited_ = kind;
        parts_.to_hub(QueryRequest{kQueryId, {kind}});
    }

    // Reports the hang. The likeliest cause is the first group of ranks that is not waiting for other ranks.
    void report(const QueryResult& stacks) {
        silent_ticks_ = 0;
        const std::vector<StackGroup>& groups = stacks.groups;
        if (groups.empty()) return;
        const auto idle = std::ranges::find_if(groups, [](const auto& each) { return !each.waits; });
        const StackGroup& cause = idle != groups.end() ? *idle : groups.front();
        std::string headline =
            fmt::format("no rank wrote output or touched $RANKRUN_HEARTBEAT for {} (--stall-timeout)",
                        duration_text(timeouts_.stall));
        if (groups.size() > 1)
            headline += "; the likely cause is " + ranks_text(cause.ranks) +
                        (cause.host.empty() ? "" : " on " + cause.host);
        parts_.to_hub(RanksHung{cause.ranks, cause.host, headline,
                                "held up the job (--stall-timeout), and was killed", stacks});
    }

    AgentParts& parts_;
    const Timeouts& timeouts_;
    Time starting_until_;
    Signs signs_;
    int silent_ticks_ = 0;
    std::optional<Query::Kind> awaited_;
    Timer timer_{parts_.loop, [this] { tick(); }};
};

}  // namespace

std::unique_ptr<Detector> detect_stalls(AgentParts& parts, const Timeouts& timeouts) {
    return timeouts.stall.count() > 0 ? std::make_unique<StallDetector>(parts, timeouts) : nullptr;
}

}  // namespace rankrun::launcher
