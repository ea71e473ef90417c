#include "start/ssh/packets.hpp"

#include <poll.h>
#include <unistd.h>
#include <climits>

namespace rankrun::launcher::ssh {
namespace {

// A packet is this mark, two bytes for the size of its contents, and the contents.
constexpr std::string_view kPacketMark = "\001\376rk\002\375";
constexpr std::size_t kPacketHeader = kPacketMark.size() + 2;

}  // namespace

PacketWriter::PacketWriter(EventLoop& loop, int fd, Callback on_finished, Callback on_error)
    : fd_(fd),
      on_finished_(std::move(on_finished)),
      on_error_(std::move(on_error)),
      writable_(loop, fd, Watch::For::writing, [this] { flush(); }) {}

void PacketWriter::write(std::string_view bytes) {
    while (!bytes.empty()) {
        const std::size_t size = std::min(bytes.size(), PIPE_BUF - kPacketHeader);
        packets_.emplace_back(kPacketMark)
            .append({static_cast<char>(size >> 8), static_cast<char>(size & 0xff)})
            .append(bytes.substr(0, size));
        bytes.remove_prefix(size);
    }
    if (!writable_.active()) flush();
}

// The descriptor stays blocking, since others share it. A write of this size does not block once poll()
// allows it.
void PacketWriter::flush() {
    for (pollfd room{.fd = fd_, .events = POLLOUT}; !packets_.empty(); packets_.pop_front()) {
        if (::poll(&room, 1, 0) != 1) return writable_.start();
        if (::write(fd_, packets_[0].data(), packets_[0].size()) == std::ssize(packets_[0])) continue;
        if (errno == EAGAIN) return writable_.start();
        packets_.clear();
        writable_.stop();
        return on_error_();
    }
    writable_.stop();
    on_finished_();
}

std::string unpack(std::string& received) {
    std::string contents;
    std::size_t done = 0;
    while (true) {
        const std::size_t start = received.find(kPacketMark, done);
        done = start != std::string::npos
                   ? start
                   : std::max(done + kPacketMark.size(), received.size()) - kPacketMark.size();
        if (start == std::string::npos || start + kPacketHeader > received.size()) break;
        const auto byte = [&](std::size_t at) {
            return std::size_t{static_cast<unsigned char>(received[start + at])};
        };
        const std::size_t size = byte(kPacketHeader - 2) << 8 | byte(kPacketHeader - 1);
        if (start + kPacketHeader + size > received.size()) break;
        contents.append(received, start + kPacketHeader, size);
        done = start + kPacketHeader + size;
    }
    received.erase(0, done);
    return contents;
}

}  // namespace rankrun::launcher::ssh
