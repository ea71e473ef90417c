// How a round ended. In the file and env backends rank 0 decides that, and tells the others.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "rankrun/error.hpp"

namespace rankrun::bootstrap {

struct Outcome {
    enum class Kind : std::uint8_t { done, timeout, failure };

    Kind kind = Kind::done;
    std::string message;
    std::vector<std::string> shares;
    void fields(auto& io) { io(kind, message, shares); }

    /// The shares of a round that was done; else throws.
    std::vector<std::string> take() {
        if (kind == Kind::timeout) throw Timeout(message);
        if (kind != Kind::done) throw Error(message);
        return std::move(shares);
    }
};

}  // namespace rankrun::bootstrap
