#include "session.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <utility>

#include "tags.hpp"
#include "ucx/log.hpp"

namespace rankrun::comm {
namespace {

constexpr std::chrono::milliseconds kTimeToStopTransfers{20};
const std::atomic<bool> kNoLauncherCalls = false;

}  // namespace

Session::Session(Surroundings surroundings, Worker worker, Roster roster, std::optional<bool> spin)
    : surroundings_(std::move(surroundings)),
      worker_(std::move(worker)),
      roster_(std::move(roster)),
      size_(roster_.size()),
      links_(worker_.get(), roster_, surroundings_.address_of),
      spins_(spin.value_or(roster_.has_own_core)),
      attention_(launcher() != nullptr ? &launcher()->needs_attention() : &kNoLauncherCalls) {
    if (size_ > kMaxRanks) throw Error(fmt::format("a communicator holds at most {} ranks", kMaxRanks));
}

Session::~Session() {
    abandon("it was closed");
    surroundings_.workers.retire(std::move(worker_));
}

[[gnu::noinline]] void Session::attend() {
    if (LauncherChannel* const channel = launcher()) {
        channel->clear_attention();
        try {
            channel->throw_if_lost();
            if (auto revoked = channel->revocation(roster_.epoch)) throw std::move(*revoked);
        } catch (const Error&) {
            abandon(std::current_exception());
            throw;
        }
        if (!fault_ && channel->take_reminder()) surroundings_.workers.tidy();
    }
    if (fault_) std::rethrow_exception(fault_);
}

[[gnu::noinline]] void Session::reject_rank(int peer) const {
    throw InvalidRank(fmt::format("there is no rank {}; the ranks are 0 to {}", peer, size_ - 1));
}

bool Session::has_finished(int peer) const {
    return launcher() != nullptr && launcher()->has_finished(roster_.launch_ranks[peer]);
}

bool Session::has_sends_under_way(std::optional<int> to) const {
    return std::any_of(owners_.begin(), owners_.end(), [to](const HandleOwner* owner) {
        const auto transfer = owner->under_way();
        return transfer && transfer->is_send && to.value_or(transfer->peer) == transfer->peer;
    });
}

void Session::abandon(const char* cause) noexcept {
    if (fault_) return;
    // If the epoch is revoked, report that instead: it explains more, and tells the program to recover.
    if (auto revoked = launcher() != nullptr ? launcher()->revocation(roster_.epoch) : std::nullopt) {
        abandon(std::make_exception_ptr(std::move(*revoked)));
    } else {
        abandon(std::make_exception_ptr(Error(std::string("the communicator is unusable since ") + cause)));
    }
}

void Session::abandon(const std::exception_ptr& reason) noexcept {
    if (fault_) return;
    fault_ = reason;
    stop_transfers();
    for (HandleOwner* const owner : std::exchange(owners_, {})) {
        owner->release_handles();
        owner->session_ = nullptr;
        owner->why_ended_ = reason;
    }
}

// Ends all pending transfers. A network card continues a transfer even if nobody progresses the worker, and
// UCX may abort if a worker is destroyed during one. The only way to end a transfer is to force its endpoint
// closed.
void Session::stop_transfers() noexcept {
    const MutedUcxLog muted;
    for (HandleOwner* const owner : owners_) owner->withdraw();
    if (has_sends_under_way()) surroundings_.beacon.retract_sends(roster_.epoch);
    if (!worker_.is_safe_to_close()) {
        worker_.mark_stuck();
        if (surroundings_.workers.context().moves_only_with_progress()) return;
    }
    const auto is_busy = [](const HandleOwner* owner) { return owner->under_way().has_value(); };
    for (const HandleOwner* const owner : owners_) {
        const auto transfer = owner->under_way();
        if (!transfer) continue;
        if (transfer->peer >= 0) links_.sever(transfer->peer);
        for (int peer = 0; transfer->peer < 0 && peer < size_; ++peer) {
            if (transfer->peer == kAnySource || links_[peer].endpoint != nullptr) links_.sever(peer);
        }
    }
    for (Deadline deadline(kTimeToStopTransfers, ""); std::any_of(owners_.begin(), owners_.end(), is_busy);) {
        if (ucp_worker_progress(worker()) == 0 && deadline.passed(Clock::now())) return worker_.mark_stuck();
    }
}

}  // namespace rankrun::comm
