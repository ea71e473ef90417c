// Enters a rank into an epoch. The first epoch is entered through the bootstrap library, and later ones
// through the launcher.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "rankrun/communicator.hpp"
#include "session.hpp"

namespace rankrun::comm {

class Membership {
public:
    /// Initializes UCX. `launcher` may be null.
    Membership(std::unique_ptr<LauncherChannel> launcher, Waiting waiting, std::function<bool()> interrupted);

    std::unique_ptr<Session> enter_first(const bootstrap::Options& options, bool direct_modex);
    /// Joins the first epoch after `epoch` that is not already revoked. May be called again after a Timeout.
    std::unique_ptr<Session> enter_after(std::uint32_t epoch, TimeLimit limit);

    LauncherChannel* launcher() const { return launcher_.get(); }
    bool can_recover() const { return launcher_ && launcher_->welcome().recovers; }
    void keep_no_spare() { workers_.keep_no_spare(); }
    const Context& context() const { return workers_.context(); }
    const std::string& backend() const { return backend_; }

private:
    std::unique_ptr<Session> meet_through_bootstrap(bootstrap::Options options, bool direct_modex = false);
    bool first_epoch_revoked_within(Clock::duration time);
    control::Epoch await_epoch(Deadline& deadline);
    std::unique_ptr<Session> open_session(Worker worker, Roster roster, AddressOf address_of = {});

    std::unique_ptr<LauncherChannel> launcher_;
    std::optional<bool> spin_;
    std::function<bool()> interrupted_;  // never empty
    Beacon beacon_;
    WorkerSupply workers_;
    std::optional<Worker> offered_;  // the worker whose address is in a Join that is still unanswered
    std::string backend_ = "launcher";
};

}  // namespace rankrun::comm
