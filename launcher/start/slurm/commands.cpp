#include "start/slurm/commands.hpp"

#include "job/exit_codes.hpp"
#include "ranks/spawn.hpp"

namespace rankrun::launcher {

std::optional<std::string> ask_slurm(const std::vector<std::string>& argv, os::Environment environment) {
    // These variables would change what the commands select and how they format it.
    environment.erase_matching({"SQUEUE_*", "SCANCEL_*", "SCONTROL_*", "SLURM_JSON", "SLURM_YAML"});
    try {
        CommandResult result = run_command(argv, environment, std::chrono::seconds(10));
        if (result.code == 0) return std::move(result.output);
    } catch (const ExitError&) {
        // Containers often have Slurm's variables but not its commands.
    }
    return std::nullopt;
}

std::string job_record(const os::Environment& environment) {
    return ask_slurm({"scontrol", "--details", "show", "job", environment.text("SLURM_JOB_ID")}, environment)
        .value_or("");
}

std::string node_fact(const std::string& node, const std::string& key, const os::Environment& environment) {
    return fact_in(ask_slurm({"scontrol", "show", "node", node}, environment).value_or(""), key);
}

std::string fact_in(const std::string& record, const std::string& key) {
    const auto at = record.find(' ' + key + '=');
    if (at == std::string::npos) return "";
    const auto start = at + key.size() + 2;
    return record.substr(start, record.find_first_of(" \n", start) - start);
}

}  // namespace rankrun::launcher
