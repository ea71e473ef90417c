#include "ranks/dialect_variables.hpp"

#include <filesystem>

#include "os/text.hpp"

namespace rankrun::launcher {
namespace {

void assign_as_mpirun(os::Environment& identity, const JobSpec& spec, const Layout& layout, const App& app) {
    std::vector<std::string> firsts, sizes;
    for (std::size_t index = 0; index < spec.apps.size(); ++index) {
        const int first = first_rank_of(spec.apps, index);
        firsts.push_back(std::to_string(first));
        sizes.push_back(
            std::to_string(index + 1 < spec.apps.size() ? spec.apps[index].size : layout.ranks - first));
    }
    identity.set("OMPI_UNIVERSE_SIZE", layout.universe());
    identity.set("OMPI_NUM_APP_CTX", std::ssize(spec.apps));
    identity.set("OMPI_FIRST_RANKS", os::join(firsts, " "));
    identity.set("OMPI_APP_CTX_NUM_PROCS", os::join(sizes, " "));
    identity.set("OMPI_WORLD_SIZE", layout.ranks);
    identity.set("OMPI_WORLD_LOCAL_SIZE", identity.text("RANKRUN_LOCAL_NRANKS"));
    if (app.command.empty()) return;
    identity.set("OMPI_COMMAND", std::filesystem::path(app.command[0]).filename());
    // One variable may hold far less than all arguments together.
    constexpr std::size_t kLongestArguments = 65536;
    const std::string arguments = os::join({app.command.begin() + 1, app.command.end()}, " ");
    if (!arguments.empty()) identity.set("OMPI_ARGV", arguments.substr(0, kLongestArguments));
}

void assign_as_torchrun(Assignment& assignment, const TorchRules& rules, bool on_node_0) {
    auto& [identity, defaults] = assignment;
    identity.set("ROLE_NAME", rules.role);
    if (on_node_0 && !rules.master_host.empty()) identity.set("MASTER_ADDR", rules.master_host);
    if (rules.master_port != 0) identity.set("MASTER_PORT", rules.master_port);
    if (!rules.run_id.empty()) identity.set("TORCHELASTIC_RUN_ID", rules.run_id);
    if (identity.number("LOCAL_WORLD_SIZE") > 1) defaults.set("OMP_NUM_THREADS", "1");
    // Under `srun torchrun`, Slurm's go on describing the node's one task.
    identity.erase_matching({"SLURM_*"});
}

}  // namespace

void assign_as_dialect(Assignment& assignment, const JobSpec& spec, const Launch& launch, const App& app) {
    if (launch.job > 0) return;
    if (spec.dialect == Dialect::mpirun) assign_as_mpirun(assignment.identity, spec, launch.layout, app);
    if (spec.dialect == Dialect::torchrun)
        assign_as_torchrun(assignment, spec.torch, launch.layout.seats.at(0).launcher == 0);
}

}  // namespace rankrun::launcher
