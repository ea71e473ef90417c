// The entry point of rankrun. The name under which the program was called selects the command-line syntax:
// rankrun's own, mpirun's or torchrun's. A few internal flags select a helper role instead, such as the ssh
// relay.
#include <algorithm>

#include "agent/notifier.hpp"
#include "cli/mpirun/line.hpp"
#include "cli/shown_options.hpp"
#include "cli/torchrun/line.hpp"
#include "inspect/backtrace.hpp"
#include "inspect/unwinder.hpp"
#include "io/console.hpp"
#include "io/limits.hpp"
#include "job/exit_codes.hpp"
#include "ranks/nvml_helper.hpp"
#include "serve/pmi/singleton.hpp"
#include "start/job_transfer.hpp"
#include "start/method.hpp"
#include "start/slurm/visibility_watch.hpp"
#include "start/ssh/messages.hpp"

namespace rankrun::launcher {
namespace {

Options parse_as(std::string_view name, const std::vector<std::string>& arguments,
                 const os::Environment& environment) {
    name.remove_prefix(name.rfind('/') + 1);
    if (os::matches(name, {"*mpirun", "*mpiexec"})) return parse_mpirun(arguments, environment);
    if (os::matches(name, {"*torchrun"})) return parse_torchrun(arguments, environment);
    return parse_options(arguments, environment);
}

int run(std::string_view name, const std::vector<std::string>& arguments) {
    reserve_standard_descriptors();
    if (arguments.size() == 1 && arguments[0] == ssh::kRelayFlag) ssh::run_relay();
    if (arguments.size() == 1 && arguments[0] == ssh::kLauncherFlag) return ssh::run_remote_launcher();
    if (arguments.size() == 1 && arguments[0] == kUnwinderFlag) return run_unwinder();
    if (arguments.size() == 1 && arguments[0] == kNvmlHelperFlag) return run_nvml_helper();
    if (arguments.size() == 1 && arguments[0] == kNotifierFlag) return run_notifier();
    if (arguments.size() == 2 && arguments[0] == kBacktraceFlag) return print_backtrace(arguments[1]);
    if (arguments.size() == 1 && arguments[0] == kVisibilityWatchFlag) return run_visibility_watch();
    if (arguments.size() >= 2 && arguments[0] == kSingletonFlag) return bridge_singleton(arguments[1]);

    Surroundings here = current_surroundings(arguments);
    if (here.relayed || (arguments.size() == 1 && arguments[0] == kStoredJobFlag)) {
        JobSpec spec = take_job(here.environment);
        return run_job(std::move(spec), here);
    }
    Options options = parse_as(name, arguments, here.environment);
    if (!options.report.path.empty()) options.start.shown_options = shown_options(arguments, options);
    if (options.answer.empty()) return run_job(resolve(options, here.environment), here);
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
