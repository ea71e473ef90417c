#include "hub/policy.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <csignal>
#include <utility>

#include "job/exit_codes.hpp"
#include "job/wording.hpp"

namespace rankrun::launcher {
namespace {

// How long shrink and respawn wait for some rank to connect through the rankrun library. A rank can fail
// before any other has reached connect().
constexpr auto kLibraryWait = std::chrono::seconds(2);
// After a secondary failure, how long to wait for the rank that caused it to exit. Python with torch exits
// slowly.
constexpr auto kCauseWait = std::chrono::seconds(5);
// After a rank has timed out, how long to wait for the look at the others.
constexpr auto kLookWait = std::chrono::seconds(20);
// The message about why the job ended is printed after the stopped ranks' last output, unless they take
// longer than this to stop.
constexpr auto kVerdictWait = std::chrono::seconds(1);

}  // namespace

std::string too_few_ranks_text(const Outlook& outlook, const FailureRules& rules) {
    std::string text = outlook.lacks_gpus ? "giving up: too few healthy GPUs are left to run a rank"
                                          : "giving up: no node is left to run ranks";
    if (outlook.ranks > 0) {
        text = fmt::format("giving up: {} would remain{}, and {} {}", counted(outlook.ranks, "rank"),
                           outlook.lacks_gpus ? " with a healthy GPU each" : "",
                           rules.min_ranks ? "--min-ranks is" : "the job needs", outlook.min_ranks);
    }
    const bool restarts = rules.action == OnFailure::restart;
    if (!outlook.lacks_gpus) {
        text += "; to keep the job's size, add nodes with --spare-nodes";
    } else {
        text += fmt::format("; to keep the job's size, allow it more GPUs than it needs{}",
                            restarts ? ", or add nodes with --spare-nodes" : "");
    }
    if (outlook.ranks > 0)
        text += fmt::format("; to go on with fewer ranks, give --min-ranks {}", outlook.ranks);
    return text;
}

Policy::Policy(FailureRules rules, Duration timeout, Duration recovery_limit, bool shows_stacks,
               std::function<Outlook(const Failure&)> foresee)
    : rules_(std::move(rules)),
      timeout_(timeout),
      recovery_limit_(recovery_limit),
      shows_stacks_(shows_stacks),
      foresee_(std::move(foresee)) {}

RestartHistory Policy::history(Time now) const {
    return {std::chrono::round<Duration>(now - began_.value_or(now)), failures_};
}

void Policy::resume(const RestartHistory& history, Time now) {
    began_ = now - history.elapsed;
    if (timeout_.count() > 0) job_deadline_ = *began_ + timeout_;
    failures_ = history.failures;
}

std::vector<Policy::Action> Policy::handle(const Input& input, Time now) {
    now_ = now;
    if (phase_ != Phase::ended) std::visit([this](const auto& event) { this->on(event); }, input);
    if (running() && !attempt_.live_ranks.empty()) review();
    return std::exchange(actions_, {});
}

std::optional<Time> Policy::deadline() const {
    if (phase_ == Phase::restarting) return job_deadline_;
    if (!running()) return verdict_deadline_;
    return earliest({job_deadline_, attempt_.library_deadline, attempt_.recovery_deadline,
                     attempt_.cause_deadline, attempt_.outlived.deadline(),
                     counts_fences() ? attempt_.live_ranks.deadline() : std::nullopt});
}

void Policy::on(const Launched& launched) {
    if (!began_) resume({}, now_);
    phase_ = Phase::running;
    idle_ = false;
    attempt_ = {.ranks = launched.ranks,
                .sidecars = launched.sidecars,
                .epochs = Epochs(launched.ranks - launched.sidecars)};
    attempt_.live_ranks.add_job(0, launched.ranks, launched.services, launched.sidecars);
}

void Policy::on(const RankEnded& ended) {
    const bool is_tolerated =
        rules_.outlives_exit_codes && ended.reason == Reason::exit && !ended.unfinalized;
    const bool clean = ended.reason == Reason::none || is_tolerated;
    // A final exit code still counts while the job is restarting. When all ranks get a warning signal at
    // once, one that has no handler, or saves sooner, may cause a restart before another exits with that
    // code.
    if (restarting() && !clean && !ended.stopped && rules_.is_final(ended.code))
        return decide(failure_of(ended));
    if (!running()) return attempt_.others.note(ended);
    if (!attempt_.live_ranks.retire(ended.id(), !clean)) return;
    if (is_tolerated && !attempt_.unrecovered) attempt_.unrecovered = failure_of(ended);
    if (is_sidecar(ended.id())) {  // no rank waits for it
        if (clean) return;
        // Its number lies beyond the world's size, which would puzzle the reader.
        Failure failure = failure_of(ended);
        failure.details.insert(0, fmt::format("\nrank {} is a --service", ended.rank));
        return fail(failure);
    }
    if (attempt_.absentees.note(ended) && stops_at_failure() && attempt_.live_ranks.live() > 0) {
        attempt_.awaits_look = true;
        actions_.emplace_back(WantCulprit{});
    }
    if (!clean && rules_.independent && outlives(ended)) return;
    if (clean || rules_.action == OnFailure::go_on)
        attempt_.live_ranks.early_exits(ended.job)->note(ended, now_, std::string("; ") + kCannotContinue);
    if (!clean && stops_at_failure() && is_secondary(ended) && !rules_.is_final(ended.code)) {
        attempt_.had_failure = true;
        attempt_.secondaries.push_back(ended);
        if (!attempt_.cause_deadline)
            attempt_.cause_deadline = now_ + (attempt_.awaits_look ? kLookWait : kCauseWait);
    } else if (!clean) {
        fail(failure_of(ended));
    } else if (ended.job == 0) {
        attempt_.epochs.leave(ended.rank);
        if (attempt_.live_ranks.live() > 0) actions_.emplace_back(TellRanks{control::Finished{{ended.rank}}});
    }
}

void Policy::on(const Looked& looked) {
    if (!running() || !std::exchange(attempt_.awaits_look, false)) return;
    const std::optional<Failure> hung = attempt_.absentees.find_hung(looked.result);
    if (!attempt_.cause_deadline) {
        if (hung && rules_.independent) attempt_.outlived.add(*hung);
        return;
    }
    attempt_.cause_deadline = now_;
    if (!hung) return;
    for (const ProcId id : hung->ranks) attempt_.live_ranks.retire(id, true);
    fail(*hung);
}

// Handles the failure of an independent rank. Returns false if it is a failure of the whole job.
bool Policy::outlives(const RankEnded& ended) {
    const bool is_needed = ended.unfinalized || ended.rrun_fences > 0 || ended.reason == Reason::abort ||
                           ended.job > 0 || attempt_.uses_library;
    if (!is_needed) {
        attempt_.live_ranks.early_exits(0)->note(ended, now_);
        attempt_.outlived.add(ended, now_ + kCauseWait);
    } else if (ended.stopped) {
        end(ended.code, "Slurm signalled the tasks" + stopped_text("the other "), "", {});
    }
    return !is_needed || ended.stopped;
}

void Policy::name_outlived(int live) {
    OutlivedFailures::Due due = attempt_.outlived.take_due(now_, live);
    for (std::string& text : due.messages) actions_.emplace_back(Say{std::move(text)});
    for (const int rank : due.ranks) actions_.emplace_back(ReleaseTask{rank});
}

void Policy::on(const Disband& /*disband*/) {
    name_outlived(/*live=*/0);
    end(0, "", "", {.disbands = true});
}

// Votes are still counted while the job is ending, because ranks may want to agree on what to save.
void Policy::on(const FromRank& from) {
    Epochs& epochs = attempt_.epochs;
    if (const auto* const vote = std::get_if<control::Vote>(&from.message)) {
        epochs.vote(from.rank, *vote);
        if (!running() && !epochs.revoked()) tell(epochs.settle());
    } else if (!running()) {
        return;
    } else if (std::holds_alternative<control::Hello>(from.message)) {
        attempt_.uses_library = true;
        if (EarlyExits* const early_exits = attempt_.live_ranks.early_exits(0))
            early_exits->note_connecting(from.rank);
        epochs.enter(from.rank);
    } else if (std::holds_alternative<control::Leave>(from.message)) {
        epochs.leave(from.rank);
    } else if (const auto* const join = std::get_if<control::Join>(&from.message)) {
        if (rules_.forms_epochs()) tell(epochs.join(from.rank, *join));
    }
}

void Policy::on(const FenceReached& fence) {
    attempt_.reached_fence = true;
    if (EarlyExits* const early_exits = attempt_.live_ranks.early_exits(fence.job)) early_exits->note(fence);
}

void Policy::on(const NodeLost& lost) {
    if (phase_ == Phase::ending) return;
    std::vector<ProcId> ranks = lost.ranks;
    std::erase_if(ranks, [this](ProcId id) { return !attempt_.live_ranks.retire(id, true); });
    Failure failure = failure_of_node(lost.launcher, lost.host, lost.why, ranks);
    failure.counts = !lost.has_left;
    if (!began_) {
        end(failure.code, failure.headline, "", {SIGTERM});
    } else if (!ranks.empty() && are_ranks_apart()) {
        attempt_.live_ranks.early_exits(0)->note(
            {.rank = ranks[0].rank, .host = lost.host, .reason = Reason::node}, now_);
        attempt_.outlived.add(failure);
    } else if (!ranks.empty() || lost.was_hub || (restarting() && lost.matters)) {
        fail(failure);
    }
}

void Policy::on(const PlannedRestart& restart) {
    if (!running()) return;
    actions_.emplace_back(Say{restart.why});
    actions_.emplace_back(StopRanks{.signal = SIGTERM, .save_signal = rules_.save_signal, .restarts = true});
    phase_ = Phase::restarting;
}

void Policy::on(const StopRequest& request) {
    if (phase_ == Phase::ending && finish_.code != 0) return;
    // Only a signal's message gives the number of stopped ranks. An error may have come before any rank was
    // started.
    end(request.code, request.text + (running() && request.by_signal() ? stopped_text("") : ""), "",
        {request.signal});
}

void Policy::on(const Stalled& stalled) {
    if (!running()) return;
    const Failure& failure = stalled.failure;
    if (!stops_at_failure() && stalled.singled_out) {
        for (const ProcId id : failure.ranks) actions_.emplace_back(KillRank{id.rank, stalled.what, id.job});
        return;
    }
    for (const ProcId id : failure.ranks) attempt_.live_ranks.retire(id, true);
    if (stops_at_failure()) return fail(failure);
    actions_.emplace_back(failure);
    give_up(failure, "nothing shows which rank is at fault, so there is none to go on without");
}

void Policy::on(const AllIdle& /*idle*/) {
    if (phase_ == Phase::restarting) {
        idle_ = true;
        attempt_ = {.ranks = attempt_.ranks};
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
        if (!shows_stacks_ || !running()) return time_out();
        job_deadline_.reset();
        actions_.emplace_back(WantStacks{});
    } else if (running() && passed(attempt_.recovery_deadline)) {
        attempt_.recovery_deadline.reset();
        for (const int rank : attempt_.epochs.awaited()) {
            actions_.emplace_back(KillRank{
                rank, fmt::format("did not join the recovery within {} (--startup-timeout), and was killed",
                                  duration_text(recovery_limit_))});
        }
    }
}

void Policy::time_out() {
    end(kExitTimeout,
        fmt::format("the job reached its --timeout of {}{}", duration_text(timeout_), stopped_text("")), "",
        {SIGTERM, rules_.save_signal});
}

void Policy::fail(const Failure& failure) {
    actions_.emplace_back(failure);
    attempt_.had_failure = true;
    attempt_.cause_deadline.reset();
    for (const RankEnded& secondary : std::exchange(attempt_.secondaries, {}))
        attempt_.others.note(secondary);
    if (rules_.is_final(failure.code)) return decide(failure);
    if (rules_.forms_epochs() && failure.ranks.back().job > 0)
        return give_up(failure, "shrink and respawn are not for spawned ranks; restart and continue are");
    if (!rules_.forms_epochs() || attempt_.uses_library) return decide(failure);
    attempt_.undecided.push_back(failure);
    if (!attempt_.library_deadline) attempt_.library_deadline = now_ + kLibraryWait;
}

int Policy::counted_failures() const {
    const auto is_forgiven = [this](const PastFailure& past) {
        return rules_.window.count() > 0 && now_ - (*began_ + past.at) >= rules_.window;
    };
    return static_cast<int>(failures_.end() -
                            std::partition_point(failures_.begin(), failures_.end(), is_forgiven));
}

void Policy::decide(const Failure& failure) {
    // How many failures that have aged out of the --max-failures window are kept for the list at the job's
    // end.
    constexpr int kMaxForgiven = 100;
    if (!failure.counts) return absorb(failure);
    if (std::ssize(failures_) - counted_failures() > kMaxForgiven) failures_.erase(failures_.begin());
    failures_.push_back({failure.headline, std::chrono::round<Duration>(now_ - *began_)});
    if (rules_.is_final(failure.code))
        return give_up(failure,
                       fmt::format("code {} is final ({})", failure.code,
                                   rules_.requeues(failure.code) ? "--requeue-on" : "--no-restart-on"));
    if (rules_.action == OnFailure::abort ||
        (rules_.action == OnFailure::go_on && failure.reason == Reason::abort))
        return give_up(failure, why_tasks_are_stopped());
    if (counted_failures() > rules_.max_failures) {
        return give_up(failure,
                       fmt::format("giving up: {} is more than --max-failures {}{}",
                                   counted(counted_failures(), "failure"), rules_.max_failures,
                                   rules_.window.count() > 0 ? '/' + duration_text(rules_.window) : ""));
    }
    absorb(failure);
}

// Returns "" unless the other ranks would have outlived the failure without a default.
std::string Policy::why_tasks_are_stopped() const {
    if (rules_.managing_default.empty() || works_together() || attempt_.live_ranks.live() == 0) return "";
    return fmt::format(
        "{} makes srun's tasks fail as one job; to let them outlive each other, put {}= before srun",
        rules_.managing_default, kOptionsVariable);
}

// The launchers' capacity matters only for a restart, or for a rank that cannot be respawned where it was.
Outlook Policy::outlook_after(const Failure& failure) const {
    const bool needs_forecast =
        rules_.action == OnFailure::restart ||
        (rules_.action == OnFailure::respawn && (failure.reason == Reason::node || failure.lacks_gpu));
    if (foresee_ && needs_forecast) return foresee_(failure);
    return {.ranks = attempt_.ranks, .min_ranks = rules_.min_ranks.value_or(attempt_.ranks)};
}

void Policy::absorb(const Failure& failure) {
    const bool restart = rules_.action == OnFailure::restart, of_node = failure.reason == Reason::node;
    // Once a rank has left, the job is finishing, and a replacement would have nothing to join.
    const bool respawn = rules_.action == OnFailure::respawn && !attempt_.epochs.anyone_left();
    Outlook outlook = outlook_after(failure);
    if (!restart) {
        outlook.ranks = attempt_.live_ranks.sound();
        outlook.lacks_gpus = failure.lacks_gpu;
    }
    const bool replace = respawn && (of_node ? outlook.has_spare : !failure.lacks_gpu);
    const int remaining = outlook.ranks;
    if (!restart && !respawn && remaining < rules_.min_ranks.value_or(1)) {
        return give_up(failure, fmt::format("giving up: {} would remain, and --min-ranks is {}",
                                            counted(remaining, "rank"), rules_.min_ranks.value_or(1)));
    }
    if (!restart && !replace && attempt_.live_ranks.have_all_clients_failed())
        return give_up(failure, "giving up: only services would remain");
    if (remaining < outlook.min_ranks && (restart ? !outlook.may_grow : respawn && !replace)) {
        Failure last = failure;
        last.code = kExitError;
        return give_up(last, too_few_ranks_text(outlook, rules_));
    }
    std::string plan =
        fmt::format("{} with {}", restart ? "restarting" : "going on", counted(remaining, "rank"));
    if (replace) plan = of_node ? "respawning on a spare" : "respawning it";
    if (restart && rules_.restart_delay.count() > 0) plan += " in " + duration_text(rules_.restart_delay);
    if (failure.counts) {
        plan += fmt::format(" (failure {} of {} tolerated{})", counted_failures(), rules_.max_failures,
                            rules_.window.count() > 0 ? " in " + duration_text(rules_.window) : "");
    }
    actions_.emplace_back(Say{fmt::format("{}; {}{}{}", failure.headline, plan, failure.details,
                                          std::exchange(attempt_.others, {}).text(failure))});
    if (!restart) return recover(failure, replace);
    if (running()) actions_.emplace_back(StopRanks{.signal = SIGTERM, .restarts = true});
    phase_ = Phase::restarting;
}

void Policy::recover(const Failure& failure, bool replace) {
    const bool own_error = failure.reason == Reason::exit || failure.reason == Reason::abort;
    const bool is_made_good = replace && is_sidecar(failure.ranks[0]);  // no epoch follows
    if (own_error && !is_made_good && !attempt_.unrecovered) attempt_.unrecovered = failure;
    if (rules_.action == OnFailure::go_on) return go_on_without(failure);
    std::vector<int> ranks;
    for (const ProcId id : failure.ranks) {
        if (!is_sidecar(id)) ranks.push_back(id.rank);
        if (replace) attempt_.live_ranks.revive(id);
    }
    // The spare must have its node assignment before it can pass the Revoke on to its ranks.
    if (replace && failure.reason == Reason::node) actions_.emplace_back(UseSpare{failure.ranks[0].rank});
    if (!ranks.empty()) tell(attempt_.epochs.fail(ranks, replace));
    if (replace && failure.reason != Reason::node) actions_.emplace_back(Respawn{failure.ranks[0].rank});
}

// Ranks that use the rankrun library are told that the failed ranks have finished.
void Policy::go_on_without(const Failure& failure) {
    std::vector<ProcId> members = failure.ranks;
    std::erase_if(members, [this](ProcId id) { return is_sidecar(id); });
    if (!members.empty()) actions_.emplace_back(RanksDied{members});
    for (const ProcId id : members) {
        if (id.job > 0) continue;
        attempt_.epochs.leave(id.rank);
        actions_.emplace_back(TellRanks{control::Finished{{id.rank}}});
    }
}

void Policy::tell(const Epochs::News& news) {
    if (!news) return;
    if (std::holds_alternative<control::Revoke>(*news)) attempt_.recovery_deadline = now_ + recovery_limit_;
    if (std::holds_alternative<control::Epoch>(*news)) {
        attempt_.recovery_deadline.reset();
        attempt_.unrecovered.reset();
    }
    actions_.emplace_back(TellRanks{*news});
}

// Takes the actions that follow from the attempt's overall state, whichever event changed it.
void Policy::review() {
    const int live = attempt_.live_ranks.live();
    name_outlived(live);
    if (const auto code = attempt_.outlived.code(); code && attempt_.uses_library)
        return end(*code, "ranks wait in connect() for one that has failed" + stopped_text("the other "), "",
                   {SIGTERM});
    if (attempt_.cause_deadline) {
        if (live > 0 && now_ < *attempt_.cause_deadline) return;
        if (const std::optional<Failure> left = attempt_.absentees.find_early_exit(live)) return fail(*left);
        Failure first = failure_of(attempt_.secondaries.front());
        first.details += attempt_.absentees.remark();
        attempt_.secondaries.erase(attempt_.secondaries.begin());
        return fail(first);
    }
    for (const int job : attempt_.live_ranks.take_ended_jobs()) actions_.emplace_back(JobOver{job});
    if (attempt_.uses_library) {
        attempt_.library_deadline.reset();

        for (const Failure& failure : std::exchange(attempt_.undecided, {})) {
            if (running()) decide(failure);
        }
        if (!running()) return;
    } else if (attempt_.library_deadline) {
        if (live > 0 && now_ < *attempt_.library_deadline) return;
        return give_up(attempt_.undecided.front(),
                       "shrink and respawn need ranks that use the rankrun library, and none has connected; "
                       "--on-failure restart works with any program");
    }
    tell(attempt_.epochs.settle());

    if (attempt_.live_ranks.live() == attempt_.epochs.stranded() || attempt_.live_ranks.has_only_services()) {
        const StopRanks how{attempt_.live_ranks.live() > 0 ? SIGTERM : 0};
        if (!attempt_.unrecovered) return end(0, "", "", how);
        const char* const consequence = rules_.action == OnFailure::go_on || rules_.outlives_exit_codes
                                            ? ", and the other ranks went on to their end"
                                            : ", and the other ranks ended without recovering";
        return end(attempt_.unrecovered->code, attempt_.unrecovered->headline + consequence, "", how);
    }
    if (const auto stuck = counts_fences() ? attempt_.live_ranks.verdict(now_) : std::nullopt) {
        end(attempt_.outlived.code().value_or(kExitError), *stuck + stopped_text("the other "), "",
            {SIGTERM, rules_.save_signal});
    }
}

void Policy::give_up(const Failure& failure, const std::string& reason) {
    std::string details = failure.details;
    if (!reason.empty()) details.append("\n").append(reason);
    if (failures_.size() > 1) {
        details += "\nevery failure, in order:";
        for (const PastFailure& past : failures_) details.append("\n    ").append(past.headline);
    }
    end(failure.code, failure.headline + stopped_text("the other "), details,
        {SIGTERM, rules_.save_signal, rules_.is_final(failure.code)});
    blamed_ = failure;
    if (!reason.empty()) finish_.summary.append("; ").append(reason);
}

void Policy::end(int code, const std::string& headline, const std::string& details, StopRanks how) {
    if (running() || std::exchange(idle_, false)) actions_.emplace_back(how);
    phase_ = Phase::ending;
    finish_ = {code, headline};
    verdict_ = headline + details;
    if (!verdict_.empty()) verdict_deadline_ = now_ + kVerdictWait;
}

void Policy::say_verdict() {
    verdict_deadline_.reset();
    if (verdict_.empty()) return;
    if (blamed_ || !attempt_.secondaries.empty()) {
        for (const RankEnded& secondary : attempt_.secondaries) attempt_.others.note(secondary);
        verdict_ += attempt_.others.text(blamed_.value_or(Failure()));
    }
    actions_.emplace_back(Say{std::exchange(verdict_, {}), true});
}

std::string Policy::stopped_text(const char* which) const {
    if (attempt_.live_ranks.live() == 0) return "";
    const bool the_one = attempt_.live_ranks.live() == 1 && *which != '\0';
    return fmt::format("; stopped {}{}", which,
                       the_one ? "rank" : counted(attempt_.live_ranks.live(), "rank"));
}

}  // namespace rankrun::launcher
