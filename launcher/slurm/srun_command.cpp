#include "slurm/srun_command.hpp"

#include <fmt/core.h>
#include <unistd.h>
#include <algorithm>
#include <array>
#include <numeric>
#include <sstream>
#include <utility>

#include "exit_codes.hpp"
#include "supervision/spawn.hpp"

namespace rankrun::launcher {
namespace {

// srun reads these as options. They describe the user's tasks, and would split or bind the launchers.
constexpr std::array kTaskVariables{
    "SLURM_NTASKS",          "SLURM_NPROCS",         "SLURM_NTASKS_PER_NODE",
    "SLURM_NTASKS_PER_CORE", "SLURM_NTASKS_PER_GPU", "SLURM_NTASKS_PER_SOCKET",
    "SLURM_NTASKS_PER_TRES", "SLURM_CPUS_PER_TASK",  "SRUN_CPUS_PER_TASK",
    "SLURM_CPUS_PER_GPU",    "SLURM_GPUS",           "SLURM_GPUS_PER_TASK",
    "SLURM_TRES_PER_TASK",   "SLURM_TRES_BIND",      "SLURM_GPU_BIND",
    "SLURM_CPU_BIND",        "SLURM_CPU_BIND_LIST",  "SLURM_CPU_BIND_TYPE",
    "SLURM_MEM_BIND",        "SLURM_DISTRIBUTION",   "SLURM_EXACT",
    "SLURM_PTY_PORT",        "SLURM_PTY_WIN_COL",    "SLURM_PTY_WIN_ROW"};

// PMIx spares the launchers a shared folder. Without it they meet in one, and need no plugin.
std::string mpi_plugin(const Options& options, const os::Environment& environment) {
    if (options.backend == "pmix") return "pmix";
    const bool by_slurm =
        options.backend == "slurm" ||
        (options.backend == "auto" && options.coord_dir.empty() && options.coord_address.empty());
    if (!by_slurm) return "none";
    try {
        const CommandResult plugins =
            run_command({"srun", "--mpi=list"}, environment, std::chrono::seconds(10));
        return plugins.output.find("pmix_v") != std::string::npos ? "pmix" : "none";
    } catch (const ExitError& error) {
        throw Error(fmt::format("this is inside a Slurm allocation, but {}; --backend local ignores Slurm",
                                error.what()));
    }
}

// The GPUs in a value such as "gpu:a100:2(IDX:0,3),nic:1(IDX:0)".
int gpus_in(std::string_view resources) {
    int gpus = 0;
    for (auto at = resources.find("gpu:"); at != std::string_view::npos;
         at = resources.find("gpu:", at + 1)) {
        const std::string_view entry = resources.substr(at, resources.find_first_of("(,", at) - at);
        gpus += static_cast<int>(os::parse_integer(entry.substr(entry.rfind(':') + 1)).value_or(0));
    }
    return gpus;
}

// A step inherits the job's request for GPUs. One per task would leave a launcher with one task's, and one
// for the whole job cannot be met on fewer nodes; so these are replaced by what the richest nodes really
// hold.
int gpus_to_ask_for(const Context& context, const os::Environment& environment) {
    const bool fewer_nodes = context.launchers < environment.number("SLURM_JOB_NUM_NODES");
    if (!environment.has("SLURM_GPUS_PER_TASK") && !(environment.has("SLURM_GPUS") && fewer_nodes)) return 0;
    const auto show = [&environment](const char* what, const std::string& which) {
        return run_command({"scontrol", "--details", "show", what, which}, environment,
                           std::chrono::seconds(10))
            .output;
    };
    std::vector<int> counts;
    std::ptrdiff_t nodes = 0;
    std::istringstream job(show("job", environment.text("SLURM_JOB_ID")));
    for (std::string word; job >> word;) {
        if (word.starts_with("Nodes=")) {
            const std::string names = show("hostnames", word.substr(word.find('=') + 1));
            nodes = std::count(names.begin(), names.end(), '\n');
        } else if (word.starts_with("GRES=")) {
            std::fill_n(std::back_inserter(counts), std::exchange(nodes, 0), gpus_in(word));
        }
    }
    std::sort(counts.rbegin(), counts.rend());
    counts.resize(static_cast<std::size_t>(context.launchers));
    return std::accumulate(counts.begin(), counts.end(), 0);
}

}  // namespace

SrunCommand srun_command(const Options& options, const Context& context, const os::Environment& inherited,
                         const std::string& step) {
    SrunCommand command{{}, inherited};
    for (const char* const name : kTaskVariables) command.environment.erase(name);

    std::vector<std::string>& words = command.words;
    words = {"srun",
             fmt::format("--nodes={}", context.launchers),
             fmt::format("--ntasks={}", context.launchers),
             "--ntasks-per-node=1",
             "--whole",
             "--cpu-bind=none",
             "--mpi=" + mpi_plugin(options, inherited),
             "--kill-on-bad-exit=0",
             "--wait=0",
             "--no-kill",
             "--export=ALL",
             "--input=0",

             "--quiet",
             "--job-name=" + step};
    if (const int gpus = gpus_to_ask_for(context, inherited); gpus > 0)
        words.push_back(fmt::format("--gpus={}", gpus));
    // This shows prompts, but gives the launchers terminals, and lets different nodes' lines tear.
    if (::isatty(STDOUT_FILENO) == 1) words.emplace_back("--unbuffered");
    if (context.overlap) words.emplace_back("--overlap");
    words.insert(words.end(), options.srun_arguments.begin(), options.srun_arguments.end());

    words.push_back(own_program());
    std::copy_if(options.own.begin(), options.own.end(), std::back_inserter(words),
                 [&options](const std::string& word) {
                     return !options.dry_run || (word != "--dry-run" && word != "--json");
                 });
    if (!options.counts_ranks()) words.insert(words.end(), {"-n", "gpu"});
    words.emplace_back("--");
    words.insert(words.end(), options.command.begin(), options.command.end());
    return command;
}

std::string quoted(const std::vector<std::string>& words) {
    std::string line;
    for (const std::string& word : words) {
        const bool plain = !word.empty() && std::all_of(word.begin(), word.end(), [](unsigned char letter) {
            return std::isalnum(letter) != 0 ||
                   std::string_view("-_=/.,:+@%").find(static_cast<char>(letter)) != std::string_view::npos;
        });
        line.append(line.empty() ? "" : " ").append(plain ? "" : "'");
        for (const char letter : word) line += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
        line.append(plain ? "" : "'");
    }
    return line;
}

}  // namespace rankrun::launcher
