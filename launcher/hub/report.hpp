// The --report file: one JSON object a line, each written as its event happens.
#pragma once

#include <initializer_list>
#include <string>
#include <variant>
#include <vector>

#include "os/unique_fd.hpp"

namespace rankrun::launcher {

class Report {
public:
    using Value = std::variant<int, std::string, std::vector<int>, std::vector<std::string>>;
    using Fields = std::initializer_list<std::pair<const char*, Value>>;

    /// Until this is called, events go nowhere.
    void open(const std::string& path);
    /// After a failed write, events go nowhere, and take_error() says why.
    void write(const char* event, Fields fields);
    std::string take_error() { return std::exchange(error_, {}); }

private:
    std::string path_, error_;
    os::UniqueFd file_;
    bool first_ = true;
};

}  // namespace rankrun::launcher
