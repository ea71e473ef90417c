// rankrun: reads the command line, and runs the job that it asks for.
#include <algorithm>

#include "cli/options.hpp"
#include "io/console.hpp"
#include "io/limits.hpp"
#include "job/exit_codes.hpp"
#include "start/run.hpp"
#include "start/slurm/relay.hpp"
#include "start/surroundings.hpp"

int main(int argc, char** argv) {
    using namespace rankrun::launcher;
    try {
        reserve_standard_descriptors();
        std::vector<std::string> arguments(argv + std::min(argc, 1), argv + argc);
        Surroundings here = current_surroundings();
        here.relayed = take_relayed(arguments, here.environment.text("SLURMD_NODENAME"));
        const Options options = parse_options(arguments);
        if (options.answer.empty()) return run_job(static_cast<const JobSpec&>(options), std::move(here));
        print(options.answer);
    } catch (const std::exception& error) {
        say(error.what());
        return exit_code_for(error);
    }
}
