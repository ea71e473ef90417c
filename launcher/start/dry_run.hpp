// --dry-run: what would be started, worked out without starting or meeting anything.
#pragma once

#include "start/context.hpp"

namespace rankrun::launcher {

/// The text for stdout: this launcher's plan, or inside an allocation the srun command. Warnings go to
/// stderr.
std::string dry_run(const JobSpec& spec, const Context& context, const os::Environment& inherited);

}  // namespace rankrun::launcher
