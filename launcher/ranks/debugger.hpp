// --debug: a rank under gdb, on a terminal of its own. The keys come on stdin, so Ctrl-C is a byte until it
// reaches that terminal, and then a signal to that rank alone.
#pragma once

#include "os/unique_fd.hpp"
#include "ranks/program.hpp"

namespace rankrun::launcher {

class Debugger {
public:
    /// Throws if there is no gdb, or no terminal to be had.
    Debugger(const Program& debugged, const os::Environment& environment);

    const Program& program() const { return gdb_; }
    /// Its master.
    int terminal() const { return terminal_.get(); }
    /// Once its other end is open. From the first call on, this object and `input` must last until the exit.
    void type_from(int input);

private:
    Program gdb_;
    os::UniqueFd terminal_;
    bool typing_ = false;
};

}  // namespace rankrun::launcher
