// Decides which backend a process would use, and why. choose() is a pure function, so the choice can be
// explained without joining a job.
#pragma once

#include <optional>
#include <string>

#include "identity.hpp"
#include "os/environment.hpp"
#include "os/sockets.hpp"
#include "rankrun/bootstrap.hpp"

namespace rankrun::bootstrap {

struct Choice {
    std::string backend;  ///< the transport to open: pmix, file, env or single
    std::string reason;   ///< why it was chosen, as a phrase that follows "because"
    /// The rank and job size. Always set for file, env and single. For pmix it is optional, and the server's
    /// job must have the same size.
    std::optional<Place> place;

    std::string directory;  ///< the file backend's folder
    /// How many trailing components of `directory` belong to rankrun, and may be removed when empty,
    /// whichever process created them.
    int own_levels = 0;
    os::Endpoint address;  ///< the env backend's address
    std::string token;     ///< the env backend's token
};

/// Chooses the backend. Throws Error, with advice, if the process has peers that no backend can reach.
Choice choose(const os::Environment& environment, const Options& options = {}, const Process& process = {});

}  // namespace rankrun::bootstrap
