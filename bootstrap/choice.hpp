// Which backend a process would use, and why: a pure function, so it can be explained without joining a job.
#pragma once

#include <optional>
#include <string>

#include "identity.hpp"
#include "os/environment.hpp"
#include "os/sockets.hpp"
#include "rankrun/bootstrap.hpp"

namespace rankrun::bootstrap {

struct Choice {
    std::string backend;  ///< what carries the exchange: pmix, file, env or single
    std::string reason;   ///< a phrase to follow "because"
    /// Always known for file, env and single. For pmix, the server must agree with its size.
    std::optional<Place> place;

    std::string directory;  ///< for file
    int own_levels = 0;    ///< how many of the last folders in that path belong to rankrun, whoever made them
    os::Endpoint address;  ///< for env
    std::string token;     ///< for env
};

/// Throws Error, with the way out, if the process has peers and no backend could reach them.
Choice choose(const os::Environment& environment, const Options& options = {}, const Process& process = {});

}  // namespace rankrun::bootstrap
