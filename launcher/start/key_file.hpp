// The secret of launchers whose command line carries none.
#pragma once

#include "os/environment.hpp"

namespace rankrun::launcher {

struct SharedKey {
    std::string secret;
    std::string source;  ///< "RANKRUN_TOKEN", or the file
};

/// RANKRUN_TOKEN, else ~/.config/rankrun/key, which is made on first use. Throws Error if neither can be had.
SharedKey shared_key(const os::Environment& environment);

}  // namespace rankrun::launcher
