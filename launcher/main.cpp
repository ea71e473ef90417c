// rankrun: reads the command line that its name stands for, and runs the job that it asks for.
#include <algorithm>

#include "cli/mpirun/line.hpp"
#include "cli/shown_options.hpp"
#include "cli/torchrun/line.hpp"
#include "inspect/unwinder.hpp"
#include "io/console.hpp"
#include "io/limits.hpp"
#include "job/exit_codes.hpp"
#include "start/pairs/pair_job.hpp"
#include "start/run.hpp"
#include "start/slurm/relay.hpp"
#include "start/ssh/messages.hpp"
#include "start/ssh/remote.hpp"
#include "start/surroundings.hpp"

namespace rankrun::launcher {
namespace {

Options parse_as(std::string_view name, const std::vector<std::string>& arguments,
                 const os::Environment& environment) {
    name.remove_prefix(name.rfind('/') + 1);
    if (os::matches(name, {"*mpirun", "*mpiexec"})) return parse_mpirun(arguments, environment);
    if (os::matches(name, {"*torchrun"})) return parse_torchrun(arguments, environment);
    return parse_options(arguments);
}

int run(std::string_view name, const std::vector<std::string>& arguments) {
    reserve_standard_descriptors();
    if (arguments.size() == 1 && arguments[0] == ssh::kRelayWord) ssh::run_relay();
    if (arguments.size() == 1 && arguments[0] == ssh::kLauncherWord) return ssh::run_remote_launcher();
    if (arguments.size() == 1 && arguments[0] == kUnwinderWord) return run_unwinder();

    Surroundings here = current_surroundings();
    here.relayed = read_relayed(arguments, here.environment.text("SLURMD_NODENAME"));
    if (here.relayed || (arguments.size() == 1 && arguments[0] == kPairWord)) {
        JobSpec spec = take_relayed_spec(here.environment);
        if (spec.frames_output)
            here.environment.erase("SLURM_LABELIO");  // which a rank's own srun would read
        return run_job(std::move(spec), std::move(here));
    }
    Options options = parse_as(name, arguments, here.environment);
    if (!options.report.empty()) options.shown_options = shown_options(arguments, options);
    if (options.answer.empty()) return run_job(static_cast<const JobSpec&>(options), std::move(here));
    print(options.answer);
    return 0;
}

}  // namespace
}  // namespace rankrun::launcher

int main(int argc, char** argv) {
    using namespace rankrun::launcher;
    try {
        return run(argc > 0 ? argv[0] : "", {argv + std::min(argc, 1), argv + argc});
    } catch (const std::exception& error) {
        say(error.what());
        return exit_code_for(error);
    }
}
