// Terminals: new ones for ranks, and the user's own.
#pragma once

#include <termios.h>

#include "os/unique_fd.hpp"

namespace rankrun::launcher {

/// The master of a new pseudo-terminal, or nothing if the system has none to spare.
os::UniqueFd open_pseudo_terminal();
/// Its other end, which leaves output as it is: the real terminal adds the carriage returns.
os::UniqueFd open_slave(int master);

/// While this lives, the terminal on stdin passes each key on at once, Ctrl-C and Ctrl-Z too, and shows none.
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
