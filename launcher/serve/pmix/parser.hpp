// Parses the traffic between a PMIx client and the server library as it passes through the proxy. The wire
// format is private to OpenPMIx, so the parser extracts only what no callback of the server library provides:
//
// - The client's rank and PMIx version, before the library is running. An unauthenticated peer must neither
//   start the server nor reach it.
// - That a single rank has entered a fence. The library calls its host only once all local ranks have
//   entered, which never happens if one of them has exited without joining.
// - Whether the client is waiting for other ranks. proxy.hpp explains why that matters.
//
// The parser never changes the stream, and learns nothing from messages that it does not understand.
//
// The format is the same in OpenPMIx 3 to 6. A message is a 16-byte header followed by a body. The header's
// second 32-bit word is a tag, and its third is the body's length. The first body is the connection request.
// Each later body starts with a command, and the reply to a command carries the same tag.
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

    /// Reads bytes from the client. Throws ProtocolError unless the stream starts with a request to connect
    /// to this namespace.
    void read(std::string_view bytes);
    void read_replies(std::string_view bytes);

    /// Returns the client's rank, which is known once the whole connection request has arrived.
    std::optional<int> rank() const { return rank_; }
    /// Returns the major version of the client's library, or 0 if it is unknown.
    int version() const { return version_; }
    /// Returns how many whole-job fences the client has entered.
    int fences() const { return fences_; }
    bool waits_for_ranks() const { return !waits_.empty(); }
    /// Returns whether the client has sent a command, and the server has answered the latest one.
    bool answered() const { return commanded_ && !unanswered_; }

private:
    struct Message {
        std::string header, start;  // `start` is the beginning of the body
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
    std::set<std::uint32_t> waits_;  // the tags of the unanswered commands that wait for other ranks
    Message sent_, reply_;
};

/// Removes the extra byte that PMIx 4.2 clients put at the end of their connection request, because PMIx 6
/// logs it as an error.
std::string without_padding(std::string request);

}  // namespace rankrun::launcher
