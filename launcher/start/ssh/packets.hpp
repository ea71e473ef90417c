// Keeps the relay's messages apart from whatever else is written to its stdout, as by a background job of a
// login script. The relay cuts them into packets that are small enough for a pipe to keep whole, and the
// starter drops what lies between the packets.
#pragma once

#include <deque>
#include <string>

#include "io/event_loop.hpp"

namespace rankrun::launcher::ssh {

class PacketWriter {
public:
    PacketWriter(EventLoop& loop, int fd, Callback on_finished, Callback on_error);

    void write(std::string_view bytes);
    bool finished() const { return packets_.empty(); }

private:
    void flush();

    int fd_;
    Callback on_finished_, on_error_;
    Watch writable_;
    std::deque<std::string> packets_;
};

/// Removes the whole packets, and whatever precedes them, from `received`. Returns their contents.
std::string unpack(std::string& received);

}  // namespace rankrun::launcher::ssh
