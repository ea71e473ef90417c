// --debug: runs a rank under gdb, on a pseudo-terminal of its own. The user's keys arrive on stdin and are
// copied to that terminal. So Ctrl-C travels as a plain byte until it gets there, and becomes a signal for
// that rank alone.
#pragma once

#include "os/unique_fd.hpp"
#include "ranks/program.hpp"

namespace rankrun::launcher {

class Debugger {
public:
    /// Throws if gdb is not found or no pseudo-terminal is available.
    Debugger(const Program& debugged, const os::Environment& environment);

    const Program& program() const { return gdb_; }
    /// Returns the master of the pseudo-terminal.
    int terminal() const { return terminal_.get(); }
    /// Starts to copy keys from `input` to the terminal. Call this after the terminal's slave has been
    /// opened. From the first call on, this object and `input` must stay valid until the process exits.
    void type_from(int input);

private:
    Program gdb_;
    os::UniqueFd terminal_;
    bool typing_ = false;
};

}  // namespace rankrun::launcher
