#include "inspect/nccl_ras.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <algorithm>
#include <array>
#include <thread>

#include "inspect/nccl_report.hpp"
#include "inspect/proc_files.hpp"
#include "link/addresses.hpp"
#include "os/sockets.hpp"
#include "rankrun/error.hpp"
#include "ranks/process_tree.hpp"

namespace rankrun::launcher {
namespace {

// The JSON form takes about 700 bytes for each rank of each communicator.
constexpr std::size_t kLongestReport = std::size_t{256} << 20;

class RasConnection {
public:
    explicit RasConnection(const os::Endpoint& address) {
        for (const std::string& host : os::resolve(address.host)) {
            try {
                socket_ = os::begin_connect_tcp({host, address.port});
                await(POLLOUT);
                if (os::connect_error(socket_.get()) == 0) return;
            } catch (const Error&) {  // another of the name's addresses may work
            }
        }
        throw Error("RAS does not listen");
    }

    // Returns the answer up to its first newline, or if `is_last` is set, up to the end of the connection.
    std::string ask(std::string_view command, bool is_last = false) {
        ::send(socket_.get(), command.data(), command.size(), MSG_NOSIGNAL);
        std::string answer;
        for (std::array<char, 65536> buffer{}; is_last || !answer.ends_with('\n');) {
            await(POLLIN);
            const ssize_t count = ::recv(socket_.get(), buffer.data(), buffer.size(), 0);
            if (count <= 0) break;
            answer.append(buffer.data(), static_cast<std::size_t>(count));
            if (answer.size() > kLongestReport) throw Error("RAS says too much");
        }
        return answer;
    }

private:
    void await(short event) const {
        const auto left = std::chrono::ceil<Duration>(deadline_ - Clock::now()).count();
        pollfd ready{socket_.get(), event, 0};
        if (left <= 0 || ::poll(&ready, 1, static_cast<int>(left)) <= 0) throw Error("RAS does not answer");
    }

    Time deadline_ = Clock::now() + std::chrono::seconds(4);
    os::UniqueFd socket_;
};

NcclReport report_from(const os::Endpoint& address) {
    RasConnection ras(address);
    if (!ras.ask("CLIENT PROTOCOL 2\n").starts_with("SERVER PROTOCOL")) throw Error("that is not RAS");
    ras.ask("TIMEOUT 1\n");        // how long it waits for a rank, in seconds
    ras.ask("SET FORMAT json\n");  // before NCCL 2.28.7 this is refused, and the report is text
    return parse_nccl_report(ras.ask("VERBOSE STATUS\n", /*is_last=*/true));
}

}  // namespace

std::optional<NcclStatus> ask_nccl(pid_t pid, Duration pause) {
    const std::optional<std::string> named = environment_of_process(pid).get(kRasVariable);
    if (!named && mapped_file_of(pid, {"libnccl*", "libtorch_cuda*"}).empty()) return std::nullopt;
    try {
        const Time again = Clock::now() + pause;
        const os::Endpoint address = os::Endpoint::parse(named.value_or("localhost:28028"));
        const NcclReport first = report_from(address);
        // On the default port, another job's RAS may have answered.
        if (!named && !first.pids.empty() && !first.pids.contains(inner_pid_of(pid))) return std::nullopt;
        std::this_thread::sleep_until(again);
        NcclReport second = report_from(address);
        std::erase_if(second.findings, [&first](const NcclFinding& each) {
            return std::ranges::count(first.findings, each) == 0;
        });
        const bool are_comparable = first.pids == second.pids && first.launches > 0;
        return NcclStatus{host_name(), address.text(), are_comparable && second.launches > first.launches,
                          std::move(second.findings)};
    } catch (const Error&) {
        return std::nullopt;
    }
}

}  // namespace rankrun::launcher
