// Opens pseudo-terminals for ranks, and puts the user's own terminal into raw mode.
#pragma once

#include <termios.h>

#include "os/unique_fd.hpp"

namespace rankrun::launcher {

/// Returns the master of a new pseudo-terminal, or an empty descriptor if the system has none left.
os::UniqueFd open_pseudo_terminal();
/// Opens the slave of a pseudo-terminal. Its output processing is turned off, because the user's real
/// terminal adds the carriage returns.
os::UniqueFd open_slave(int master);

/// While this object exists, the terminal on stdin delivers each key at once and does not echo it. Ctrl-C and
/// Ctrl-Z arrive as ordinary bytes.
class RawKeys {
public:
    RawKeys();
    RawKeys(const RawKeys&) = delete;
    RawKeys& operator=(const RawKeys&) = delete;
    ~RawKeys();

private:
    termios before_{};
    bool changed_ = false;
};

}  // namespace rankrun::launcher
