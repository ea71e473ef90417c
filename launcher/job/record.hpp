// One line of the --report file.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "job/sights.hpp"

namespace rankrun::launcher {

struct Record {
    using Value =
        std::variant<int, std::string, std::vector<int>, std::vector<std::string>, std::vector<StackGroup>>;
    const char* event;
    std::vector<std::pair<const char*, Value>> values;
};

}  // namespace rankrun::launcher
