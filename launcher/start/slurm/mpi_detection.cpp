#include "start/slurm/mpi_detection.hpp"

#include <algorithm>

#include "backends/backends.hpp"
#include "ranks/spawn.hpp"
#include "start/method.hpp"

namespace rankrun::launcher {
namespace {

constexpr std::size_t kMaxWords = 16;

bool any_matches(const std::map<std::string, std::string>& libraries, os::Patterns patterns) {
    return std::ranges::any_of(libraries,
                               [patterns](const auto& each) { return os::matches(each.first, patterns); });
}

}  // namespace

MpiKind linked_mpi(const std::vector<std::string>& command, const os::Environment& environment) {
    for (std::size_t word = 0; word < std::min(command.size(), kMaxWords); ++word) {
        const auto libraries = libraries_of(command[word], environment);
        if (any_matches(libraries, {"libopen-rte*"})) return MpiKind::open_mpi_4;
        if (any_matches(libraries, {"libopen-pal*"})) return MpiKind::open_mpi_5;
        if (any_matches(libraries, {"libmpi.so*", "libmpich.so*"})) return MpiKind::mpich;
    }
    return MpiKind::unknown;
}

bool lacks_pmi(const App& app, const os::Environment& environment) {
    const bool offers_pmix = bootstrap::has_pmix_of_step(environment);
    // Cray's Slurm plugin and Intel MPI's own Slurm support need neither PMIx nor PMI on a descriptor.
    if (environment.has("PALS_APID") || environment.has("I_MPI_PMI_LIBRARY")) return false;

    const bool offers_pmi = environment.get("PMI_JOBID") == step_name(environment);

    std::vector<std::string> programs(
        app.command.begin(), app.command.begin() + std::min<long>(std::ssize(app.command), kMaxWords));
    // An mpirun in the script serves its own ranks.
    for (std::size_t i = 0; i < std::min(app.traits.binaries.size(), kMaxWords) && !app.traits.runs_mpirun;
         ++i)
        programs.push_back(app.traits.binaries[i]);
    for (const std::string& program : programs) {
        const auto libraries = libraries_of(program, environment);
        const auto links = [&libraries](os::Patterns patterns) { return any_matches(libraries, patterns); };
        if (links({"libopen-pal*"})) return !offers_pmix;
        if (!links({"libmpi.so*", "libmpich.so*"})) continue;
        // MPICH and its derivatives use PMI on a descriptor, unless they were built with one of these
        // libraries.
        return !offers_pmi && !links({"libpmi.so*", "libpmi2.so*"}) &&
               !(offers_pmix && links({"libpmix.so*"}));
    }
    // Which MPI mpi4py will load is unknown, so only a step that offers nothing is sure to fail it.
    return app.traits.imports_mpi4py && !app.traits.runs_mpirun && !offers_pmix && !offers_pmi;
}

}  // namespace rankrun::launcher
