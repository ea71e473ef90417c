#include "info/query/search.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <algorithm>
#include <array>
#include <fstream>
#include <functional>
#include <map>
#include <set>

#include "info/query/slurm_route.hpp"
#include "io/console.hpp"
#include "job/wording.hpp"
#include "os/sockets.hpp"
#include "os/text.hpp"

namespace rankrun::info {
namespace {

namespace admin = launcher::admin;
using Lines = std::vector<std::shared_ptr<Line>>;

// Returns one connection for each job on this host, to its lowest-numbered launcher that accepts it.
Lines local_admin_sockets() {
    const std::string prefix = admin::own_prefix();
    std::map<std::string, std::map<long long, std::set<std::string>>> names;  // by job and launcher
    std::ifstream sockets("/proc/net/unix");
    for (std::string row; std::getline(sockets, row);) {
        const std::size_t at = row.find(" @" + prefix);
        if (at == std::string::npos) continue;
        const std::string name = row.substr(at + 2);
        const std::vector<std::string> parts = os::split(name.substr(prefix.size()), '-');
        if (parts.size() == 3) names[parts[0]][os::parse_integer(parts[1]).value_or(0)].insert(name);
    }
    const auto enter = [](const auto& launchers) {
        for (const auto& [launcher, sockets_here] : launchers) {
            for (const std::string& name : sockets_here) {
                try {
                    if (os::UniqueFd socket = os::connect_unix('\0' + name);
                        os::peer_is_own_user(socket.get()))
                        return socket;
                } catch (const Error&) {  // the launcher has just exited
                }
            }
        }
        return os::UniqueFd();
    };
    Lines lines;
    for (const auto& [job, launchers] : names) {
        if (os::UniqueFd socket = enter(launchers))
            lines.push_back(std::make_shared<Line>(std::move(socket), "job " + job));
    }
    return lines;
}

// Reads each connection's greeting, and adds its jobs to `search`. Returns the commands that the greetings
// give for reaching other hosts.
std::set<std::vector<std::string>> hear_greetings(const Lines& lines, std::chrono::seconds limit,
                                                  Search& search) {
    std::set<std::vector<std::string>> ways;
    const launcher::Time deadline = launcher::Clock::now() + limit;
    for (const auto& line : lines) {
        try {
            const auto bytes = line->receive(deadline);
            if (!bytes) throw Error(line->trouble());
            const auto greeting = wire::decode<admin::Greeting>(*bytes);
            if (!greeting.via.empty()) ways.insert(greeting.via);
            for (const admin::JobInfo& info : greeting.jobs) {
                const auto known = [&info](const FoundJob& job) { return job.info.job_id == info.job_id; };
                if (std::ranges::none_of(search.jobs, known)) search.jobs.push_back({info, line});
            }
        } catch (const Error& error) {
            search.notes.push_back(fmt::format("cannot reach {}: {}", line->far_end(), error.what()));
        }
    }
    return ways;
}

// Tries more nodes of each step whose first node had no launcher, as happens after a failover. The last
// entries of `relays` must be the connections for `slurm.routes`.
void try_other_nodes(const SlurmRoutes& slurm, Lines& relays, Search& search) {
    Lines more;
    const std::size_t first = relays.size() - slurm.routes.size();
    for (std::size_t i = 0; i < slurm.routes.size(); ++i) {
        if (relays[first + i].use_count() > 1) continue;  // this relay found a job, which shares the pointer
        for (const SlurmRoutes::Route& route : slurm.routes[i].others)
            more.push_back(std::make_shared<Line>(route.command, slurm.environment, route.far_end));
    }
    hear_greetings(more, std::chrono::seconds(20), search);
    relays.insert(relays.end(), more.begin(), more.end());
}

bool is_named(const admin::JobInfo& info, const std::string& wanted) {
    return wanted.empty() || wanted == info.job_id || wanted == info.slurm_job_id ||
           wanted == info.slurm_job_id + '.' + info.slurm_step;
}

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

}  // namespace

Search find_jobs(const std::string& wanted) {
    Search search;
    const auto ways = hear_greetings(local_admin_sockets(), std::chrono::seconds(3), search);
    std::string id = wanted;
    const auto is_wanted = [&id](const FoundJob& job) { return is_named(job.info, id); };
    if (wanted.empty() || std::ranges::none_of(search.jobs, is_wanted)) {
        const os::Environment environment = os::Environment::current();
        const SlurmRoutes slurm = routes_through_slurm(wanted, environment);
        id = slurm.plain_id;
        search.notes.insert(search.notes.end(), slurm.notes.begin(), slurm.notes.end());
        Lines relays;
        for (const auto& command : ways)
            relays.push_back(std::make_shared<Line>(command, environment, command.end()[-2]));
        for (const SlurmRoutes::Route& route : slurm.routes)
            relays.push_back(std::make_shared<Line>(route.command, slurm.environment, route.far_end));
        hear_greetings(relays, std::chrono::seconds(20), search);
        try_other_nodes(slurm, relays, search);
        std::erase_if(search.jobs, std::not_fn(is_wanted));
        if (search.jobs.empty() && search.notes.empty() && !slurm.routes.empty())
            search.notes.emplace_back(
                "Slurm runs no launcher for it; under srun with a task for each rank there is none");
        for (const auto& relay : relays) {
            if (relay.use_count() == 1) relay->hang_up();
        }
    }
    std::erase_if(search.jobs, std::not_fn(is_wanted));
    std::sort(search.jobs.begin(), search.jobs.end(),
              [](const FoundJob& a, const FoundJob& b) { return a.info.started < b.info.started; });
    return search;
}

FoundJob find_job(const std::string& wanted) {
    const Search search = find_jobs(wanted);
    if (search.jobs.size() == 1) return search.jobs[0];
    std::vector<std::string> ids;
    for (const FoundJob& job : search.jobs) ids.push_back(job.info.job_id);
    if (!ids.empty()) {
        throw Error(fmt::format("{} {} jobs; name one of them, as `rankrun-info jobs` lists them: {}",
                                wanted.empty() ? "you run" : "Slurm job " + wanted + " holds", ids.size(),
                                os::join(ids, ", ")));
    }
    const std::string what =
        wanted.empty() ? "found no running job of yours"
                       : fmt::format("found no running job '{}' of yours", launcher::printable(wanted));
    throw Error(what + "; " +
                (search.notes.empty() ? "see `rankrun-info jobs`" : os::join(search.notes, "; ")));
}

int run_relay() {
    Search search;
    hear_greetings(local_admin_sockets(), std::chrono::seconds(3), search);
    admin::Greeting greeting;
    for (const FoundJob& job : search.jobs) greeting.jobs.push_back(job.info);
    if (search.jobs.empty() && !search.notes.empty()) throw Error(search.notes[0]);
    launcher::write_fully(STDOUT_FILENO, admin::line_of(greeting));

    admin::LineReader lines(std::size_t{1} << 20);
    std::optional<std::string> first;
    for (std::array<char, 4096> buffer{}; !(first = lines.next());) {
        pollfd input{STDIN_FILENO, POLLIN, 0};
        const ssize_t count =
            ::poll(&input, 1, 60'000) > 0 ? ::read(STDIN_FILENO, buffer.data(), buffer.size()) : 0;
        if (count <= 0) return 0;
        lines.feed({buffer.data(), static_cast<std::size_t>(count)});
    }
    const auto request = wire::decode<admin::Request>(*first);
    for (const FoundJob& job : search.jobs) {
        if (job.info.job_id != request.job_id) continue;
        job.line->send(request);
        relay_to(job.line->fd());
    }
    return 0;
}

}  // namespace rankrun::info
