// Parses the command line of Open MPI's mpirun or Hydra's mpiexec into Options.
//
// The originals also read variables and configuration files, which the command line overrides. Whose of those
// apply depends on the line. So the line is read once to find that out, and then again on top of them.
#pragma once

#include <functional>
#include <map>

#include "cli/dialect.hpp"
#include "cli/mpirun/original.hpp"

namespace rankrun::launcher {

/// What both readings of a line share.
class MpirunSources {
public:
    explicit MpirunSources(const os::Environment& variables)
        : environment(variables), installed(installed_mpirun(variables)) {}

    /// Reads a file only once, since it may be a pipe.
    const std::string& text_of(const std::string& path, const std::string& kind);
    std::optional<Original> linked(const std::vector<std::string>& command);

    const os::Environment& environment;
    const std::optional<InstalledMpirun> installed;

private:
    std::map<std::string, std::string> files_;
    std::map<std::vector<std::string>, std::optional<Original>> linked_;
};

struct MpirunLine {
    MpirunSources& sources;
    Options options;
    App app;                       ///< the app that is being read
    std::vector<Host> file_hosts;  ///< of that app
    std::string app_file, folder, rank_file;
    std::vector<std::string> ssh_arguments;
    std::vector<Setting> parameters;     ///< from --mca
    std::vector<Setting> first_exports;  ///< the -x flags before the first program
    std::string contradiction;           ///< a flag that one app was given twice, with different values

    /// The hosts for a line that names none. Open MPI's yield to a scheduler's, and Hydra's do not.
    std::vector<Host> open_mpis_hosts, hydras_hosts;
    bool ignores_scheduler = false, stays_local = false, skips_local_host = false;

    // Whether a flag was seen that only Hydra has, or only Open MPI. That decides whose rules apply where the
    // two differ.
    bool is_hydras = false, is_open_mpis = false;
    bool is_sequential = false, counts_slots_as_universe = false;
    bool first_app_has_hosts = false;  ///< and they have become the hosts of the whole job
    std::string map_by, rank_by, bind_to;

    /// Returns the first app's command.
    const std::vector<std::string>& command() const {
        return (options.listed.empty() ? app : options.listed.front()).command;
    }
    /// Returns where the -x flags of the app that is being read go.
    std::vector<Setting>& exports() { return options.listed.empty() ? first_exports : app.settings; }
};

/// A variable or MCA parameter that has the effect of a `flag`, or else is handled by `read`.
struct MpirunVariable {
    const char* names;
    const char* flag = nullptr;
    void (*read)(MpirunLine&, const Given&) = nullptr;
};

/// What rankrun does with each variable of one kind. Names may be patterns with one '*'.
struct VariableTable {
    const char* title;
    std::vector<MpirunVariable> honoured;
    const char* accepted;
    std::span<const Refusal> refused;

    /// Returns the row that honours a name, or null.
    const MpirunVariable* find(const std::string& name) const;
    /// Returns whether the variable would change the job.
    bool steers(const std::string& name, const std::string& value) const;
    /// Throws Error if the variable is refused. `origin` tells the user where it was set.
    void apply(MpirunLine& line, const std::string& name, const std::string& value,
               const std::string& origin) const;
    Coverage coverage() const;
};

/// Tells whether the line may be meant for an original. The answer can take milliseconds.
using MayBe = std::function<bool(Original)>;

// flags.cpp
std::vector<Flag<MpirunLine>> mpirun_flags();
std::span<const Refusal> mpirun_refusals();
/// Notes if only one of the originals has the flag.
void note_whose(MpirunLine& line, const FlagWord& flag);
/// Applies a variable as one of mpirun_flags(), or as an option of rankrun. `given.option` is the name that
/// error messages use.
void apply_as(MpirunLine& line, const char* flag, const Given& given);

// variables.cpp
/// Returns whether the value of an MCA parameter or of Hydra's variables switches something on.
bool is_on(const std::string& value);
/// Returns the text without the double quotes that may enclose it.
std::string without_quotes(const std::string& text);
/// Applies a range of ports such as "5000-5100" or "5000:5100".
void read_ports(MpirunLine& line, const Given& given);
/// Adds the arguments that the original would give its srun.
void read_srun_arguments(MpirunLine& line, const Given& given);

// parameters.cpp
/// Returns the settings in a file of MCA parameters. Its -x flags become mca_base_env_list_internal.
std::vector<Setting> parameters_in(const std::string& text, const std::string& name);
/// Applies the MCA parameters that configure the launcher: those of files, of variables, and `given`.
void apply_parameters(MpirunLine& line, const std::vector<Setting>& given, const MayBe& may_be);
Coverage parameter_coverage();

// hydra_variables.cpp
void apply_hydra_variables(MpirunLine& line, const MayBe& may_be);
/// Returns the path of Hydra's default configuration file, or "" if there is none.
std::string hydra_config_file(const MpirunSources& sources);
Coverage hydra_variable_coverage();

// hosts.cpp
std::vector<Host> hosts_in_file(MpirunLine& line, const std::string& path, bool may_be_empty = false);
/// Combines the host list and the host file of the app that has been read.
void close_hosts_of_app(MpirunLine& line);
/// Decides the job's hosts, once all apps are in `options.apps`.
void choose_hosts(MpirunLine& line);

// mapping.cpp
/// Splits a value such as "ppr:2:socket,PE=4" into lower-case words. The first is "" if it starts with a
/// colon.
std::vector<std::string> words_of(const std::string& value);
/// Reads what --map-by says about hosts, which choose_hosts() needs.
void read_host_qualifiers(MpirunLine& line);
/// Chooses whose rules apply, and fills in the mapping from --map-by, --rank-by and --bind-to.
void resolve_mapping(MpirunLine& line);

// line.cpp
std::vector<Coverage> mpirun_coverage();
std::string mpirun_help();
/// Throws Error on bad usage.
Options parse_mpirun(const std::vector<std::string>& arguments, const os::Environment& environment);

}  // namespace rankrun::launcher
