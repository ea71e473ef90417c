#include "info/query/probe.hpp"

#include <fmt/core.h>
#include <unistd.h>
#include <ctime>
#include <filesystem>
#include <thread>

#include "inspect/look.hpp"
#include "inspect/proc_files.hpp"
#include "job/secrets.hpp"
#include "link/addresses.hpp"
#include "ranks/nvml_helper.hpp"
#include "start/slurm/other_tasks.hpp"

namespace rankrun::info {
namespace {

using launcher::admin::JobInfo;

launcher::Duration start_of(const launcher::Process& process) {
    timespec uptime{};
    ::clock_gettime(CLOCK_BOOTTIME, &uptime);
    const launcher::Duration age(uptime.tv_sec * 1000 + uptime.tv_nsec / 1000000 -
                                 process.start_ticks * 1000 / ::sysconf(_SC_CLK_TCK));
    return std::chrono::duration_cast<launcher::Duration>(
               std::chrono::system_clock::now().time_since_epoch()) -
           age;
}

// Returns "" for another user's process.
std::string host_name_space_of(pid_t pid) {
    std::error_code hidden;
    return std::filesystem::read_symlink(fmt::format("/proc/{}/ns/uts", pid), hidden);
}

// Every host of a job must arrive at the same id, without talking to the others.
std::string id_from(const std::string& key) {
    return fmt::format("{:012x}", (std::hash<std::string>()(key) >> 16) | std::uint64_t{0xa} << 44);
}

// Returns nothing for a rank that belongs to no job worth listing.
std::optional<JobInfo> job_of(const launcher::FoundRank& rank) {
    const auto place = launcher::SlurmPlace::of(rank);
    if (place.is_on_another_node) return std::nullopt;
    JobInfo job{.job_id = rank.rankrun_job(),
                .slurm_job_id = place.job,
                .slurm_step = place.step,
                .ranks = rank.size,
                .nodes = rank.local_size > 0 ? (rank.size + rank.local_size - 1) / rank.local_size
                                             : std::max(place.nodes, 1),
                .kind = JobInfo::Kind::launcher,
                .within = rank.environment.text("RANKRUN_JOB_ID")};
    if (rank.variables == &launcher::kOfSlurmTasks) {
        if (place.is_shell) return std::nullopt;
        job.job_id = place.job + '.' + place.step;
        job.kind = place.is_batch_script ? JobInfo::Kind::script : JobInfo::Kind::tasks;
        if (place.is_batch_script) job.ranks = 1;
    }
    if (job.job_id.empty()) job.job_id = id_from(fmt::format("{} {} {}", place.job, rank.job, rank.size));
    return job;
}

}  // namespace

launcher::ProcessTree Probe::own_processes() const {
    launcher::ProcessTree processes =
        root_ == 0 ? launcher::descendants_of(0) : launcher::process_tree_of(root_);
    constexpr std::string_view kOutermost = "uts:[4026531838]";  // a constant of the kernel's
    const std::string own_name = host_name_space_of(::getpid());
    const bool takes_all = root_ != 0 || own_name == kOutermost;
    std::set<pid_t> lookers, on_this_host;
    std::erase_if(processes, [&](const launcher::Process& process) {
        // The rankrun-info that has started this probe is no part of a job, even if a batch script runs it.
        if (process.name == "rankrun-info" || lookers.contains(process.parent)) lookers.insert(process.pid);
        // A container may see the processes of the host around it, which goes by another name.
        if (takes_all || on_this_host.contains(process.parent) || host_name_space_of(process.pid) == own_name)
            on_this_host.insert(process.pid);
        return process.state == 'Z' || lookers.contains(process.pid) || !on_this_host.contains(process.pid) ||
               !launcher::is_own_process(process.pid);
    });
    return processes;
}

std::map<std::string, Probe::Job> Probe::find() const {
    const launcher::ProcessTree processes = own_processes();
    std::vector<launcher::FoundRank> found = launcher::find_ranks(processes, &launcher::kOfSlurmTasks);
    // A helper that has left its rank as a daemon still has that rank's variables, and is the younger.
    std::ranges::stable_sort(found, {},
                             [](const launcher::FoundRank& rank) { return rank.tree[0].start_ticks; });
    std::map<std::string, Job> jobs;
    const auto add = [&jobs](JobInfo info, int rank, int local_size, launcher::ProcessTree tree) {
        const auto [job, is_new] = jobs.try_emplace(info.job_id, Job{info});
        if (is_new) {
            job->second.info.command =
                launcher::masked(launcher::arguments_of_process(launcher::worker_of(tree).pid));
            job->second.info.started = start_of(tree[0]);
        }
        launcher::RankView view{.id = {0, rank}, .host = launcher::host_name(), .pid = tree[0].pid};
        job->second.ranks.try_emplace(
            rank, launcher::RankProcesses{view, std::move(tree), view.id, info.ranks, local_size});
        job->second.info.ranks = std::max(job->second.info.ranks, rank + 1);
    };
    for (launcher::FoundRank& rank : found) {
        if (auto info = job_of(rank)) add(std::move(*info), rank.rank, rank.local_size, std::move(rank.tree));
    }
    if (jobs.empty() && root_ != 0 && !processes.empty())
        add({.job_id = std::to_string(root_), .ranks = 1, .nodes = 1, .kind = JobInfo::Kind::script}, 0, 1,
            processes);
    return jobs;
}

std::vector<JobInfo> Probe::list_jobs() const {
    std::vector<JobInfo> jobs;
    for (auto& [id, job] : find()) jobs.push_back(std::move(job.info));
    return jobs;
}

launcher::QueryResult Probe::answer(const launcher::admin::Request& request) {
    std::vector<launcher::RankProcesses> ranks;
    std::map<std::string, Job> jobs = find();
    for (auto& [number, rank] : jobs[request.job_id].ranks) ranks.push_back(std::move(rank));
    std::vector<std::string> notes;
    launcher::QueryResult result = launcher::inspect_ranks(
        ranks, request.query, [&] { return ask_gpus(notes); }, os::Environment::current());
    result.add({.notes = notes});
    return result;
}

// A sick GPU takes longer to give up on than a look may take, so the driver is asked in a thread that may be
// left behind.
launcher::GpuReports Probe::ask_gpus(std::vector<std::string>& notes) {
    // The first answer takes longer, since the driver has to start and open each GPU.
    const std::chrono::seconds limit(gpus_.valid() || host_->has_value() ? 2 : 5);
    if (!gpus_.valid()) {
        std::packaged_task<launcher::GpuReports()> task([host = host_] {
            if (!*host) *host = launcher::discover_host();
            launcher::GpuReports reports;
            for (const placement::Gpu& gpu : (*host)->machine().gpus)
                reports[gpu.index] = launcher::GpuReport::of(**host, gpu.index);
            return reports;
        });
        gpus_ = task.get_future();
        std::thread(std::move(task)).detach();
    }
    if (gpus_.wait_until(std::chrono::system_clock::now() + limit) == std::future_status::ready)
        return gpus_.get();
    notes.push_back(fmt::format("the GPUs' driver on {} has not answered within {} s", launcher::host_name(),
                                limit.count()));
    return {};
}

}  // namespace rankrun::info
