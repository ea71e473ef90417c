// Reads along with what a PMIx client sends, to learn what the server library does not tell its host: that
// one rank has entered a fence. It changes nothing, and a stream that it cannot read simply teaches it
// nothing.
//
// The form is the same from OpenPMIx 3 to 6: a 16-byte header whose third word is the body's length, then the
// body. The first body is the connection request; each later one starts with a command.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "serve/services.hpp"

namespace rankrun::launcher {

class PmixTap {
public:
    PmixTap(std::string pmix_namespace, int job_ranks);

    /// Throws ProtocolError unless the stream starts with a request to connect to this namespace.
    void read(std::string_view bytes);

    /// Known once the connection request is whole.
    std::optional<int> rank() const { return rank_; }
    const Progress& progress() const { return progress_; }

private:
    void read_header();
    void read_request();
    void read_command();

    std::string namespace_;
    int job_ranks_;
    std::optional<int> rank_;
    Progress progress_;
    std::string header_, start_;  // of the current message
    std::size_t body_left_ = 0;
};

/// Clients of PMIx 4.2 end their connection request with a spare byte, which PMIx 6 logs as an error.
std::string without_padding(std::string request);

}  // namespace rankrun::launcher
