// Translates the user's options and variables into a request to the placement library.
#pragma once

#include <rankrun/placement/plan.hpp>

#include "job/options.hpp"
#include "os/environment.hpp"

namespace rankrun::launcher {

placement::Request request_for(const PlacementOptions& options, const std::vector<App>& apps,
                               const os::Environment& environment);

/// Limits the request to the GPUs that the scheduler has granted, if it has named any.
placement::Request narrowed(placement::Request request, const std::optional<std::string>& granted);

}  // namespace rankrun::launcher
