// How launchers find the hub: one exchange through the bootstrap library. The front does it, because one
// process cannot be both Slurm's PMIx client and its own ranks' PMIx server.
#pragma once

#include <functional>
#include <rankrun/bootstrap.hpp>

#include "link/invitation.hpp"
#include "start/context.hpp"

namespace rankrun::launcher {

/// Whether launchers that meet through a backend are known to be on one host.
bool meets_on_one_host(const JobSpec& spec, const Context& context, const os::Environment& environment);

/// The backend's settings for this launcher. A signal to stop interrupts its waits.
bootstrap::Options meeting_options(const JobSpec& spec, const Context& context);

/// The link's key under the env backend. That backend's traffic can be overheard and altered, so the value
/// that was `exchanged` through it must not be the key itself.
std::string derive_link_key(std::string_view token, std::string_view exchanged);

/// Calls `deliver` with node 0's invitation as soon as it is known; leaving the backend can take longer.
void meet(const bootstrap::Options& backend, const Invitation& own, const os::Environment& environment,
          const std::function<void(const Invitation&)>& deliver);

/// The name that the user gave the job in RANKRUN_JOB_ID, or "".
std::string given_job_name(const os::Environment& environment);

}  // namespace rankrun::launcher
