// The Communicator's methods for recovery: moving to the next epoch, and agreeing on a result despite
// failures.

#include "communicator_state.hpp"
#include "waiter.hpp"

namespace rankrun {
namespace {

// Marks a recovery as in progress, and suspends the progress deadline meanwhile, because a recovery takes as
// long as the slowest rank.
class RecoveryScope {
public:
    RecoveryScope(bool& recovering, comm::LauncherChannel& launcher)
        : recovering_(recovering), launcher_(launcher), promise_(launcher.expect_progress({})) {
        recovering_ = true;
    }
    RecoveryScope(const RecoveryScope&) = delete;
    RecoveryScope& operator=(const RecoveryScope&) = delete;
    ~RecoveryScope() {
        recovering_ = false;
        // Restore the old progress deadline, unless a callback has set a new one.
        const auto newer = launcher_.expect_progress(promise_);
        if (newer.count() > 0) launcher_.expect_progress(newer);
    }

private:
    bool& recovering_;
    comm::LauncherChannel& launcher_;
    std::chrono::milliseconds promise_;
};

// Takes a copy of the list, because a callback may register more callbacks.
void run_callbacks(Communicator& comm, std::vector<Communicator::Callback> callbacks) {  // NOLINT
    for (const Communicator::Callback& callback : callbacks) callback(comm);
}

}  // namespace

bool Communicator::can_recover() const {
    return state().membership.can_recover();
}

bool Communicator::is_replacement() const {
    return can_recover() && state().membership.launcher()->welcome().replacement;
}

std::uint32_t Communicator::epoch() const {
    return state().session->roster().epoch;
}

std::span<const int> Communicator::members() const {
    return state().session->roster().launch_ranks;
}

int Communicator::launch_rank() const {
    return members()[rank()];
}

Communicator& Communicator::recover(TimeLimit limit) {
    State& self = state();
    if (!can_recover()) throw Error("recover() needs rankrun's --on-failure shrink or respawn");
    if (self.recovering)
        throw Error("a recovery callback must not call recover(); let Revoked escape from it");
    const RecoveryScope scope(self.recovering, *self.membership.launcher());
    while (true) {
        self.session->abandon(std::make_exception_ptr(
            Revoked("epoch " + std::to_string(epoch()) + " ended with a call of recover()", epoch(), {})));
        if (!std::exchange(self.left_epoch, true)) run_callbacks(*this, self.before_recovery);
        auto next = self.membership.enter_after(epoch(), limit);
        next->links().inherit(self.session->links());
        self.session = std::move(next);
        self.left_epoch = false;
        try {
            run_callbacks(*this, self.after_recovery);
            return *this;
        } catch (const Revoked&) {
            continue;
        }
    }
}

bool Communicator::agree(bool yes, TimeLimit limit) {
    if (!can_recover()) return allreduce(yes ? 1 : 0, Reduce::min, limit) == 1;
    // Vote through the launcher, which gives every rank the same answer. A collective could succeed on some
    // ranks and fail on others.
    comm::Session& session = state().live_session();
    comm::LauncherChannel& launcher = *session.launcher();
    launcher.send(control::Vote{epoch(), yes});
    comm::Deadline deadline = state().deadline(limit, "agree");
    try {
        for (comm::Waiter waiter(session, deadline, comm::kNoPeer);; waiter.turn()) {
            if (const auto verdict = launcher.take_verdict(epoch())) return *verdict;
        }
    } catch (const Error&) {
        // A verdict that arrived before the revocation still counts, because other ranks may have acted on
        // it.
        if (const auto verdict = launcher.take_verdict(epoch())) return *verdict;
        session.abandon("agree() was given up");
        throw;
    }
}

void Communicator::before_recovery(Callback callback) {
    state().before_recovery.push_back(std::move(callback));
}

void Communicator::after_recovery(Callback callback) {
    state().after_recovery.push_back(std::move(callback));
}

void Communicator::expect_progress(std::chrono::milliseconds within) {
    if (comm::LauncherChannel* const launcher = state().membership.launcher())
        launcher->expect_progress(within);
}

}  // namespace rankrun
