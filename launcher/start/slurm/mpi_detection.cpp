#include "start/slurm/mpi_detection.hpp"

#include <dlfcn.h>
#include <sys/auxv.h>
#include <algorithm>

#include "backends/backends.hpp"
#include "job/exit_codes.hpp"
#include "os/text.hpp"
#include "ranks/spawn.hpp"
#include "start/context.hpp"

namespace rankrun::launcher {
namespace {

// The names of all that the program would load, as the system's loader lists them. That runs none of its
// code.
std::vector<std::string> libraries_of(const std::string& word, const os::Environment& environment) {
    Dl_info loader{};
    if (word.starts_with('-') || ::dladdr(reinterpret_cast<void*>(::getauxval(AT_BASE)), &loader) == 0)
        return {};
    std::vector<std::string> names;
    try {
        const std::string path = Program({word}, environment).path();
        const CommandResult listed =
            run_command({loader.dli_fname, "--list", path}, environment, std::chrono::minutes(1));
        for (const std::string& line : os::split(listed.output, '\n')) {
            if (line.starts_with('\t')) names.push_back(line.substr(1, line.find(' ') - 1));
        }
    } catch (const ExitError&) {
        // It is no program.
    }
    return names;
}

constexpr std::size_t kMostWords = 16;

bool any_matches(const std::vector<std::string>& names, os::Patterns patterns) {
    return std::any_of(names.begin(), names.end(),
                       [patterns](const std::string& name) { return os::matches(name, patterns); });
}

}  // namespace

MpiKind linked_mpi(const std::vector<std::string>& command, const os::Environment& environment) {
    for (std::size_t word = 0; word < std::min(command.size(), kMostWords); ++word) {
        const std::vector<std::string> libraries = libraries_of(command[word], environment);
        if (any_matches(libraries, {"libopen-rte*"})) return MpiKind::open_mpi_4;
        if (any_matches(libraries, {"libopen-pal*"})) return MpiKind::open_mpi_5;
        if (any_matches(libraries, {"libmpi.so*", "libmpich.so*"})) return MpiKind::mpich;
    }
    return MpiKind::unknown;
}

bool lacks_pmi(const std::vector<std::string>& command, const os::Environment& environment) {
    const bool offers_pmix = bootstrap::has_pmix_of_step(environment);
    // Cray's plugin and Intel MPI's own way to Slurm serve their MPIs without either.
    if (environment.has("PALS_APID") || environment.has("I_MPI_PMI_LIBRARY")) return false;

    for (std::size_t word = 0; word < std::min(command.size(), kMostWords); ++word) {
        const std::vector<std::string> libraries = libraries_of(command[word], environment);
        const auto links = [&libraries](os::Patterns patterns) { return any_matches(libraries, patterns); };
        if (links({"libopen-pal*"})) return !offers_pmix;
        if (!links({"libmpi.so*", "libmpich.so*"})) continue;
        // MPICH and its kin speak PMI on a descriptor, unless they were built on one of these libraries.
        return environment.get("PMI_JOBID") != step_name(environment) &&
               !links({"libpmi.so*", "libpmi2.so*"}) && !(offers_pmix && links({"libpmix.so*"}));
    }
    return false;
}

}  // namespace rankrun::launcher
