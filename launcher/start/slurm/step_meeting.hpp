// Where the launchers of a Slurm step meet, unless an option names a place. They need a channel that only the
// job's user can read, because the hub's key travels through it. That is the step's PMIx if it has one, and
// otherwise a folder inside the home folder or the working folder, whichever the nodes are likelier to share.
#pragma once

#include "start/rendezvous/rendezvous.hpp"

namespace rankrun::launcher {

class StepMeeting {
public:
    /// `role` numbers this launcher among those that meet. The arguments must outlive this object.
    StepMeeting(const HubOptions& job, const RendezvousOptions& options, const Role& role,
                const os::Environment& environment);

    /// Whether the launchers meet through the step's PMIx, where every task must take part.
    bool takes_every_task() const { return uses_pmix_; }
    /// Waits until this launcher knows the place. Throws Error if the step offers none.
    const bootstrap::Options& backend();
    /// This object must outlive the result.
    Rendezvous rendezvous();
    /// Calls `meet`, which uses the backend, and returns its result. A PMIx client must not become or fork a
    /// PMIx server later, so with PMIx `meet` runs in a child process.
    std::string meet_apart(const std::function<std::string()>& meet);

    /// Calls `meet`. If that times out at a folder that the nodes are unlikely to share, the error says what
    /// to do.
    void advise_on_timeout(const Callback& meet) const;

    std::string way_out = "give -d with a folder that all nodes can write";  ///< for errors

private:
    [[noreturn]] void give_up(const std::string& why) const;

    const RendezvousOptions& options_;
    const Role& role_;
    const os::Environment& environment_;
    bootstrap::Options backend_;
    bool uses_pmix_ = false, lacks_folder_ = false, is_in_doubt_ = false;
};

/// For launchers that normally share a key through the home folder. If they are the tasks of a step whose
/// nodes do not share that folder, as in most containers, this returns a new secret that they all get through
/// the step. Otherwise it returns "".
std::string secret_of_step(const HubOptions& job, const os::Environment& environment);

}  // namespace rankrun::launcher
