#include "membership.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <utility>

#include "sleep.hpp"

namespace rankrun::comm {
namespace {

// The delay from entering an epoch to WorkerSupply::tidy(). Creating and destroying workers is slow, and
// would otherwise hold up the program's first steps in the epoch.
constexpr std::chrono::milliseconds kTidyAfter{100};
// How long to wait for a Revoke after the bootstrap fails. A rank's death can break the bootstrap just before
// the launcher notices it.
constexpr std::chrono::seconds kRevokeAfterBrokenBootstrap{3};
// Extra time for the launcher to kill the ranks that miss its recovery deadline, and to continue without
// them.
constexpr std::chrono::seconds kEpochMargin{30};

}  // namespace

Membership::Membership(std::unique_ptr<LauncherChannel> launcher, Waiting waiting,
                       std::function<bool()> interrupted)
    : launcher_(std::move(launcher)), interrupted_(std::move(interrupted)), workers_(can_recover()) {
    if (!interrupted_) interrupted_ = [] { return false; };
    if (waiting != Waiting::automatic) spin_ = waiting == Waiting::spin;
}

std::unique_ptr<Session> Membership::enter_first(const bootstrap::Options& options, bool direct_modex) {
    if (!can_recover()) return meet_through_bootstrap(options, direct_modex);
    const control::Welcome& welcome = launcher_->welcome();
    if (!welcome.replacement && welcome.epoch == 0) {
        try {
            auto session = meet_through_bootstrap(options);
            if (!first_epoch_revoked_within({})) return session;
        } catch (const Interrupted&) {
            if (!first_epoch_revoked_within({})) throw;
        } catch (const Error&) {
            if (!first_epoch_revoked_within(kRevokeAfterBrokenBootstrap)) throw;
        }
    }
    backend_ = "launcher";
    return enter_after(welcome.epoch, std::nullopt);
}

bool Membership::first_epoch_revoked_within(Clock::duration time) {
    for (const Clock::time_point end = Clock::now() + time; launcher_;) {
        launcher_->throw_if_lost();
        if (launcher_->revocation(0)) return true;
        if (Clock::now() >= end) break;
        launcher_->await_news(end - Clock::now());
    }
    return false;
}

std::unique_ptr<Session> Membership::meet_through_bootstrap(bootstrap::Options options, bool direct_modex) {
    options.interrupted = [this, users = std::move(options.interrupted)] {
        return (launcher_ && (launcher_->is_lost() || launcher_->revocation(0))) || (users && users()) ||
               interrupted_();
    };
    Worker worker = workers_.take();
    std::vector<Member> members;
    AddressOf address_of;
    int rank = 0;
    try {
        const auto backend = bootstrap::connect(options);
        backend_ = backend->name();
        rank = backend->rank();
        if (launcher_ && !launcher_->describes(rank, backend->size())) {
            // RANKRUN_CONTROL belongs to an outer job. It was inherited through another launcher, such as
            // mpirun.
            launcher_->send(control::Leave{});
            launcher_.reset();
        }
        const bool withholds = direct_modex && launcher_ && backend_ == "pmix";
        const std::string address = write_address(beacon_.address(), withholds ? "" : worker.address());
        for (const bootstrap::Bytes& bytes : backend->allgather(std::as_bytes(std::span(address)))) {
            members.push_back({static_cast<int>(members.size()), 0,
                               read_address({reinterpret_cast<const char*>(bytes.data()), bytes.size()})});
        }
        if (std::any_of(members.begin(), members.end(),
                        [](const Member& each) { return each.address.worker.empty(); }))
            address_of = deposit_address(worker.address(), options);
        members.at(rank).address.worker = worker.address();
    } catch (const Error&) {
        workers_.retire(std::move(worker));  // some peers may already be connecting to it
        if (launcher_) launcher_->throw_if_lost();
        throw;
    }
    return open_session(std::move(worker), Roster(0, std::move(members), rank), std::move(address_of));
}

std::unique_ptr<Session> Membership::enter_after(std::uint32_t epoch, TimeLimit limit) {
    const auto launchers_limit = representable(std::chrono::milliseconds(launcher_->welcome().recovery_ms));
    Deadline deadline(limit.value_or(2 * launchers_limit + kEpochMargin), "recover");
    while (true) {
        if (!offered_) {
            offered_ = workers_.take();
            launcher_->send(control::Join{epoch, write_address(beacon_.address(), offered_->address())});
        }
        const control::Epoch next = await_epoch(deadline);
        Worker worker = *std::exchange(offered_, std::nullopt);
        epoch = next.epoch;
        if (launcher_->revocation(epoch)) {
            workers_.retire(std::move(worker));
            if (!limit) deadline = Deadline(2 * launchers_limit + kEpochMargin, "recover");
            continue;
        }
        std::vector<Member> members;
        for (const control::Member& member : next.members) {
            members.push_back({member.rank, member.incarnation, read_address(member.address)});
        }
        return open_session(std::move(worker), Roster(epoch, std::move(members), launcher_->launch_rank()));
    }
}

control::Epoch Membership::await_epoch(Deadline& deadline) {
    while (true) {
        if (auto next = launcher_->take_epoch()) return std::move(*next);
        launcher_->throw_if_lost();
        if (deadline.passed(Clock::now())) {
            throw Timeout(fmt::format("launch rank {} waited {} s for the other survivors to call recover()",
                                      launcher_->launch_rank(), deadline.seconds()));
        }
        if (interrupted_()) throw Interrupted("recover() was interrupted");
        launcher_->await_news(std::min<Clock::duration>(deadline.left(Clock::now()), kLongestSleep));
    }
}

std::unique_ptr<Session> Membership::open_session(Worker worker, Roster roster, AddressOf address_of) {
    if (can_recover()) launcher_->remind_after(kTidyAfter);
    return std::make_unique<Session>(
        Session::Surroundings{workers_, beacon_, launcher_.get(), std::move(address_of), interrupted_},
        std::move(worker), std::move(roster), spin_);
}

}  // namespace rankrun::comm
