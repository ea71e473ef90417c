#include "hub/policy.hpp"

#include <fmt/core.h>
#include <csignal>
#include <utility>

#include "job/exit_codes.hpp"
#include "job/wording.hpp"

namespace rankrun::launcher {
namespace {

// A rank can fail before any other has reached connect().
constexpr auto kLibraryWait = std::chrono::seconds(2);
// The verdict comes after the stopped ranks' own last output, unless they are slow to stop.
constexpr auto kVerdictWait = std::chrono::seconds(1);

}  // namespace

Policy::Policy(const FailureRules& rules, Duration timeout, Duration recovery_limit)
    : rules_(rules), timeout_(timeout), recovery_limit_(recovery_limit) {}

std::vector<Policy::Action> Policy::handle(const Input& input, Time now) {
    now_ = now;
    if (phase_ != Phase::ended) std::visit([this](const auto& event) { this->on(event); }, input);
    if (running() && !attempt_.ranks.empty()) review();
    return std::exchange(actions_, {});
}

std::optional<Time> Policy::deadline() const {
    if (phase_ == Phase::restarting) return job_deadline_;
    if (!running()) return verdict_deadline_;
    std::optional<Time> first;
    const auto desertion = attempt_.had_failure ? std::nullopt : attempt_.desertion.deadline();
    for (const auto& time :
         {job_deadline_, attempt_.library_deadline, attempt_.recovery_deadline, desertion}) {
        if (time && (!first || *time < *first)) first = time;
    }
    return first;
}

void Policy::on(const Launched& launched) {
    if (timeout_.count() > 0 && !job_deadline_) job_deadline_ = now_ + timeout_;
    attempt_ = {.ranks = std::vector(static_cast<std::size_t>(launched.ranks), State::live),
                .live = launched.ranks,
                .seats = launched.ranks,
                .membership = Membership(launched.ranks)};
}

void Policy::on(const RankEnded& ended) {
    const bool clean = ended.reason == Reason::none;
    if (!running() || !retire(ended.rank, clean ? State::finished : State::failed)) return;
    if (!clean) return fail(failure_of(ended));
    attempt_.desertion.note(ended, now_);
    attempt_.membership.leave(ended.rank);
    if (attempt_.live > 0) actions_.emplace_back(TellRanks{control::Finished{{ended.rank}}});
}

// Votes still count while the job ends, since ranks may want to agree on what to save.
void Policy::on(const FromRank& from) {
    Membership& membership = attempt_.membership;
    if (const auto* const vote = std::get_if<control::Vote>(&from.message)) {
        membership.vote(from.rank, *vote);
        if (!running() && !membership.revoked()) tell(membership.settle());
    } else if (!running()) {
        return;
    } else if (std::holds_alternative<control::Hello>(from.message)) {
        attempt_.uses_library = true;
        attempt_.desertion.note_connecting(from.rank);
        membership.enter(from.rank);
    } else if (std::holds_alternative<control::Leave>(from.message)) {
        membership.leave(from.rank);
    } else if (const auto* const join = std::get_if<control::Join>(&from.message)) {
        if (rules_.keeps_survivors()) tell(membership.join(from.rank, *join));
    }
}

void Policy::on(const FenceReached& fence) {
    attempt_.desertion.note(fence);
}

void Policy::on(const NodeLost& lost) {
    attempt_.seats -= lost.ranks;
    if (phase_ == Phase::ending) return;
    std::vector<int> ranks;
    for (int rank = lost.first_rank; rank < lost.first_rank + lost.ranks; ++rank) {
        if (retire(rank, State::failed)) ranks.push_back(rank);
    }
    const Failure failure = failure_of_node(lost.launcher, lost.host, lost.why, ranks);
    if (attempt_.ranks.empty()) {
        end(failure.code, failure.headline, "", {SIGTERM});
    } else if (!ranks.empty() || phase_ == Phase::restarting) {
        fail(failure);
    }
}

void Policy::on(const StopRequest& request) {
    if (phase_ == Phase::ending && finish_.code != 0) return;
    // After an error there is no count, since it may have come before any rank was started.
    end(request.code, request.text + (running() && request.by_signal() ? stopped_text("") : ""), "",
        {request.signal});
}

void Policy::on(const AllIdle& /*idle*/) {
    if (phase_ == Phase::restarting) {
        phase_ = Phase::running;
        attempt_ = {};
        actions_.emplace_back(Relaunch{});
    } else if (phase_ == Phase::ending) {
        phase_ = Phase::ended;
        say_verdict();
        actions_.emplace_back(finish_);
    }
}

void Policy::on(const Tick& /*tick*/) {
    const auto passed = [this](const std::optional<Time>& time) { return time && *time <= now_; };
    if (phase_ == Phase::ending) {
        if (passed(verdict_deadline_)) say_verdict();
    } else if (passed(job_deadline_)) {
        end(kExitTimeout,
            fmt::format("the job reached its --timeout of {}{}", duration_text(timeout_), stopped_text("")),
            "", {SIGTERM, rules_.save_signal});
    } else if (running() && passed(attempt_.recovery_deadline)) {
        attempt_.recovery_deadline.reset();
        for (const int rank : attempt_.membership.awaited()) {
            actions_.emplace_back(KillRank{
                rank, fmt::format("did not join the recovery within {} (--startup-timeout), and was killed",
                                  duration_text(recovery_limit_))});
        }
    }
}

bool Policy::retire(int rank, State state) {
    if (rank < 0 || std::cmp_greater_equal(rank, attempt_.ranks.size())) return false;
    State& current = attempt_.ranks[static_cast<std::size_t>(rank)];
    if (current != State::live) return false;
    current = state;
    --attempt_.live;
    if (state == State::failed) ++attempt_.failed;
    return true;
}

void Policy::fail(const Failure& failure) {
    actions_.emplace_back(failure);
    attempt_.had_failure = true;
    if (!rules_.keeps_survivors() || attempt_.uses_library) return decide(failure);
    attempt_.undecided.push_back(failure);
    if (!attempt_.library_deadline) attempt_.library_deadline = now_ + kLibraryWait;
}

void Policy::decide(const Failure& failure) {
    failures_.push_back(failure.headline);
    if (rules_.action == OnFailure::abort) return give_up(failure, "");
    if (std::cmp_greater(failures_.size(), rules_.max_failures)) {
        return give_up(failure, fmt::format("giving up: {} is more than --max-failures {}",
                                            counted(std::ssize(failures_), "failure"), rules_.max_failures));
    }
    absorb(failure);
}

void Policy::absorb(const Failure& failure) {
    const bool restart = rules_.action == OnFailure::restart;
    // Once a rank has left, the job is winding up, and a replacement would have nothing to join.
    const bool replace = rules_.action == OnFailure::respawn && failure.reason != Reason::node &&
                         !attempt_.membership.anyone_left();
    const int remaining = restart
                              ? attempt_.seats
                              : static_cast<int>(attempt_.ranks.size()) - attempt_.failed + (replace ? 1 : 0);
    if (remaining < rules_.min_ranks) {
        return give_up(failure, fmt::format("giving up: {} would remain, and --min-ranks is {}",
                                            counted(remaining, "rank"), rules_.min_ranks));
    }
    const std::string plan =
        replace ? "respawning it"
                : fmt::format("{} with {}", restart ? "restarting" : "going on", counted(remaining, "rank"));
    actions_.emplace_back(Say{fmt::format("{}; {} (failure {} of {} tolerated){}", failure.headline, plan,
                                          failures_.size(), rules_.max_failures, failure.details)});
    if (restart) {
        if (running()) actions_.emplace_back(StopRanks{SIGTERM});
        phase_ = Phase::restarting;
        return;
    }
    const bool own_error = failure.reason == Reason::exit || failure.reason == Reason::abort;
    if (own_error && !attempt_.unrecovered) attempt_.unrecovered = failure;
    tell(attempt_.membership.fail(failure.ranks, replace));
    if (replace) {
        attempt_.ranks[static_cast<std::size_t>(failure.ranks[0])] = State::live;
        ++attempt_.live;
        --attempt_.failed;
        actions_.emplace_back(Respawn{failure.ranks[0]});
    }
}

void Policy::tell(const Membership::News& news) {
    if (!news) return;
    if (std::holds_alternative<control::Revoke>(*news)) attempt_.recovery_deadline = now_ + recovery_limit_;
    if (std::holds_alternative<control::Epoch>(*news)) {
        attempt_.recovery_deadline.reset();
        attempt_.unrecovered.reset();
    }
    actions_.emplace_back(TellRanks{*news});
}

// What follows from the state as a whole, whichever event changed it.
void Policy::review() {
    if (attempt_.uses_library) {
        attempt_.library_deadline.reset();

        for (const Failure& failure : std::exchange(attempt_.undecided, {})) {
            if (running()) decide(failure);
        }
        if (!running()) return;
    } else if (attempt_.library_deadline) {
        if (attempt_.live > 0 && now_ < *attempt_.library_deadline) return;
        return give_up(attempt_.undecided.front(),
                       "shrink and respawn need ranks that use the rankrun library, and none has connected; "
                       "--on-failure restart works with any program");
    }
    tell(attempt_.membership.settle());

    if (attempt_.live == attempt_.membership.stranded()) {
        const StopRanks how{attempt_.live > 0 ? SIGTERM : 0};
        if (!attempt_.unrecovered) return end(0, "", "", how);
        return end(attempt_.unrecovered->code,
                   attempt_.unrecovered->headline + ", and the other ranks ended without recovering", "",
                   how);
    }
    // After a failure, ranks abandon fences or skip them, so counting them proves nothing.
    if (const auto stuck = attempt_.had_failure ? std::nullopt : attempt_.desertion.verdict(now_)) {
        end(kExitError, *stuck + stopped_text("the other "), "", {SIGTERM, rules_.save_signal});
    }
}

void Policy::give_up(const Failure& failure, const std::string& reason) {
    std::string details = failure.details;
    if (!reason.empty()) details.append("\n").append(reason);
    if (failures_.size() > 1) {
        details += "\nevery failure, in order:";
        for (const std::string& headline : failures_) details.append("\n    ").append(headline);
    }
    end(failure.code, failure.headline + stopped_text("the other "), details, {SIGTERM, rules_.save_signal});
    if (!reason.empty()) finish_.summary.append("; ").append(reason);
}

void Policy::end(int code, const std::string& headline, const std::string& details, StopRanks how) {
    if (running()) actions_.emplace_back(how);
    phase_ = Phase::ending;
    finish_ = {code, headline};
    verdict_ = headline + details;
    if (!verdict_.empty()) verdict_deadline_ = now_ + kVerdictWait;
}

void Policy::say_verdict() {
    verdict_deadline_.reset();
    if (!verdict_.empty()) actions_.emplace_back(Say{std::exchange(verdict_, {}), true});
}

std::string Policy::stopped_text(const char* which) const {
    if (attempt_.live == 0) return "";
    const bool the_one = attempt_.live == 1 && *which != '\0';
    return fmt::format("; stopped {}{}", which, the_one ? "rank" : counted(attempt_.live, "rank"));
}

}  // namespace rankrun::launcher
