// The result of one round of exchange. In the file and env backends, rank 0 decides it and sends it to the
// other ranks.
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

    /// Returns the shares if the round succeeded. Otherwise throws Timeout or Error.
    std::vector<std::string> take() {
        if (kind == Kind::timeout) throw Timeout(message);
        if (kind != Kind::done) throw Error(message);
        return std::move(shares);
    }
};

}  // namespace rankrun::bootstrap
