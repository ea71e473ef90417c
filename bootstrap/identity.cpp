// Finds the rank and job size in the environment. A VariableSet is the set of variables that one launcher
// uses for them.
#include "identity.hpp"

#include <fcntl.h>
#include <pwd.h>

#include <fmt/core.h>
#include <array>

#include "os/enclosing_step.hpp"
#include "os/unique_fd.hpp"

namespace rankrun::bootstrap {
namespace {

struct VariableSet {
    const char* rank;
    const char* size;
    const char* job;
};

constexpr VariableSet kOwnVariables{"RANKRUN_RANK", "RANKRUN_NRANKS", "RANKRUN_JOB_ID"};
constexpr VariableSet kSlurmVariables{"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_JOB_ID"};
constexpr std::array kOtherFamilies{
    VariableSet{"RRUN_RANK", "RRUN_NRANKS", "RRUN_COORD_DIR"},
    VariableSet{"RANK", "WORLD_SIZE", "TORCHELASTIC_RUN_ID"},
    VariableSet{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "PMIX_NAMESPACE"},
    VariableSet{"PMI_RANK", "PMI_SIZE", "PMI_JOBID"},
};

// Step ids from here up are reserved for the batch script, the interactive shell and other special steps.
constexpr long long kFirstReservedStep = 0xfffffff0;

Place read_family(const os::Environment& environment, const VariableSet& variables) {
    const auto rank = environment.number(variables.rank);
    const auto size = environment.number(variables.size);
    if (!rank || !size || *rank < 0 || *rank >= *size || *size > kLargestJob) {
        throw Error(
            fmt::format("{}='{}' and {}='{}' give no place in a job; set a size from 1 to {} and a rank "
                        "from 0 to one below it",
                        variables.rank, environment.text(variables.rank), variables.size,
                        environment.text(variables.size), kLargestJob));
    }
    return {{static_cast<int>(*rank), static_cast<int>(*size)},
            fmt::format("{} and {}", variables.rank, variables.size),
            environment.text(variables.job)};
}

// Both variables must be set. One alone proves nothing: job scripts export WORLD_SIZE, and any program might
// set RANK.
bool is_set(const os::Environment& environment, const VariableSet& variables) {
    return environment.has(variables.rank) && environment.has(variables.size);
}

bool under_pty_shell(const os::Environment& environment, const Process& process) {
    return environment.has("SLURM_PTY_PORT") && process.terminal &&
           environment.number("SLURM_TASK_PID") != process.pid;
}

}  // namespace

Process Process::current(const os::Environment& environment) {
    Process process{.pid = ::getpid()};
    if (environment.has("SLURM_PTY_PORT")) {
        process.terminal = static_cast<bool>(os::UniqueFd(::open("/dev/tty", O_RDONLY | O_CLOEXEC)));
    }
    if (!environment.has("SLURM_STEP_ID")) return process;
    const auto step = os::EnclosingStep::find();
    process.stale_step = step && !step->is_named_by(environment);
    if (environment.text("HOME").empty()) {
        passwd entry{};
        passwd* found = nullptr;
        std::array<char, 16384> storage{};
        ::getpwuid_r(::geteuid(), &entry, storage.data(), storage.size(), &found);
        if (found != nullptr) process.home = found->pw_dir;
    }
    return process;
}

std::optional<Place> place_in_step(const os::Environment& environment, const Process& process) {
    const auto step = environment.number("SLURM_STEP_ID");
    if (!step || *step < 0 || *step >= kFirstReservedStep || process.stale_step ||
        under_pty_shell(environment, process)) {
        return std::nullopt;
    }
    Place place = read_family(environment, kSlurmVariables);
    place.job = fmt::format("{}.{}.{}", environment.number("SLURM_JOB_ID").value_or(0), *step,
                            environment.number("SLURM_RESTART_COUNT").value_or(0));
    return place;
}

std::optional<Place> place_from_launcher(const os::Environment& environment, const Process& process) {
    std::optional<Place> own;
    if (environment.has(kOwnVariables.rank) || environment.has(kOwnVariables.size)) {
        own = read_family(environment, kOwnVariables);
        own->job += environment.text("RANKRUN_ATTEMPT");
        if (!environment.has("RANKRUN_LOCAL_RANK")) return own;  // set by hand, not by rankrun
    }
    // rankrun makes the other launchers' variables agree with its own. A pair with a different size must
    // therefore come from a launcher that was started inside the rank.
    const auto is_inner = [&](const Place& place) {
        return !own || place.identity.size != own->identity.size;
    };
    for (const VariableSet& variables : kOtherFamilies) {
        if (!is_set(environment, variables)) continue;
        // Skip the step's PMI variables that the shell of `srun --mpi=pmi2 --pty` passes on. If MPICH's Hydra
        // had set them, MPI_LOCALRANKID would be set too.
        if (variables.rank == std::string_view("PMI_RANK") && under_pty_shell(environment, process) &&
            !environment.has("MPI_LOCALRANKID")) {
            continue;
        }
        if (Place place = read_family(environment, variables); is_inner(place)) return place;
    }
    if (own) {
        if (const auto task = place_in_step(environment, process); task && is_inner(*task))
            return std::nullopt;
    }
    return own;
}

}  // namespace rankrun::bootstrap
