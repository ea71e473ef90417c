// The detector for --stall-timeout. The job has stalled if no rank on any launcher has been active that long.
//
// A rank is active when it touches the heartbeat file, starts, ends, or is held up by rankrun itself. Until
// --startup-timeout has passed, growth of the ranks' memory counts too, because importing a framework can
// take minutes without any output. Output counts only until some rank has touched the file, because a logging
// thread goes on in a job that hangs. Time is measured in timer ticks, so the time for which the launcher
// itself was suspended does not count.
//
// Each launcher adds its ranks' activity to its query results. Unless the leader's own ranks show that the
// job is active, the leader queries all launchers. If the job has stalled, it queries their stacks, and if
// that is still so then, it reports a hang.
#include "agent/detectors/detectors.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include "diagnosis/hang.hpp"
#include "inspect/rank_processes.hpp"
#include "job/wording.hpp"

namespace rankrun::launcher {
namespace {

class StallDetector : public Detector {
public:
    StallDetector(AgentParts& parts, const Timeouts& timeouts) : parts_(parts), timeouts_(timeouts) {}

    void on_attempt() override {
        starting_until_ = Clock::now() + timeouts_.startup;
        signs_ = {.heartbeat = heartbeat_time()};
        has_heartbeat_ = false;
        silent_ticks_ = ticks_without_output_ = 0;
        timer_.start(Clock::duration(timeouts_.stall) / kTicksPerLimit);
    }

    void on_stop() override {
        timer_.stop();
        awaited_.reset();
    }

    void add_to(QueryResult& result) override {
        if (timer_.active()) look_for_activity();
        result.activity = timer_.active() ? activity() : Activity::heartbeat;
    }

    void on_order(const Order& order) override {
        const auto* const reply = std::get_if<QueryReply>(&order);
        if (reply == nullptr || reply->id != kQueryId) return;
        const QueryResult& result = reply->result;
        const std::optional<Query::Kind> kind = std::exchange(awaited_, std::nullopt);
        if (!has_stalled(result.activity)) return;
        // On an activity query, a note means that some launcher did not answer.
        if (kind == Query::Kind::activity && result.notes.empty()) ask(Query::Kind::stacks);
        if (kind == Query::Kind::stacks) report(result);
    }

private:
    static constexpr int kTicksPerLimit = 8;
    static constexpr std::uint64_t kQueryId = 0;  // the admin socket's query ids start at 1

    struct Signs {
        std::int64_t heartbeat = 0, most_memory = 0;
        std::size_t ranks = 0;

        bool operator==(const Signs&) const = default;
    };

    static bool has_stalled(Activity activity) {
        return activity == Activity::quiet || activity == Activity::stale_heartbeat;
    }

    Activity activity() const {
        if (silent_ticks_ < kTicksPerLimit) return Activity::heartbeat;
        if (has_heartbeat_) return Activity::stale_heartbeat;
        return ticks_without_output_ < kTicksPerLimit ? Activity::output : Activity::quiet;
    }

    std::int64_t heartbeat_time() const {
        struct stat file {};
        ::stat(parts_.setup.folders.heartbeat_file().c_str(), &file);
        return file.st_ctim.tv_sec * 1'000'000'000 + file.st_ctim.tv_nsec;
    }

    void tick() {
        timer_.start(Clock::duration(timeouts_.stall) / kTicksPerLimit);
        silent_ticks_ = std::min(silent_ticks_ + 1, kTicksPerLimit);
        ticks_without_output_ = std::min(ticks_without_output_ + 1, kTicksPerLimit);
        look_for_activity();
        if (activity() != Activity::heartbeat && !awaited_ && parts_.leads()) ask(Query::Kind::activity);
    }

    // A service goes on logging while the job hangs, so its output does not count.
    Time latest_output() const {
        const std::vector<App>& apps = parts_.setup.commands;
        if (std::ranges::none_of(apps, &App::is_service)) return parts_.output.recent().latest();
        Time latest;
        for (const auto& [id, entry] : parts_.output.recent().entries()) {
            if (id.job > 0 || !apps[app_of(apps, id.rank)].is_service)
                latest = std::max(latest, entry.written);
        }
        return latest;
    }

    void look_for_activity() {
        constexpr std::int64_t kGrowth = 1 << 20;
        const Time output = latest_output();
        if (std::exchange(latest_output_, output) != output) ticks_without_output_ = 0;
        Signs signs{heartbeat_time(), signs_.most_memory};
        has_heartbeat_ |= signs.heartbeat != signs_.heartbeat;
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

    void report(const QueryResult& stacks) {
        silent_ticks_ = 0;
        // A rank that has ended has nothing left to kill.
        QueryResult live = stacks;
        std::erase_if(live.looks, [](const RankLook& rank) { return rank.state == RankLook::State::ended; });
        const std::optional<Verdict> verdict = find_hang(live, {.is_certain = true});
        if (!verdict) return;
        RanksHung hung{
            .ranks = verdict->owners,
            .are_the_cause = !verdict->owners.empty(),
            .host = verdict->host,
            .headline = fmt::format("no rank {}touched $RANKRUN_HEARTBEAT for {} (--stall-timeout)",
                                    stacks.activity == Activity::quiet ? "wrote output or " : "",
                                    duration_text(timeouts_.stall)),
            .what = "held up the job (--stall-timeout), and was killed",
            .stacks = {.groups = stacks.groups, .notes = stacks.notes}};
        if (hung.are_the_cause) {
            hung.headline += "; " + verdict->headline();
        } else {
            std::set<ProcId> all;
            for (const RankLook& rank : live.looks) all.insert(rank.owner);
            hung.ranks.assign(all.begin(), all.end());
        }
        parts_.to_hub(std::move(hung));
    }

    AgentParts& parts_;
    const Timeouts& timeouts_;
    Time starting_until_;
    Signs signs_;
    Time latest_output_;
    bool has_heartbeat_ = false;
    int silent_ticks_ = 0, ticks_without_output_ = 0;  // the first counts every sign but output
    std::optional<Query::Kind> awaited_;
    Timer timer_{parts_.loop, [this] { tick(); }};
};

}  // namespace

std::unique_ptr<Detector> detect_stalls(AgentParts& parts, const Timeouts& timeouts) {
    return timeouts.stall.count() > 0 ? std::make_unique<StallDetector>(parts, timeouts) : nullptr;
}

}  // namespace rankrun::launcher
