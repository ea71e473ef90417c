#include "info/doctor.hpp"

#include <fmt/core.h>
#include <sys/statvfs.h>
#include <unistd.h>
#include <algorithm>
#include <nlohmann/json.hpp>
#include <rankrun/placement.hpp>

#include "choice.hpp"
#include "info/version.hpp"
#include "inspect/libdw.hpp"
#include "inspect/look.hpp"
#include "inspect/py_spy.hpp"
#include "io/limits.hpp"
#include "job/wording.hpp"
#include "link/networks.hpp"
#include "os/text.hpp"
#include "ranks/cgroup.hpp"
#include "ranks/nvml_helper.hpp"
#include "ranks/placer.hpp"
#include "ranks/spawn.hpp"
#include "start/method.hpp"
#include "start/slurm/surroundings.hpp"

namespace rankrun::info {
namespace {

using Status = Finding::Status;
using launcher::counted;

struct Examination {
    launcher::Surroundings here = launcher::current_surroundings();
    std::string bin = launcher::own_program().substr(0, launcher::own_program().rfind('/') + 1);

    bool has_bench() const { return ::access((bin + "rankrun-bench").c_str(), X_OK) == 0; }

    /// Runs a command. If it cannot be started, the result is a failure with code 127.
    static launcher::CommandResult run(const std::vector<std::string>& command,
                                       const os::Environment& environment) {
        try {
            return launcher::run_command(command, environment, std::chrono::seconds(60));
        } catch (const Error& error) {
            return {127, error.what()};
        }
    }
};

// Extracts the line of JSON from a program's output, in which libraries may have printed warnings too.
nlohmann::json json_in(const std::string& output) {
    const auto start = std::min(output.find("{\""), output.size());
    const auto parsed =
        nlohmann::json::parse(output.substr(start, output.find('\n', start) - start), nullptr, false);
    return parsed.is_object() ? parsed : nlohmann::json::object();
}

std::string one_line(std::string text) {
    constexpr std::size_t kLongest = 400;
    text.resize(std::min(text.find_last_not_of('\n') + 1, kLongest));
    std::ranges::replace(text, '\n', ' ');
    return text;
}

Finding mode(const Examination& exam) {
    const launcher::JobSpec plain;
    const auto method = launcher::find_start_method(plain, exam.here);
    std::string text = fmt::format("{}, since {}", method->name, method->why);
    if (!method->nodes().empty())
        text += fmt::format("; {} starts {}", method->uses("--srun-arg") ? "srun" : "rankrun",
                            counted(method->role.launchers, "launcher"));
    return {.found = text};
}

Finding backend(const Examination& exam) {
    const os::Environment& environment = exam.here.environment;
    const bootstrap::Choice choice =
        bootstrap::choose(environment, {}, bootstrap::Process::current(environment));
    return {.found = fmt::format(
                "ranks that rankrun forks use {}; a program started here without it would use {}, because {}",
                environment.get("RANKRUN_BACKEND").value_or("pmix"), choice.backend, choice.reason)};
}

Finding slurm(const Examination& exam) {
    const auto plugins = Examination::run({"srun", "--mpi=list"}, exam.here.environment);
    if (plugins.code != 0 && launcher::step_name(exam.here.environment) != ".") {
        return {.status = Status::problem,
                .found = "this is inside a Slurm job, but srun fails: " + one_line(plugins.output),
                .fix = "put Slurm's commands on PATH, or ignore Slurm with --backend local"};
    }
    if (plugins.code != 0) return {.found = plugins.code == 127 ? "not installed" : "srun finds no cluster"};
    std::vector<std::string> names;
    for (const char* const name : {"pmix", "pmi2", "cray_shasta", "none"}) {
        if (plugins.output.find(name) != std::string::npos) names.emplace_back(name);
    }
    const std::string text = "PMI plugins: " + os::join(names, ", ");
    if (plugins.output.find("pmix_v") != std::string::npos) return {.found = text};
    return {.status = Status::note,
            .found = text +
                     "; without pmix, launchers meet in the home folder, and an Open MPI program behind a "
                     "script needs -n",
            .fix = "if the nodes do not share the home folder, give rankrun -d with one that they do"};
}

Finding pmix(const Examination& /*exam*/) {
    return {.found = launcher::pmix_version()};
}

Finding ucx(const Examination& exam) {
    if (!exam.has_bench()) {
        return {.status = Status::note,
                .found =
                    "left out, so there is no communicator, no rankrun-bench, and no shrink or respawn; "
                    "MPI and torch programs run all the same",
                .fix = "build with UCX, and without -DRANKRUN_WITH_UCX=OFF"};
    }
    const auto result =
        Examination::run({exam.bin + "rankrun-bench", "transports", "--json"}, exam.here.environment);
    const nlohmann::json build = json_in(result.output);
    const auto transports = build.value("transports", std::vector<std::string>());
    if (transports.empty()) {
        return {.status = Status::problem,
                .found = "no transport works: " + one_line(result.output),
                .fix = "unset or correct UCX_TLS and UCX_NET_DEVICES; ucx_info -d lists what there is"};
    }
    const bool cuda = build.value("ucx_cuda", false);
    const std::string text =
        fmt::format("{}, {} CUDA support; transports: {}", build.value("ucx_version", ""),
                    cuda ? "with" : "without", os::join(transports, ", "));
    if (build.value("cuda_devices", nlohmann::json()).empty() || cuda) return {.found = text};
    return {.status = Status::note,
            .found = text + "; device buffers are staged through the host",
            .fix = "use a UCX that is built with CUDA"};
}

// Only the launchers of a job can compare their nodes' interfaces, so in an allocation this check runs a job.
Finding network(const Examination& exam) {
    constexpr std::string_view kPrefix = "rankrun: ", kMark = "ranks are kept off ";
    constexpr std::size_t kMaxNamed = 8;
    const bool compares = launcher::find_start_method({}, exam.here)->nodes().size() > 1;
    const launcher::Networks own = launcher::judge_networks(launcher::own_interfaces(), {}, "");
    std::vector<std::string> found;
    if (compares) {
        const auto result = Examination::run(
            {exam.bin + "rankrun", "-v", "-n", "1", "--stdin=none", "--srun-arg=--overlap", "true"},
            exam.here.environment);
        if (result.code != 0) {
            const std::vector<std::string> lines = os::split(result.output, '\n');
            return {.status = Status::problem,
                    .found = "a job on all nodes fails: " + one_line(lines.empty() ? "" : lines.back()),
                    .fix = "read the whole message from: rankrun -n 1 true"};
        }
        for (const std::string& line : os::split(result.output, '\n')) {
            if (line.find(kMark) != std::string::npos && found.size() < kMaxNamed)
                found.push_back(line.substr(kPrefix.size()));
        }
    } else {
        for (const launcher::UnusableInterface& each : own.unusable)
            found.push_back(fmt::format("across nodes, {}{}", kMark, launcher::unusable_text(each)));
    }
    if (found.empty()) {
        return {.found = compares ? "every interface leads to the other nodes"
                                  : "no interface is known to be unusable; run this in an allocation of "
                                    "several nodes to check"};
    }
    return {
        .status = Status::note,
        .found = os::join(found, "; "),
        .fix = "leave it out of any UCX_NET_DEVICES, NCCL_SOCKET_IFNAME or btl_tcp_if_include that you set"};
}

// Returns a finding if the GPUs' NVLink fabric is not in order.
std::optional<Finding> fabric_of(const placement::Host& host, const std::vector<int>& gpus) {
    using State = placement::Fabric::State;
    placement::IdSet waiting, failed;
    std::string clique;
    for (const int gpu : gpus) {
        const placement::Fabric& fabric = host.machine().gpus.at(gpu).fabric;
        if (fabric.state == State::waiting) waiting.insert(gpu);
        if (fabric.state == State::failed) failed.insert(gpu);
        if (clique.empty()) clique = fabric.clique;
    }
    const char* const fix = "see that nvidia-fabricmanager runs, and what nvidia-smi -q says under Fabric";
    if (!waiting.empty()) {
        return Finding{
            .status = Status::problem,
            .found = fmt::format("CUDA cannot start on GPU {}, since the NVLink fabric is not ready",
                                 waiting.text()),
            .fix = fix};
    }
    if (!failed.empty()) {
        return Finding{.status = Status::note,
                       .found = fmt::format("GPU {} failed to join the NVLink fabric", failed.text()),
                       .fix = fix};
    }
    if (clique.empty() || host.has_imex_channel()) return std::nullopt;
    return Finding{
        .status = Status::note,
        .found = fmt::format("the GPUs are in NVLink clique {}, but there is no IMEX channel, without which "
                             "NCCL cannot use NVLink between nodes",
                             clique),
        .fix = "ask the site for a channel in /dev/nvidia-caps-imex-channels, or set NCCL_MNNVL_ENABLE=0"};
}

Finding gpus(const Examination& exam) {
    placement::Request request =
        placement::Request::inheriting([&exam](const char* name) { return exam.here.environment.get(name); });
    const auto allowed_gpus =
        launcher::describe_slurm(exam.here.environment, /*describes_ranks=*/false).allowed_gpus;
    placement::Discovery wanted{.models = true, .fabric = true};
    wanted.request = [&](int count) { return launcher::narrowed(request, allowed_gpus(count)); };
    placement::Host host = launcher::discover_host(wanted);
    const placement::Machine& machine = host.machine();
    if (!machine.driver_problem.empty()) {
        return {.status = Status::problem,
                .found = machine.driver_problem,
                .fix = "see that nvidia-smi works; after a driver update, reboot"};
    }
    if (!machine.gpus_known) return {.found = "no NVIDIA driver and no AMD GPU; ranks run without GPUs"};

    if (const auto allowed = allowed_gpus(static_cast<int>(machine.gpus.size()))) {
        if (allowed->empty()) {
            return {.status = Status::note,
                    .found = fmt::format("the driver sees {}, but Slurm gave this job or step none",
                                         counted(std::ssize(machine.gpus), "GPU")),
                    .fix = "ask Slurm for GPUs"};
        }
        request = launcher::narrowed(request, allowed);
    }
    const std::vector<int> candidates = placement::candidate_gpus(machine, request);
    const std::optional<Finding> fabric = fabric_of(host, candidates);
    if (fabric && fabric->status == Status::problem) return *fabric;
    request.excluded = placement::HealthMonitor(host, candidates).faults();
    const int usable = placement::usable_gpu_count(machine, request);
    std::string text = fmt::format("the driver sees {}, and {} can be used",
                                   counted(std::ssize(machine.gpus), "GPU"), usable);
    for (const placement::GpuFault& fault : request.excluded)
        text += fmt::format("; GPU {} is unhealthy: {}", fault.gpu, fault.reason);
    if (!request.excluded.empty()) {
        return {.status = usable == 0 ? Status::problem : Status::note,
                .found = text,
                .fix = "reset it with nvidia-smi -r, or tell the site"};
    }
    if (fabric) return {.status = fabric->status, .found = text + "; " + fabric->found, .fix = fabric->fix};
    const char* const variable = placement::visibility_variable(machine.vendor);
    const auto list = exam.here.environment.get(variable);
    if (usable == 0 && !list && machine.vendor == placement::Vendor::amd) {
        return {.status = Status::note,
                .found = text,
                .fix = "to open AMD's GPUs, join the group of /dev/dri/renderD*; unset HIP_VISIBLE_DEVICES"};
    }
    if (usable > 0 || !list) return {.found = text};
    return {.status = Status::note,
            .found = fmt::format("{}, since {} is '{}'", text, variable, *list),
            .fix = "unset that variable, or ask Slurm for GPUs"};
}

Finding cpuset(const Examination& /*exam*/) {
    const placement::Host host({.gpus = false});
    const placement::Machine& machine = host.machine();
    std::string text = fmt::format("{} (CPUs {}), NUMA nodes {}", counted(std::ssize(machine.cores), "core"),
                                   machine.cpus().text(), machine.numa.text());
    if (const auto quota = launcher::cpu_quota()) text += fmt::format(", with a quota of {:g} CPUs", *quota);
    if (machine.cores.size() > 1 || ::sysconf(_SC_NPROCESSORS_ONLN) <= machine.cpus().size())
        return {.found = text};
    return {.status = Status::note,
            .found = text + "; all ranks would share that core",
            .fix = "ask Slurm for more with --cpus-per-task, or start rankrun outside taskset"};
}

Finding limits(const Examination& /*exam*/) {
    constexpr rlim_t kComfortable = 1024;
    constexpr rlim_t kEnoughLocked = rlim_t{1} << 30;
    rlimit files{}, processes{}, locked{};
    ::getrlimit(RLIMIT_NOFILE, &files);
    ::getrlimit(RLIMIT_NPROC, &processes);
    ::getrlimit(RLIMIT_MEMLOCK, &locked);
    const std::string text = fmt::format(
        "open files {}, processes {}, bytes of locked memory {}", launcher::limit_text(files.rlim_max),
        launcher::limit_text(processes.rlim_cur), launcher::limit_text(locked.rlim_cur));
    if (files.rlim_max < kComfortable || processes.rlim_cur < kComfortable) {
        return {.status = Status::note,
                .found = text,
                .fix = "raise ulimit -Hn and -u; each rank takes up to 7 open files"};
    }
    if (locked.rlim_cur >= kEnoughLocked || ::access("/dev/infiniband", F_OK) != 0) return {.found = text};
    return {.status = Status::note, .found = text, .fix = "InfiniBand needs ulimit -l unlimited"};
}

Finding shared_memory(const Examination& /*exam*/) {
    constexpr unsigned long long kEnoughMib = 256;
    const std::string fix = "mount a larger, writable /dev/shm; in Docker, pass --shm-size=1g";
    struct statvfs space {};
    if (::access("/dev/shm", W_OK) != 0 || ::statvfs("/dev/shm", &space) != 0) {
        return {.status = Status::note, .found = "cannot be written; MPI and NCCL need it", .fix = fix};
    }
    const unsigned long long free = 1ULL * space.f_bavail * space.f_frsize >> 20;
    const std::string text = fmt::format("{} MiB free", free);
    return free >= kEnoughMib ? Finding{.found = text}
                              : Finding{.status = Status::note, .found = text, .fix = fix};
}

Finding stacks(const Examination& exam) {
    if (const std::string why = launcher::why_no_tracing(); !why.empty()) {
        return {.status = Status::note,
                .found = "tracing is forbidden, since " + why,
                .fix = "ask the site to set it to 1; until then stacks show only what /proc tells"};
    }
    if (const std::string why = launcher::why_no_unwinder(); !why.empty())
        return {.status = Status::note,
                .found = why.substr(0, why.find(';')) + ", so stacks have no native frames",
                .fix = why.substr(why.find(';') + 2)};
    const bool python = !launcher::find_py_spy(::getpid(), exam.here.environment).empty();
    return {.found = python ? "native frames by elfutils, and Python's by py-spy"
                            : "native frames by elfutils; Python's need py-spy"};
}

// Checks for the Python package. A virtual environment's own Python is preferred to the one on PATH.
Finding python(const Examination& exam) {
    constexpr const char* kProbe = "import rankrun; print('[bind]', flush=True); rankrun.Communicator";
    const std::string own = exam.bin + "python3";
    const std::string program = ::access(own.c_str(), X_OK) == 0 ? own : "python3";
    // Run in /, so that a folder named rankrun in the working folder is not mistaken for the package.
    const auto result = Examination::run({"env", "-C", "/", program, "-c", kProbe}, exam.here.environment);
    if (result.code == 0) return {.found = program + " has the rankrun package, with its communicator"};
    if (result.output.find("[bind]\n") != std::string::npos) {
        return {.status = Status::note,
                .found = program + " has bind() and heartbeat(), but no connect(), which needs UCX",
                .fix = "install UCX, and then the package again"};
    }
    return {.status = Status::note,
            .found = program +
                     " lacks the rankrun package, and so bind(), heartbeat() and connect(); "
                     "Python programs run as ranks all the same",
            .fix = "if you want those, run 'pip install .' in rankrun's source"};
}

Finding self_test(const Examination& exam) {
    os::Environment environment = exam.here.environment;
    environment.set_default("UCX_NET_DEVICES", "lo");  // both ranks run on this host
    std::vector<std::string> command{exam.bin + "rankrun", "--backend", "local", "-n", "2",
                                     "--timeout",          "30s"};
    const std::vector<std::string> program =
        exam.has_bench() ? std::vector<std::string>{exam.bin + "rankrun-bench", "wireup", "--json"}
                         : std::vector<std::string>{exam.bin + "rankrun-info", "binding"};
    command.insert(command.end(), program.begin(), program.end());
    const auto result = Examination::run(command, environment);
    if (result.code == 0 && !exam.has_bench()) return {.found = "two ranks ran on this host"};
    if (result.code == 0 && json_in(result.output).value("verified", false)) {
        return {.found = "two ranks on this host exchanged checked messages"};
    }
    return {.status = Status::problem,
            .found = fmt::format("exit code {}: {}", result.code, one_line(result.output)),
            .fix = "mend the problems above, or read the whole message from: " + os::join(command, " ")};
}

const char* status_name(Status status) {
    if (status == Status::ok) return "ok";
    return status == Status::note ? "note" : "problem";
}

}  // namespace

DoctorReport DoctorReport::gather() {
    struct Check {
        const char* name;
        Finding (*run)(const Examination&);
    };
    const Examination exam;
    DoctorReport report;
    for (const Check& check : {Check{"mode", mode},
                               {"backend", backend},
                               {"slurm", slurm},
                               {"pmix", pmix},
                               {"ucx", ucx},
                               {"network", network},
                               {"gpus", gpus},
                               {"cpuset", cpuset},
                               {"limits", limits},
                               {"/dev/shm", shared_memory},
                               {"stacks", stacks},
                               {"python", python},
                               {"self-test", self_test}}) {
        Finding finding;
        try {
            finding = check.run(exam);
        } catch (const std::exception& error) {
            // The libraries' error messages have the form "cause; fix".
            const std::string text = error.what();
            const auto split = std::min(text.rfind("; "), text.size());
            finding = {
                .status = Status::problem,
                .found = text.substr(0, split),
                .fix = split < text.size() ? text.substr(split + 2) : "correct what the message names"};
        }
        finding.check = check.name;
        report.findings.push_back(std::move(finding));
    }
    return report;
}

bool DoctorReport::healthy() const {
    return std::ranges::none_of(findings, [](const Finding& each) { return each.status == Status::problem; });
}

std::string as_text(const DoctorReport& report) {
    std::string text;
    for (const Finding& finding : report.findings) {
        text += fmt::format("{:8} {:10} {}\n", status_name(finding.status), finding.check, finding.found);
        if (!finding.fix.empty()) text += fmt::format("{:19} fix: {}\n", "", finding.fix);
    }
    return text;
}

std::string as_json(const DoctorReport& report) {
    nlohmann::ordered_json checks = nlohmann::ordered_json::array();
    for (const Finding& finding : report.findings) {
        checks.push_back(
            {{"check", finding.check},
             {"status", status_name(finding.status)},
             {"found", finding.found},
             {"fix", finding.fix.empty() ? nlohmann::ordered_json() : nlohmann::ordered_json(finding.fix)}});
    }
    const nlohmann::ordered_json whole{{"version", 1}, {"ok", report.healthy()}, {"checks", checks}};
    return whole.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + '\n';
}

}  // namespace rankrun::info
