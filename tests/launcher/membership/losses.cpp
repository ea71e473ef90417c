// link-losses LAUNCHERS killed|silent abort|restart|failover|shrink: a simulated job loses a tenth of its
// launchers at once. It prints, as a line of JSON, how long its leader computes from then to the job's end.

#include <fmt/core.h>

#include "simulator.hpp"

int main(int argc, char** argv) try {
    using namespace simulator;
    if (argc != 4)
        throw std::runtime_error("usage: link-losses LAUNCHERS killed|silent abort|restart|failover|shrink");
    const int launchers = std::stoi(argv[1]);
    const std::string loss = argv[2], policy = argv[3];
    HubOptions spec;
    spec.failure = {.action = policy == "abort"    ? OnFailure::abort
                              : policy == "shrink" ? OnFailure::shrink
                                                   : OnFailure::restart,
                    .max_failures = launchers,
                    .min_ranks = 1};
    spec.node_rules.failover = policy == "failover";
    Job job(launchers, spec, loss == "killed" ? Fault::Kind::kill : Fault::Kind::crash);
    if (const std::string broken = job.run(); !broken.empty()) throw std::runtime_error(broken);
    fmt::print(R"({{"code":{},"leader_ms":{:.1f}}})"
               "\n",
               job.code().value(), std::chrono::duration<double, std::milli>(job.leaders_time()).count());
    return 0;
} catch (const std::exception& error) {
    std::fprintf(stderr, "link-losses: %s\n", error.what());
    return 1;
}
