// The entry point of rankrun-bench. It exits with 0 if every payload was correct, 1 if one was wrong or the
// job failed, and 125 on a usage error.

#include <algorithm>
#include <cstdio>
#include <new>
#include <vector>

#include <rankrun/comm/capabilities.hpp>

#include "bench.hpp"
#include "report.hpp"

namespace rankrun::bench {
namespace {

std::vector<std::size_t> sizes_for(const Settings& settings) {
    if (settings.bytes) return {*settings.bytes};
    if (settings.test == "wireup") return {8};
    const std::size_t largest = std::size_t{settings.test == "alltoall" ? 1U : 4U} << 20;
    std::vector<std::size_t> sizes;
    for (std::size_t bytes = settings.test == "allreduce" ? 8 : 1; bytes <= largest; bytes *= 2) {
        sizes.push_back(bytes);
    }
    return sizes;
}

bool run_sizes(Communicator& comm, const Settings& settings) {
    const auto test = settings.test == "wireup"      ? wireup
                      : settings.test == "latency"   ? latency
                      : settings.test == "bandwidth" ? bandwidth
                      : settings.test == "putget"    ? putget
                      : settings.test == "allreduce" ? allreduce
                                                     : alltoall;
    bool verified = true;
    bool first = true;
    for (const std::size_t bytes : sizes_for(settings)) {
        const Result result = test(comm, settings, bytes);
        verified = verified && result.verified;
        if (comm.rank() != 0) continue;
        if (first) print_heading(comm, settings);
        first = false;
        print_result(comm, settings, result);
    }
    // Wait for rank 0 to print the result: the first rank that exits with an error ends the job.
    if (!verified) comm.barrier();
    return verified;
}

bool run_matrix(Communicator& comm, const Settings& settings) {
    const Matrix result = matrix(comm, settings);
    if (comm.rank() == 0) print_matrix(settings, result);
    comm.barrier();
    return std::all_of(result.directions.begin(), result.directions.end(),
                       [](const Direction& each) { return each.verified != 0; });
}

void run(const Settings& settings) {
    if (settings.test == "transports") return print_transports(settings);
    Communicator::Options options;
    options.use_cuda = settings.cuda || settings.test == "devices";
    if (const std::string problem = options.use_cuda ? cuda_problem() : ""; !problem.empty()) {
        throw UsageError((settings.cuda ? "--memory cuda" : "devices") + (" needs a GPU, but " + problem));
    }

    Communicator comm = Communicator::connect(options);
    if (settings.test == "devices") return print_devices(comm, settings);
    const bool verified = settings.test == "recovery" ? recovery(comm, settings)
                          : settings.test == "matrix" ? run_matrix(comm, settings)
                                                      : run_sizes(comm, settings);
    if (settings.links && comm.rank() == 0) std::fputs(comm.describe_links().c_str(), stderr);
    if (!verified) throw Error("a payload arrived wrong");
}

int fail(const char* why, int code) {
    std::fprintf(stderr, "rankrun-bench: %s\n", why);
    return code;
}

}  // namespace
}  // namespace rankrun::bench

int main(int argc, char** argv) {
    using namespace rankrun::bench;
    try {
        if (const auto settings = parse_arguments(argc, argv)) run(*settings);
        return 0;
    } catch (const UsageError& error) {
        return fail(error.what(), 125);
    } catch (const std::bad_alloc&) {
        return fail("out of memory; try fewer --bytes", 1);
    } catch (const std::exception& error) {
        return fail(error.what(), 1);
    }
}
