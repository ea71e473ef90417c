#include "info/query/relay.hpp"

#include <poll.h>
#include <array>

#include "info/query/probe.hpp"
#include "info/query/search.hpp"
#include "io/console.hpp"
#include "link/addresses.hpp"

namespace rankrun::info {
namespace {

// Copies bytes between stdin and stdout and the admin socket, until either side closes.
void relay_to(int admin) {
    for (std::array<char, 65536> buffer{};;) {
        std::array<pollfd, 2> ends{{{STDIN_FILENO, POLLIN, 0}, {admin, POLLIN, 0}}};
        ::poll(ends.data(), ends.size(), -1);
        for (const pollfd& end : ends) {
            if (end.revents == 0) continue;
            const ssize_t count = ::read(end.fd, buffer.data(), buffer.size());
            if (count <= 0 || launcher::write_fully(end.fd == admin ? STDOUT_FILENO : admin,
                                                    {buffer.data(), static_cast<std::size_t>(count)}) != 0)
                return;
        }
    }
}

std::optional<launcher::admin::Request> next_request(launcher::admin::LineReader& lines) {
    constexpr int kPatienceMilliseconds = 180'000;
    for (std::array<char, 4096> buffer{};;) {
        if (const auto bytes = lines.next()) return wire::decode<launcher::admin::Request>(*bytes);
        pollfd input{STDIN_FILENO, POLLIN, 0};
        const ssize_t count = ::poll(&input, 1, kPatienceMilliseconds) > 0
                                  ? ::read(STDIN_FILENO, buffer.data(), buffer.size())
                                  : 0;
        if (count <= 0) return std::nullopt;
        lines.feed({buffer.data(), static_cast<std::size_t>(count)});
    }
}

void serve(const std::vector<FoundJob>& launchers, Probe& probe) {
    launcher::admin::LineReader lines(std::size_t{1} << 20);
    while (const auto request = next_request(lines)) {
        if (std::ranges::count(request->hosts, launcher::host_name()) == 0) continue;
        for (const FoundJob& job : launchers) {
            if (job.info.job_id != request->job_id) continue;
            job.parts[0].line->send(*request);
            return relay_to(job.parts[0].line->fd());
        }
        launcher::write_fully(STDOUT_FILENO, launcher::admin::lines_of(probe.answer(*request)));
    }
}

}  // namespace

void run_relay(const std::vector<std::string>& arguments) {
    const Search launchers = arguments.empty() ? find_local_launchers() : Search();
    if (launchers.jobs.empty() && !launchers.notes.empty()) throw Error(launchers.notes[0]);
    Probe probe(arguments.empty() ? 0 : std::atoi(arguments[0].c_str()));
    launcher::admin::Greeting greeting{.host = launcher::host_name()};
    for (const FoundJob& job : launchers.jobs) greeting.jobs.push_back(job.info);
    std::ranges::move(probe.list_jobs(), std::back_inserter(greeting.jobs));
    launcher::write_fully(STDOUT_FILENO, launcher::admin::lines_of(greeting));
    serve(launchers.jobs, probe);
    ::_exit(0);  // a thread may still be in the GPUs' driver
}

}  // namespace rankrun::info
