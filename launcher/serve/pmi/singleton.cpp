#include "serve/pmi/singleton.hpp"

#include <fcntl.h>
#include <poll.h>
#include <array>

#include "io/console.hpp"
#include "os/sockets.hpp"
#include "rankrun/error.hpp"
#include "ranks/spawn.hpp"

namespace rankrun::launcher {
namespace {

// Sends a line of PMI-1, and returns the line that answers it.
std::string exchange_line(int fd, const std::string& line) {
    constexpr int kLimitMilliseconds = 30000;
    std::string answer;
    pollfd readable{.fd = fd, .events = POLLIN};
    bool is_open = write_fully(fd, line + '\n') == 0;
    for (char letter = 0; is_open && ::poll(&readable, 1, kLimitMilliseconds) == 1; answer += letter) {
        is_open = ::read(fd, &letter, 1) == 1;
        if (is_open && letter == '\n') return answer;
    }
    throw Error("the MPICH program that started rankrun does not answer");
}

}  // namespace

int bridge_singleton(const std::string& port) {
    const std::string answer = exchange_line(kExtraDescriptor, "cmd=get_my_kvsname");
    const std::string name = answer.substr(answer.rfind(' ') + 1);

    const os::UniqueFd program = os::begin_connect_tcp(os::Endpoint::parse("127.0.0.1:" + port));
    ::fcntl(program.get(), F_SETFL, 0);
    exchange_line(program.get(), "cmd=singinit authtype=none");
    write_fully(program.get(), "cmd=singinit_info versionok=yes stdio=no " + name + '\n');

    std::array ends{pollfd{.fd = program.get(), .events = POLLIN},
                    pollfd{.fd = kExtraDescriptor, .events = POLLIN}};
    for (std::array<char, 4096> buffer; ::poll(ends.data(), ends.size(), -1) > 0;) {
        const std::size_t from = ends[0].revents != 0 ? 0 : 1;
        const ssize_t count = ::read(ends[from].fd, buffer.data(), buffer.size());
        if (count <= 0 ||
            write_fully(ends[1 - from].fd, {buffer.data(), static_cast<std::size_t>(count)}) != 0)
            break;
    }
    return 0;
}

}  // namespace rankrun::launcher
