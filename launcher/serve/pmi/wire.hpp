// Parses and encodes PMI messages. A message is a command with keys and values, in one of three forms:
//
//     PMI-1          cmd=get kvsname=job key=k\n
//     PMI-1 spawn    mcmd=spawn\n  key=value\n ...  endcmd\n
//     PMI-2          18    cmd=kvs-get;key=k;
//
// A PMI-2 message starts with its length in six characters, and a ';' in a value is doubled.
//
// One stream may contain all three forms, because PMI-2 begins with PMI-1's init, and because a rank's next
// program starts over on the same socket.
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

    /// Returns the first value of `key`.
    std::optional<std::string> find(std::string_view key) const;
    std::string text(std::string_view key) const { return find(key).value_or(""); }
    /// Returns nothing unless the value is a number that fits in an int.
    std::optional<int> number(std::string_view key) const;
    std::string encode() const;
};

class PmiReader {
public:
    /// Returns the messages that `bytes` complete. Throws ProtocolError if a message is malformed or too
    /// long.
    std::vector<PmiMessage> read(std::string_view bytes);

private:
    std::optional<PmiMessage> take(std::string_view& rest);

    std::string partial_;
    std::size_t searched_ = 0;  // how much of partial_ has been searched for the end of the message
};

}  // namespace rankrun::launcher
