// Reads along with a PMIx client's connection. The form is private to OpenPMIx, so this learns only what no
// callback of the server library tells:
//
// - Whose connection it is, and of which PMIx, before the library runs. A stranger must not start the server,
// nor
//   reach it.
// - That one rank has entered a fence. The library calls its host only once all local ranks have, which is
//   never if one has exited without joining.
// - Whether the client waits for other ranks. See gate.hpp for why that matters.
//
// It changes nothing, and a stream that it cannot read simply teaches it nothing. The form is the same from
// OpenPMIx 3 to 6: a 16-byte header with a tag in its second word and the body's length in its third, then
// the body. The first body is the connection request; each later one starts with a command, and its reply has
// its tag.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>

namespace rankrun::launcher {

class PmixParser {
public:
    PmixParser(std::string pmix_namespace, int job_ranks);

    /// Throws ProtocolError unless the stream starts with a request to connect to this namespace.
    void read(std::string_view bytes);
    void read_replies(std::string_view bytes);

    /// Known once the connection request is whole.
    std::optional<int> rank() const { return rank_; }
    /// The major version of its library; 0 if unknown.
    int version() const { return version_; }
    /// Those over the whole job that it has entered.
    int fences() const { return fences_; }
    bool waits_for_ranks() const { return !waits_.empty(); }
    /// Whether it has sent a command, and the server has answered its latest.
    bool answered() const { return commanded_ && !unanswered_; }

private:
    struct Message {
        std::string header, start;  // of the body
        std::size_t body_left = 0;
    };
    bool complete(Message& message, std::string_view& bytes) const;
    void read_request();
    void read_command();

    std::string namespace_;
    int job_ranks_, fences_ = 0, version_ = 0;
    std::optional<int> rank_;
    bool commanded_ = false;
    std::optional<std::uint32_t> unanswered_;
    std::set<std::uint32_t> waits_;  // tags
    Message sent_, reply_;
};

/// Clients of PMIx 4.2 end their connection request with a spare byte, which PMIx 6 logs as an error.
std::string without_padding(std::string request);

}  // namespace rankrun::launcher
