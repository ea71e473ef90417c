// A stack, as an unwinder or py-spy gives it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace rankrun::launcher {

struct Frame {
    std::string function;  ///< empty if it has no name
    std::string module;    ///< the program or library, without its folder; empty for Python
    std::string file;
    int line = 0;
    std::uint64_t offset = 0;  ///< in the module
    void fields(auto& io) { io(function, module, file, line, offset); }
};

/// Innermost first.
using Stack = std::vector<Frame>;

}  // namespace rankrun::launcher
