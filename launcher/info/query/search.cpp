#include "info/query/search.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <fstream>
#include <map>
#include <set>

#include "info/query/slurm_route.hpp"
#include "inspect/proc_files.hpp"
#include "job/wording.hpp"
#include "os/sockets.hpp"
#include "os/text.hpp"
#include "ranks/program.hpp"

namespace rankrun::info {
namespace {

namespace admin = launcher::admin;
using Lines = std::vector<std::shared_ptr<Line>>;
using JobKind = admin::JobInfo::Kind;

constexpr std::chrono::seconds kLocalLimit{3}, kRelayLimit{20};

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

bool is_named(const admin::JobInfo& info, const std::string& wanted) {
    return wanted.empty() || wanted == info.job_id || wanted == info.slurm_job_id ||
           wanted == info.slurm_job_id + '.' + info.slurm_step;
}

// Whether `job` is only a view from outside of the job `other`, or the script or the tasks that have started
// it.
bool is_part_of(const admin::JobInfo& job, const admin::JobInfo& other) {
    if (job.kind <= other.kind) return false;
    if (other.kind == JobKind::rankrun && job.within == other.job_id) return true;
    const bool in_one_allocation = !job.slurm_job_id.empty() && job.slurm_job_id == other.slurm_job_id;
    return in_one_allocation && (job.kind == JobKind::script ||
                                 (job.kind == JobKind::tasks && job.slurm_step == other.slurm_step));
}

class Finder {
public:
    explicit Finder(Wanted wanted) : wanted_(std::move(wanted)) {}

    void ask_local_launchers() {
        for (const auto& line : local_admin_sockets()) pending_.push_back({line});
        hear_greetings(kLocalLimit);
    }

    void search() {
        ask_local_launchers();
        if (!wanted_.id.empty() && !wanted_jobs().empty()) return;
        const os::Environment environment = os::Environment::current();
        start({{launcher::own_program(), admin::kRelayFlag, std::to_string(wanted_.pid)},
               "this host's processes"},
              environment);
        if (wanted_.pid != 0) return search_below_pid();
        for (const auto& command : ways_) start({command, command.end()[-2]}, environment);
        slurm_.emplace(wanted_.id, environment);
        wanted_.id = slurm_->plain_id;
        notes_.insert(notes_.end(), slurm_->notes.begin(), slurm_->notes.end());
        for (const auto& [number, nodes] : slurm_->jobs) start_on(number, nodes.first);
        hear_greetings(kRelayLimit);
        // The ranks on a step's first node may be gone, as after a failover.
        for (const auto& [number, nodes] : slurm_->jobs) {
            const auto is_there = [&, &number = number](const FoundJob& job) {
                return job.info.slurm_job_id == number && job.info.kind != JobKind::script &&
                       is_named(job.info, wanted_.id);
            };
            if (std::ranges::none_of(jobs_, is_there)) start_on(number, nodes.others);
        }
        hear_greetings(kRelayLimit);
    }

    Search result() const { return {wanted_jobs(), notes_}; }

    FoundJob choose() {
        std::vector<FoundJob> jobs = wanted_jobs();
        const auto prefer = [&jobs](const auto& is_better) {
            if (std::ranges::any_of(jobs, is_better)) std::erase_if(jobs, std::not_fn(is_better));
        };
        if (wanted_.id.empty() && slurm_ && !slurm_->own_job.empty())
            prefer([this](const FoundJob& job) { return job.info.slurm_job_id == slurm_->own_job; });
        prefer([](const FoundJob& job) { return job.has_launchers() || job.info.ranks > 1; });
        if (jobs.empty()) throw NoSuchJob(none_text());
        if (jobs.size() > 1) throw Error(several_text(jobs));
        jobs_.clear();
        if (!jobs[0].has_launchers() && slurm_ && slurm_->jobs.contains(jobs[0].info.slurm_job_id))
            reach_every_node(jobs[0]);
        return std::move(jobs[0]);
    }

private:
    struct Pending {
        std::shared_ptr<Line> line;
        std::vector<std::string> nodes;
    };

    void start(const Route& route, const os::Environment& environment) {
        pending_.push_back({std::make_shared<Line>(route.command, environment, route.far_end), route.nodes});
    }

    void start_on(const std::string& job, const std::set<std::string>& nodes, int gpus = 0) {
        for (const Route& route : routes_to(job, nodes, gpus)) start(route, slurm_->environment);
    }

    // Returns the nodes whose step could not be started.
    std::set<std::string> hear_greetings(std::chrono::seconds limit) {
        std::set<std::string> refused;
        const launcher::Time deadline = launcher::Clock::now() + limit;
        const std::vector<Pending> lines = std::exchange(pending_, {});
        for (const auto& [line, nodes] : lines) {
            try {
                for (std::size_t i = 0; i < std::max<std::size_t>(nodes.size(), 1); ++i) {
                    const auto bytes = line->receive(deadline);
                    if (!bytes) throw Error(line->trouble());
                    take(wire::decode<admin::Greeting>(*bytes), line);
                }
            } catch (const Error& error) {
                notes_.push_back(fmt::format("cannot reach {}: {}", line->far_end(), error.what()));
                if (line->closed()) refused.insert(nodes.begin(), nodes.end());
            }
            if (line.use_count() == 1) line->hang_up();
        }
        return refused;
    }

    void take(const admin::Greeting& greeting, const std::shared_ptr<Line>& line) {
        if (!greeting.via.empty()) ways_.insert(greeting.via);
        for (const admin::JobInfo& info : greeting.jobs) {
            auto job = std::ranges::find_if(jobs_, [&info](const FoundJob& each) {
                return each.info.job_id == info.job_id && each.info.kind == info.kind;
            });
            if (job == jobs_.end()) job = jobs_.insert(job, {info});
            if (job->parts.empty() || !job->has_launchers()) add_host(*job, line, greeting.host);
        }
    }

    static void add_host(FoundJob& job, const std::shared_ptr<Line>& line, const std::string& host) {
        const auto has_host = [&host](const FoundJob::Part& part) {
            return std::ranges::count(part.hosts, host) > 0;
        };
        if (std::ranges::any_of(job.parts, has_host)) return;
        if (job.parts.empty() || job.parts.back().line != line) job.parts.push_back({line});
        job.parts.back().hosts.push_back(host);
    }

    // If the processes are ranks of rankrun's, their launcher is better placed to look at them.
    void search_below_pid() {
        if (!launcher::is_own_process(wanted_.pid))
            throw Error(fmt::format("--pid {} is no process of yours on this host", wanted_.pid));
        notes_.clear();
        hear_greetings(kRelayLimit);
        std::set<std::string> used;
        for (const FoundJob& job : jobs_) used.insert(job.info.within);
        std::erase_if(jobs_, [&used](const FoundJob& job) {
            return job.has_launchers() && !used.contains(job.info.job_id);
        });
    }

    void reach_every_node(FoundJob& job) {
        const std::string& number = job.info.slurm_job_id;
        std::set<std::string> nodes = slurm_->jobs[number].others;
        nodes.insert(slurm_->jobs[number].first.begin(), slurm_->jobs[number].first.end());
        notes_.clear();
        const int gpus = slurm_->gpus_per_node(number);
        start_on(number, nodes, gpus);
        if (const std::set<std::string> refused = hear_greetings(kRelayLimit); !refused.empty() && gpus > 0) {
            std::erase_if(notes_, [](const std::string& note) { return !note.ends_with(kNoAnswer); });
            start_on(number, refused);
            hear_greetings(kRelayLimit);
        }
        const std::vector<FoundJob::Part> earlier = std::exchange(job.parts, {});
        for (FoundJob& found : jobs_) {
            if (found.info.job_id == job.info.job_id && found.info.kind == job.info.kind)
                job.parts = std::move(found.parts);
        }
        for (const FoundJob::Part& part : earlier) {
            for (const std::string& host : part.hosts) add_host(job, part.line, host);
        }
        job.has_every_node = notes_.empty();
        job.notes = notes_;
    }

    std::vector<FoundJob> wanted_jobs() const {
        std::vector<FoundJob> jobs;
        for (const FoundJob& job : jobs_) {
            const auto stands_for_it = [&job](const FoundJob& other) {
                return is_part_of(job.info, other.info);
            };
            if (!is_named(job.info, wanted_.id) || std::ranges::any_of(jobs_, stands_for_it)) continue;
            admin::JobInfo& info = jobs.emplace_back(job).info;
            for (const FoundJob& inner : jobs_) {
                if (job.has_launchers() && inner.info.within == info.job_id)
                    info.ranks = std::max(info.ranks, inner.info.ranks);
            }
        }
        std::ranges::stable_sort(jobs, {}, [](const FoundJob& job) { return job.info.started; });
        return jobs;
    }

    std::string none_text() const {
        const std::string name =
            wanted_.id.empty() ? "" : fmt::format(" '{}'", launcher::printable(wanted_.id));
        return fmt::format("found no running job{} of yours; {}", name,
                           notes_.empty() ? "see `rankrun-info jobs`" : os::join(notes_, "; "));
    }

    std::string several_text(const std::vector<FoundJob>& jobs) const {
        std::vector<std::string> ids;
        for (const FoundJob& job : jobs) ids.push_back(job.info.job_id);
        const std::string subject = wanted_.pid != 0     ? fmt::format("pid {} runs", wanted_.pid)
                                    : wanted_.id.empty() ? "you run"
                                                         : "Slurm job " + wanted_.id + " holds";
        return fmt::format("{} {} jobs; name one of them, as `rankrun-info jobs` lists them: {}", subject,
                           ids.size(), os::join(ids, ", "));
    }

    Wanted wanted_;
    std::optional<SlurmRoutes> slurm_;
    std::vector<Pending> pending_;  // the connections whose greetings have not been read
    std::set<std::vector<std::string>> ways_;
    std::vector<FoundJob> jobs_;
    std::vector<std::string> notes_;
};

}  // namespace

Search find_local_launchers() {
    Finder finder({});
    finder.ask_local_launchers();
    return finder.result();
}

Search find_jobs(const Wanted& wanted) {
    Finder finder(wanted);
    finder.search();
    return finder.result();
}

FoundJob find_job(const Wanted& wanted) {
    Finder finder(wanted);
    finder.search();
    return finder.choose();
}

}  // namespace rankrun::info
