// How a rank gets into an epoch: into the first through the bootstrap, into later ones through the launcher.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "rankrun/communicator.hpp"
#include "session.hpp"

namespace rankrun::comm {

class Membership {
public:
    /// Starts UCX. `launcher` may be null.
    Membership(std::unique_ptr<LauncherChannel> launcher, Waiting waiting, std::function<bool()> interrupted);

    std::unique_ptr<Session> enter_first(const bootstrap::Options& options, bool direct_modex);
    /// Enters an epoch after `epoch` that is not revoked yet. After a Timeout it may be called again.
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
    std::optional<Worker> offered_;  // named in a Join that has had no answer yet
    std::string backend_ = "launcher";
};

}  // namespace rankrun::comm
