// Parses the command line of Open MPI's mpirun or Hydra's mpiexec into Options.
#pragma once

#include "cli/dialect.hpp"
#include "os/environment.hpp"

namespace rankrun::launcher {

struct MpirunLine {
    Options options;
    App app;  ///< the app that is being read
    std::vector<Host> file_hosts;
    std::string app_file, folder;
    std::vector<std::string> ssh_arguments;

    // Whether a flag was seen that only Hydra has, or only Open MPI. That decides whose rules apply where the
    // two differ.
    bool is_hydras = false, is_open_mpis = false;
    bool oversubscribes = false;
    int ranks_per_entry = 0;  ///< Hydra's -ppn
    std::string map_by, rank_by, bind_to;
};

std::vector<Flag<MpirunLine>> mpirun_flags();
std::span<const Refusal> mpirun_refusals();
/// Applies an MCA parameter if it configures the launcher, and ignores it otherwise.
void take_launcher_parameter(MpirunLine& line, const std::string& name, const std::string& value);

/// Fills in the mapping from --map-by, --rank-by and --bind-to, and chooses between Hydra's rules and Open
/// MPI's.
void resolve_mapping(MpirunLine& line, const os::Environment& environment);

std::string mpirun_help();
/// Throws Error on bad usage.
Options parse_mpirun(const std::vector<std::string>& arguments, const os::Environment& environment);

}  // namespace rankrun::launcher
