// A job's wishes, in the placement library's terms.
#pragma once

#include <rankrun/placement/plan.hpp>

#include "job/spec.hpp"
#include "os/environment.hpp"

namespace rankrun::launcher {

/// All that does not depend on the layout.
placement::Request request_for(const JobSpec& spec, const os::Environment& environment);

}  // namespace rankrun::launcher
