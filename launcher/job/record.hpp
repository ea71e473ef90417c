// One line of the --report file.
#pragma once

#include <string>
#include <variant>
#include <vector>

namespace rankrun::launcher {

struct Record {
    using Value = std::variant<int, std::string, std::vector<int>, std::vector<std::string>>;
    const char* event;
    std::vector<std::pair<const char*, Value>> values;
};

}  // namespace rankrun::launcher
