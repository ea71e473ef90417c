// The three forms of a PMI message, each a command with keys and values:
//
//     PMI-1           cmd=get kvsname=job key=k\n
//     its spawn       mcmd=spawn\n  key=value\n ...  endcmd\n
//     PMI-2           18    cmd=kvs-get;key=k;      six characters of length; a ';' in a value is doubled
//
// One stream may hold all three: PMI-2 opens with PMI-1's init, and a rank's next program starts afresh.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rankrun::launcher {

constexpr std::size_t kLongestPmiMessage = std::size_t{1} << 20;

struct PmiMessage {
    using Pairs = std::vector<std::pair<std::string, std::string>>;

    int version = 1;
    std::string command;
    Pairs pairs;

    /// The first value of a key.
    std::optional<std::string> find(std::string_view key) const;
    std::string text(std::string_view key) const { return find(key).value_or(""); }
    /// Nothing unless it is a number that fits.
    std::optional<int> number(std::string_view key) const;
    std::string encode() const;
};

class PmiReader {
public:
    /// The messages that these bytes complete. Throws ProtocolError on one that is malformed or too long.
    std::vector<PmiMessage> read(std::string_view bytes);

private:
    std::optional<PmiMessage> take(std::string_view& rest);

    std::string partial_;
    std::size_t searched_ = 0;  // of that, for the message's end
};

}  // namespace rankrun::launcher
