// How launchers find each other. The scheme is always the same: node 0 listens and publishes its contact
// info, and every other launcher looks that up and connects. The hub's listener then admits the launcher, and
// gives it a number if it has none yet.
//
// Only the place where the contact info is published differs. It is a backend of the bootstrap library
// (backend.cpp), a rendezvous server that node 0 runs (server.cpp), or the ssh session that started the
// launcher (start/ssh).
#pragma once

#include <rankrun/bootstrap.hpp>

#include "agent/setup.hpp"

namespace rankrun::launcher {

struct Rendezvous {
    HubListener hub;  ///< only on node 0, and only if there are other launchers
    /// Publishes `own` on node 0, and calls `deliver` with node 0's contact info. It runs in the front,
    /// because one process cannot be both Slurm's PMIx client and the PMIx server of its own ranks.
    std::function<void(const ContactInfo& own, const std::function<void(const ContactInfo&)>& deliver)> meet;
    StartHooks hooks;
};

/// Chooses the bootstrap backend, or throws Error if the launchers have no place to meet. `fallback` is the
/// backend to use if no option selects one.
bootstrap::Options backend_options(const HubOptions& job, const RendezvousOptions& options, const Role& role,
                                   const os::Environment& environment, const std::string& fallback = "");
/// Returns the backend's `interrupted` callback. After 5 s it also prints a notice, which ends with `advice`.
std::function<bool()> rendezvous_interruption(const HubOptions& job, const Role& role, const char* advice);
/// The rendezvous for launchers that know their numbers. `one_host` means that all are known to be on this
/// host.
Rendezvous meet_through_backend(const bootstrap::Options& backend, const RendezvousOptions& options,
                                const Role& role, const os::Environment& environment, bool one_host);

/// Takes part in that rendezvous without being a launcher, for a backend that waits for every task of a step.
void witness_meeting(const bootstrap::Options& backend);

/// The rendezvous for launchers that may all run the same command line. Waits until enough launchers have
/// joined, and then sets role.launcher and role.launchers.
Rendezvous meet_at_server(const HubOptions& job, const RendezvousOptions& options, Role& role,
                          const os::Environment& environment);

/// Derives the key for the links under the env backend. That backend's traffic can be overheard and altered,
/// so the value that was `exchanged` through it must not be the key itself.
std::string derive_link_key(std::string_view token, std::string_view exchanged);

/// Returns the name that the user gave the job, or "". Inside a rank, RANKRUN_JOB_ID names the outer job, and
/// is ignored.
inline std::string given_job_name(const os::Environment& environment) {
    return environment.has("RANKRUN_RANK") ? "" : environment.text("RANKRUN_JOB_ID");
}

}  // namespace rankrun::launcher
