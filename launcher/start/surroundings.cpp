#include "start/surroundings.hpp"

#include <fcntl.h>
#include <rankrun/placement/binding.hpp>

#include "os/enclosing_step.hpp"
#include "os/text.hpp"
#include "os/unique_fd.hpp"
#include "start/slurm/commands.hpp"
#include "start/slurm/lists.hpp"
#include "start/slurm/mpi_detection.hpp"

namespace rankrun::launcher {
namespace {

void forget_other_step(os::Environment& environment) {
    if (!environment.has("SLURM_STEP_ID") && !environment.has("SLURMD_NODENAME")) return;
    const auto step = os::EnclosingStep::find();
    if (!step || step->is_named_by(environment)) return;
    if (!step->is_in_job(environment)) {  // salloc was typed inside another job
        environment.erase_matching(
            {"SLURMD_NODENAME", "SLURM_PROCID", "SLURM_LOCALID", "SLURM_NODEID", "SLURM_GTIDS"});
    }
    if (!environment.has("SLURM_STEP_ID")) return;
    environment.erase_matching({"SLURM_STEP*", "SLURM_SRUN_COMM_*", "SLURM_LAUNCH_NODE_IPADDR", "SLURM_PTY_*",
                                "SLURM_CPU_BIND*", "SLURM_CPU_FREQ_REQ", "SLURM_DISTRIBUTION",
                                "SLURM_LABELIO", "SLURM_UNBUFFEREDIO", "SLURM_MPI_TYPE", "SLURM_PMIX*",
                                "SLURMD_TRES_*", "SLURMD_DEBUG"});
}

std::optional<std::string> narrowed_gpus(const os::Environment& environment, int seen) {
    const std::string name = environment.text("SLURMD_NODENAME");
    const long long in_step = environment.number("SLURM_GPUS_ON_NODE").value_or(0);
    if (name.empty() || !environment.has("SLURM_JOB_ID") || environment.has("CUDA_VISIBLE_DEVICES") ||
        environment.has("ROCR_VISIBLE_DEVICES") || seen <= in_step)
        return std::nullopt;

    const SlurmJob job = SlurmJob::describe(environment, job_record(environment));
    const HeldNode* const node = job.on_record ? job.node(name) : nullptr;
    if (node == nullptr || (node->gpus > 0 && node->gpu_indices.empty())) return std::nullopt;
    if (in_step > 0) {
        const auto listed = environment.get("SLURM_STEP_GPUS");
        return listed || node->gpus == 0 ? listed
                                         : os::join(expand_hosts('[' + node->gpu_indices + ']'), ",");
    }
    const bool managed =
        node->gpus > 0 || (',' + node_fact(name, "Gres", environment)).find(",gpu:") != std::string::npos;
    return managed ? std::optional<std::string>("") : std::nullopt;
}

}  // namespace

Surroundings current_surroundings() {
    const os::UniqueFd terminal(::open("/dev/tty", O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    Surroundings here{os::Environment::current(), ::getpid(), static_cast<bool>(terminal)};
    if (here.environment.has("SLURM_CPUS_ON_NODE")) here.cpus = placement::current_binding().cpus.size();
    forget_other_step(here.environment);
    here.job_record = [] { return job_record(os::Environment::current()); };
    here.lacks_pmi = [](const std::vector<std::string>& command) {
        return lacks_pmi(command, os::Environment::current());
    };
    return here;
}

AllowedGpus gpus_allowed_by_slurm(const os::Environment& environment) {
    return [&environment](int seen) { return narrowed_gpus(environment, seen); };
}

}  // namespace rankrun::launcher
