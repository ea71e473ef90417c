#include "io/descriptor_passing.hpp"

#include <sys/socket.h>
#include <array>
#include <cstring>

namespace rankrun::launcher {
namespace {

constexpr std::size_t kLargestBatch = 4;

// A batch travels with one byte of data, which keeps the batches on a stream apart.
struct Batch {
    char byte = 0;
    iovec data{&byte, 1};
    alignas(cmsghdr) std::array<char, CMSG_SPACE(kLargestBatch * sizeof(int))> control{};
    msghdr header{
        .msg_iov = &data, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
};

}  // namespace

bool send_descriptors(int socket, const std::vector<int>& descriptors) {
    const std::size_t size = std::min(descriptors.size(), kLargestBatch) * sizeof(int);
    Batch batch;
    cmsghdr* const rights = CMSG_FIRSTHDR(&batch.header);
    *rights = {.cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    std::memcpy(CMSG_DATA(rights), descriptors.data(), size);
    batch.header.msg_controllen = CMSG_SPACE(size);
    return ::sendmsg(socket, &batch.header, MSG_DONTWAIT | MSG_NOSIGNAL) == 1;
}

std::vector<os::UniqueFd> receive_descriptors(int socket) {
    Batch batch;
    std::vector<os::UniqueFd> descriptors;
    if (::recvmsg(socket, &batch.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) != 1) return descriptors;
    const cmsghdr* const rights = CMSG_FIRSTHDR(&batch.header);
    for (std::size_t at = 0; rights != nullptr && CMSG_LEN(at) < rights->cmsg_len; at += sizeof(int)) {
        int fd = -1;
        std::memcpy(&fd, CMSG_DATA(rights) + at, sizeof fd);
        descriptors.emplace_back(fd);
    }
    return descriptors;
}

}  // namespace rankrun::launcher
