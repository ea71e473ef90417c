// The start method inside a Slurm allocation: rankrun starts srun, which starts the launchers.
//
// rankrun keeps the user's stop signals away from srun, because srun would kill its tasks outright on SIGTERM
// or Ctrl-C. It signals the launchers through scancel instead, and they stop their ranks with the usual grace
// period.
#include <fmt/core.h>
#include <filesystem>

#include "io/console.hpp"
#include "job/exit_codes.hpp"
#include "job/wording.hpp"
#include "os/random.hpp"
#include "os/text.hpp"
#include "ranks/environment.hpp"
#include "ranks/process_tree.hpp"
#include "ranks/spawn.hpp"
#include "start/launcher.hpp"
#include "start/slurm/commands.hpp"
#include "start/slurm/node_slots.hpp"
#include "start/slurm/planning_step.hpp"
#include "start/slurm/srun_arguments.hpp"
#include "start/slurm/srun_command.hpp"
#include "start/slurm/status_file.hpp"
#include "start/slurm/step_output.hpp"
#include "start/slurm/warning.hpp"
#include "start/starter.hpp"

namespace rankrun::launcher {
namespace {

constexpr auto kSlurmPatience = std::chrono::seconds(10);

class SrunStarter : public Starter {
public:
    SrunStarter(const JobSpec& job, const SlurmJob& allocation, SrunCommand command, std::string status_file,
                Callback remove_files)
        : Starter(job, job.output, "srun"),
          allocation_(allocation),
          command_(std::move(command)),
          status_file_(std::move(status_file)),
          remove_files_(std::move(remove_files)) {}

private:
    void start_launchers(int input) override {
        if (!status_file_.empty()) command_.environment.set(kStatusVariable, status_file_);
        if (command_.is_framed) frames_.emplace(loop_, output_);
        const auto [out, err] = frames_ ? frames_->open() : std::array<os::UniqueFd, 2>();
        srun_ = Spawn({command_.argv, command_.environment}, command_.environment,
                      {.standard = {input, out ? out.get() : STDOUT_FILENO, err ? err.get() : STDERR_FILENO},
                       .parent_death_signal = SIGTERM})
                    .finish();
        poll_status();
    }

    void signal_launchers(const Signal& signal) override {
        if (is_stop_signal(signal.number)) return stop(signal);
        // Slurm has sent this signal to srun too, and srun forwards SIGUSR1 and SIGUSR2 itself.
        if (signal.delivered) return;
        const bool srun_forwards =
            signal.number == SIGUSR1 || signal.number == SIGUSR2 || signal.number == SIGWINCH;
        if (signal.number == SIGTSTP) return suspend();
        if (signal.number == SIGCONT) return resume();
        if (srun_forwards) {
            ::kill(srun_, signal.number);
        } else {
            signal_step(signal.number);
        }
    }

    void on_child_exit(pid_t pid, int code) override {
        if (pid != srun_) return;
        srun_ = 0;
        kill_descendants(kSlurmPatience);
        deadline_.stop();
        status_poll_.stop();
        if (frames_) frames_->drain();
        std::optional<JobStatus> status = read_status_file(status_file_);
        remove_files_();
        if (lost_output_) status = {.code = kExitError, .input_bytes = status ? status->input_bytes : -1};
        // Like srun, wait for the output's reader for as long as it takes, unless a stop signal has arrived.
        end(conclude(status, code), status ? status->verdict : "", /*limited=*/stop_signal_ != 0);
        if (frames_ && frames_->has_dropped_output()) leave(/*wrote_all=*/false);
    }

    // The only possible error here is a failure to write the output. That ends the job, as it does on one
    // host.
    void on_error(const std::exception& error) override {
        if (!frames_ || std::exchange(lost_output_, true)) return;
        output_.say(error.what());
        if (code_ == 0) code_ = kExitError;
        if (srun_ != 0) abandon();
    }

    void abandon() override {
        if (stop_signal_ == 0) stop_signal_ = SIGTERM;
        stop({.number = SIGTERM});
    }

    // If the step has not begun, there is no launcher to signal. srun is then stopped, so that it cannot
    // begin it.
    void suspend() {
        if (suspended_) return;
        suspended_ = true;
        srun_stopped_ = !signal_step(SIGTSTP);
        if (!srun_stopped_) return;
        ::kill(srun_, SIGSTOP);
        signal_step(SIGTSTP);  // the step may have begun in the meantime
    }

    void resume() {
        if (!suspended_) return;
        suspended_ = false;
        signal_step(SIGCONT);
        continue_srun();
    }

    void continue_srun() {
        if (srun_stopped_) ::kill(srun_, SIGCONT);
        srun_stopped_ = false;
    }

    void stop(const Signal& signal) {
        if (frames_) frames_->limit_patience(job_.timeouts.reader_limit());
        continue_srun();
        if (!std::exchange(stopping_, true)) deadline_.start(job_.timeouts.grace + kSlurmPatience);
        // When Slurm ends a job, it sends SIGTERM to every step itself, so the launchers already have the
        // signal.
        if (signal.source == Signal::Source::slurm && signal.number == SIGTERM && job_is_ending()) return;
        if (!signal_step(signal.number)) force_end();  // the step has not begun
    }

    void poll_status() {
        const auto status = read_status_file(status_file_);
        if (status && frames_ && job_.timeouts.job.count() > 0)
            frames_->limit_patience(job_.timeouts.reader_limit());
        if (!status || !status->lost_a_launcher) return status_poll_.start(std::chrono::seconds(2));
        deadline_.start(job_.timeouts.grace + std::chrono::seconds(1));
    }

    void force_end() {
        ::kill(srun_, std::exchange(forced_, true) ? SIGKILL : SIGTERM);
        deadline_.start(kSlurmPatience);
    }

    std::string show_queue(std::vector<std::string> argv) const {
        std::vector<std::string> ids;
        for (const JobPart& part : allocation_.parts) ids.push_back(part.id);
        argv.insert(argv.begin(), {"squeue", "--noheader", "--jobs=" + os::join(ids, ",")});
        return ask_slurm(argv, command_.environment).value_or("");
    }

    bool job_is_ending() const { return !show_queue({"--format=%T"}).starts_with("RUNNING"); }

    bool signal_step(int signal) {
        for (const std::string& line :
             os::split(ids_.empty() ? show_queue({"--steps", "--format=%i %j"}) : "", '\n')) {
            const std::string id = line.substr(0, line.find(' '));
            if (line == id + ' ' + command_.step) ids_.push_back(id);
        }
        std::vector<std::string> argv{"scancel", fmt::format("--signal={}", signal)};
        argv.insert(argv.end(), ids_.begin(), ids_.end());
        return !ids_.empty() && ask_slurm(argv, command_.environment);
    }

    const SlurmJob& allocation_;
    SrunCommand command_;
    std::string status_file_;
    Callback remove_files_;
    std::vector<std::string> ids_;  // the step's Slurm ids, one for each of its parts
    Timer deadline_{loop_, [this] { force_end(); }}, status_poll_{loop_, [this] { poll_status(); }};
    std::optional<StepOutput> frames_;
    pid_t srun_ = 0;  // reset to 0 once srun has ended
    bool suspended_ = false, srun_stopped_ = false, stopping_ = false, forced_ = false, lost_output_ = false;
};

// Creates the status file in the folder that the nodes are likeliest to share, and returns its path. Returns
// "" if no such folder is writable.
std::string place_status_file(const std::string& name, const JobSpec& spec, const SrunCommand& command) {
    for (const std::string& folder :
         {spec.rendezvous.folder, command.environment.text("HOME"), std::string(".")}) {
        if (folder.empty()) continue;
        std::error_code ignored;  // the working folder may have been deleted
        const std::string path = std::filesystem::absolute(folder, ignored) / fmt::format(".{}.status", name);
        if (create_status_file(path) == 0) return path;
    }
    return "";
}

// Whether the list of visible GPUs in `variable` was set by the user, and not by Slurm.
bool narrows_gpus(const os::Environment& environment, const std::string& variable) {
    const auto visible = environment.get(variable);
    return visible &&
           std::ssize(os::split(*visible, ',')) != environment.number("SLURM_GPUS_ON_NODE").value_or(0);
}

// Whether -n matches the tasks or GPUs that the job requested on each node. If -n equals the whole job's task
// count, matching GPUs are not enough, because the user probably meant it as the total.
bool fits_each_node(const JobSpec& spec, const StepRequest& request) {
    int tasks = 0;
    bool as_tasks = true, as_gpus = true;
    for (const StepPart& part : request.step) {
        for (const HeldNode& node : part.nodes) {
            tasks += node.tasks;
            as_tasks &= request.allocation.parts[part.part].counts_tasks && node.tasks == spec.layout.ranks;
            as_gpus &= spec.placement.slots_in(node.gpus) == spec.layout.ranks;
        }
    }
    return as_tasks || (as_gpus && (tasks != spec.layout.ranks || tasks == request.launchers));
}

void remark_on_allocation(Role& role, const JobSpec& spec, const StepRequest& request,
                          const os::Environment& environment) {
    for (const StepPart& part : request.step) {
        const JobPart& held = request.allocation.parts[part.part];
        if (!held.has_gpus_on_only_some_nodes()) continue;
        role.warnings.push_back(fmt::format(
            "only some of {} have GPUs, which one step cannot ask for, so "
            "ranks run without; ask for the two kinds apart, as in 'salloc -N2 --gpus-per-node=4 : -N1'",
            held.node_list));
    }
    for (const std::string variable : {"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"}) {
        if (!narrows_gpus(environment, variable) || request.step.at(0).nodes.at(0).gpus == 0) continue;
        if (spec.placement.leaves_gpus_visible && !spec.apps.front().setting(variable).empty()) continue;
        role.warnings.push_back(variable + " has no effect, since srun sets it anew; choose GPUs with -g");
        break;
    }
    if (request.launchers == 1 || spec.layout.by_slots) return;
    const bool chose_nodes = spec.node_rules.most || !spec.layout.hosts.empty() ||
                             SrunArguments(spec.start.srun_arguments).has({"nodes", "nodelist", "nodefile"});
    if (spec.layout.ranks && !chose_nodes && spec.node_rules.spares == 0 && !fits_each_node(spec, request)) {
        role.warnings.push_back(
            fmt::format("-n {} is per node, so the allocation's {} nodes run {}; -N or --total changes that",
                        *spec.layout.ranks, request.launchers,
                        counted(1LL * *spec.layout.ranks * request.launchers, "rank")));
    }
    // Inside a step, srun sets SLURM_DISTRIBUTION even if the user asked for none, so it is ignored there.
    const std::string order = environment.has("SLURM_STEP_ID") ? "" : environment.text("SLURM_DISTRIBUTION");
    if (order.starts_with("cyclic") || order.starts_with("plane") || order.starts_with("arbitrary") ||
        environment.has("SLURM_HOSTFILE")) {
        role.warnings.emplace_back(
            "ranks are numbered node by node, whatever --distribution or SLURM_HOSTFILE says; "
            "'srun rankrun' keeps Slurm's numbering");
    }
}

class Allocation : public StartMethod {
public:
    Allocation(const JobSpec& spec, const Surroundings& here, StepRequest request, const char* reason)
        : StartMethod(spec, here.environment, "allocation", reason), request_(std::move(request)) {
        role.launchers = request_.launchers;
        if (here.job_record && !request_.allocation.on_record) {
            role.warnings.emplace_back(
                "scontrol does not show this job, so srun chooses the GPUs and may leave some out; "
                "see what 'scontrol show job $SLURM_JOB_ID' says");
        }
        remark_on_allocation(role, spec, request_, environment_);
    }

    std::vector<Host> nodes() const override {
        std::vector<Host> hosts;
        for (const StepPart& part : request_.step) {
            for (const HeldNode& node : part.nodes) {
                const auto listed = std::ranges::find(spec_.layout.hosts, node.name, &Host::name);
                const bool has_count = listed != spec_.layout.hosts.end() && !spec_.layout.by_slots;
                hosts.push_back(has_count ? *listed : Host{node.name, spec_.layout.by_slots ? 1 : 0});
            }
        }
        return hosts;
    }

    bool uses(std::string_view option) const override {
        return option == "--srun-arg" || option == "--exclude";
    }

    std::string dry_run() override {
        say_notices(spec_.verbosity, role.warnings);
        return dry_run_in_allocation(spec_, request_, environment_);
    }

    int run() override {
        const std::string id = os::random_hex(12), step = "rankrun-" + id;
        Starter::prepare(spec_, "srun", role.warnings);
        JobFolders folders(id, {}, environment_);
        std::string status_file;
        const Callback remove_files = [&] {
            ::unlink(status_file.c_str());
            folders.remove_own();
        };
        try {
            folders.remove_those_of_dead_jobs();
            claim_slots(request_, step, {folders.private_folder(), "slots"}, spec_, spec_.placement,
                        spec_.start, environment_);
            const SrunCommand command = srun_command(spec_, request_, environment_, step);
            if (spec_.verbosity.verbose) say("starting " + quoted(command.argv));
            status_file = place_status_file(step, spec_, command);
            const auto make = [&] {
                return std::make_unique<SrunStarter>(spec_, request_.allocation, command, status_file,
                                                     remove_files);
            };
            return Starter::run(spec_.program, make, remove_files, last_status);
        } catch (const std::exception&) {
            remove_files();
            throw;
        }
    }

private:
    StepRequest request_;
};

// A step would undo any limits on GPUs or CPUs that the batch script has set.
bool is_narrowed(const Surroundings& here) {
    return narrows_gpus(here.environment, "CUDA_VISIBLE_DEVICES") ||
           narrows_gpus(here.environment, "ROCR_VISIBLE_DEVICES") ||
           here.cpus < here.environment.number("SLURM_CPUS_ON_NODE");
}

// Runs a one-node batch job directly.
std::unique_ptr<StartMethod> start_without_step(const JobSpec& spec, const Surroundings& here,
                                                const SlurmJob& allocation) {
    const os::Environment& environment = here.environment;
    auto method =
        std::make_unique<LocalLauncher>(spec, environment, "local", "this is a batch job of one node");
    const HeldNode& node = allocation.parts[0].nodes[0];
    method->role.tasks = node.tasks;
    method->role.asked_cpus = node.asked_cpus;
    method->role.listed_as = node.name;
    if (!spec.start.dry_run) warn_of_oom_kill(method->role, spec.failure, environment);
    method->mention_lone_launcher();
    return method;
}

}  // namespace

std::unique_ptr<StartMethod> start_in_allocation(const JobSpec& spec, const Surroundings& here) {
    const os::Environment& environment = here.environment;
    if (!why_not_slurm(spec.rendezvous, spec.placement, environment).empty()) return nullptr;
    const std::string record = here.job_record ? here.job_record() : "";
    StepRequest request{SlurmJob::describe(environment, record)};
    request.step = choose_nodes(request.allocation, spec, spec.start, environment);
    for (const StepPart& part : request.step) request.launchers += static_cast<int>(part.nodes.size());
    request.overlap = in_step(environment) || spec.start.overlaps_steps;
    const char* why = in_step(environment) ? "this is an interactive shell under srun --pty"
                                           : "this is inside a Slurm allocation";

    const std::vector<JobPart>& parts = request.allocation.parts;
    const bool is_on_only_node = parts.size() == 1 && parts[0].nodes.size() == 1 &&
                                 environment.has("SLURMD_NODENAME") && spec.start.srun_arguments.empty();
    if (is_on_only_node && environment.has("SLURM_STEP_ID") && here.job_record &&
        !is_on_path("srun", environment))
        return std::make_unique<LocalLauncher>(spec, environment, "local",
                                               "this job has one node, and there is no srun here");
    if (is_on_only_node && !environment.has("SLURM_STEP_ID")) {
        const bool is_warned =
            warns_steps(fact_in(record, "Command"), environment, !spec.failure.requeue_codes.empty());
        const bool wants_step = (is_warned || environment.number("SLURM_OOM_KILL_STEP") == 1) &&
                                request.allocation.on_record && !spec.start.dry_run;
        if (!wants_step || is_narrowed(here)) {
            auto method = start_without_step(spec, here, request.allocation);
            if (wants_step && is_warned)
                method->role.warnings.emplace_back(
                    "this job has no step, so the ranks get Slurm's warning only with --signal=B:, and with "
                    "exec before rankrun");
            return method;
        }
        why = is_warned ? "Slurm sends its warning signal only to steps"
                        : "Slurm would end this whole batch job if a rank ran out of memory in it";
        request.overlap = true;  // so that several rankrun jobs can still run at once
    }
    return std::make_unique<Allocation>(spec, here, std::move(request), why);
}

}  // namespace rankrun::launcher
