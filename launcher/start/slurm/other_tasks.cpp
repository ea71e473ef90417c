#include "start/slurm/other_tasks.hpp"

#include "inspect/proc_files.hpp"
#include "os/text.hpp"

namespace rankrun::launcher {
namespace {

// Returns the slurmstepd above a process, or 0 if there is none to be seen.
pid_t step_daemon_above(Process process) {
    constexpr int kDeepest = 64;
    for (int depth = 0; depth < kDeepest && process.parent > 0; ++depth) {
        process = describe_process(process.parent);
        if (process.name == "slurmstepd") return process.pid;
    }
    return 0;
}

// Returns the two ids in a title such as "slurmstepd: [12.0]".
std::vector<std::string> ids_in_title(pid_t daemon) {
    const std::string title = os::join(arguments_of_process(daemon), " ");
    const std::size_t start = title.find('[') + 1;
    return os::split(start == 0 ? "" : title.substr(start, title.find_first_of("] ", start) - start), '.');
}

}  // namespace

const RankVariables kOfSlurmTasks{"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "", "SLURM_JOB_ID",
                                  "SLURM_STEP_ID"};

// The variables are only the second choice: a container may lack them, and a batch script inherits those of
// the step that submitted it.
SlurmPlace SlurmPlace::of(const FoundRank& rank) {
    constexpr long long kFirstReservedStep = 0xfffffff0;
    const os::Environment& environment = rank.environment;
    SlurmPlace place{environment.text("SLURM_JOB_ID"), environment.get("SLURM_STEP_ID").value_or("batch")};
    const pid_t daemon = step_daemon_above(rank.tree[0]);
    if (const std::vector<std::string> ids = ids_in_title(daemon); ids.size() == 2) place = {ids[0], ids[1]};
    place.is_on_another_node = inner_pid_of(daemon) != daemon;
    if (place.job.empty()) return {};
    place.is_batch_script = place.step == "batch";
    place.is_shell =
        !place.is_batch_script &&
        (os::parse_integer(place.step.substr(0, place.step.find('+'))).value_or(kFirstReservedStep) >=
             kFirstReservedStep ||
         (environment.has("SLURM_PTY_PORT") && rank.size <= 1));
    if (!place.is_batch_script)
        place.nodes = static_cast<int>(environment.number("SLURM_STEP_NUM_NODES").value_or(0));
    return place;
}

}  // namespace rankrun::launcher
