#include "session.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <utility>

#include "tags.hpp"

namespace rankrun::comm {
namespace {

const std::atomic<bool> kNoLauncherCalls = false;

}  // namespace

Session::Session(Surroundings surroundings, Worker worker, Roster roster, std::optional<bool> spin)
    : surroundings_(surroundings),
      worker_(std::move(worker)),
      handle_(worker_->get()),
      roster_(std::move(roster)),
      size_(roster_.size()),
      links_(handle_, roster_),
      spins_(spin.value_or(roster_.has_own_core)),
      attention_(launcher() != nullptr ? &launcher()->needs_attention() : &kNoLauncherCalls) {
    if (size_ > kMaxRanks) throw Error(fmt::format("a communicator holds at most {} ranks", kMaxRanks));
}

Session::~Session() {
    abandon("it was closed");
    if (worker_) surroundings_.workers.retire(std::move(*worker_));
}

void Session::attend() {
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

void Session::reject_rank(int peer) const {
    throw InvalidRank(fmt::format("there is no rank {}; the ranks are 0 to {}", peer, size_ - 1));
}

bool Session::has_finished(int peer) const {
    return launcher() != nullptr && launcher()->has_finished(roster_.launch_ranks[peer]);
}

bool Session::has_sends_under_way(std::optional<int> to) const {
    return std::any_of(tenants_.begin(), tenants_.end(),
                       [to](Tenant* tenant) { return tenant->is_sending(to); });
}

void Session::abandon(const char* cause) noexcept {
    if (fault_) return;
    // A revocation is the better explanation, and tells the program what to do.
    if (auto revoked = launcher() != nullptr ? launcher()->revocation(roster_.epoch) : std::nullopt) {
        abandon(std::make_exception_ptr(std::move(*revoked)));
    } else {
        abandon(std::make_exception_ptr(Error(std::string("the communicator is unusable since ") + cause)));
    }
}

void Session::abandon(const std::exception_ptr& reason) noexcept {
    if (fault_) return;
    fault_ = reason;
    bool under_way = false;
    for (Tenant* const tenant : std::exchange(tenants_, {})) {
        const Tenant::Residue residue = tenant->release_handles();
        if (residue == Tenant::Residue::outgoing) surroundings_.beacon.retract_sends(roster_.epoch);
        under_way = under_way || residue != Tenant::Residue::none;
        tenant->session_ = nullptr;
        tenant->eviction_ = reason;
    }
    if (!under_way || handles_lent_) return;

    // A network card goes on with a transfer whether or not anyone progresses the worker.
    try {
        surroundings_.workers.tidy();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): recover() tries again, and reports it
    }
    links_.forget_endpoints();
    worker_.reset();
}

}  // namespace rankrun::comm
