// Parses the command line of rankrun-bench.

#include <CLI/CLI.hpp>

#include "bench.hpp"
#include "report.hpp"

namespace rankrun::bench {
namespace {

constexpr const char* kTests = R"(Tests:
  wireup      every rank exchanges a checked message with every other
  latency     half a round trip between the first rank and the last
  bandwidth   a stream of messages from the first rank to the last
  matrix      each rank streams to each other one; slow directions and hosts are named
  putget      a put into the next rank's host memory, and a get of it
  allreduce   sums of doubles
  alltoall    --bytes to each rank from each rank
  recovery    checked allreduces that go on after failures; a line for each epoch
  devices     the GPU that each rank opens
  transports  what UCX and CUDA offer on this host; needs no job

Start it with a launcher: rankrun -n 2 rankrun-bench latency)";

}  // namespace

std::optional<Settings> parse_arguments(int argc, char** argv) {
    Settings settings;
    std::string memory = "host";
    std::optional<long long> bytes;  // signed, so that a negative number is rejected and does not wrap
    CLI::App app("Measures and checks rankrun's communicator.", "rankrun-bench");
    app.footer(kTests);
    app.set_version_flag("--version", version_line);
    app.add_option("TEST", settings.test, "What to run")
        ->required()
        ->check(CLI::IsMember({"wireup", "latency", "bandwidth", "matrix", "putget", "allreduce", "alltoall",
                               "recovery", "devices", "transports"}));
    app.add_option("--bytes", bytes, "The message size; without it, a sweep of sizes, or 1 MiB for matrix")
        ->check(CLI::Range(0LL, 1LL << 36));
    app.add_option("--iterations", settings.iterations, "Timed operations for each size")
        ->check(CLI::Range(1L, 1'000'000'000'000L));
    app.add_option("--seconds", settings.seconds, "How long to run each size (0.1), or recovery (5)");
    app.add_option("--memory", memory, "Where the buffers are")->check(CLI::IsMember({"host", "cuda"}));
    app.add_flag("--json", settings.json, "Print JSON Lines in place of a table");
    app.add_flag("--links", settings.links, "At the end, describe rank 0's links on stderr");
    try {
        app.parse(argc, argv);
    } catch (const CLI::Success& done) {
        app.exit(done);
        return std::nullopt;
    } catch (const CLI::ParseError& error) {
        throw UsageError(std::string(error.what()) + "; see rankrun-bench --help");
    }

    if (settings.seconds && !(*settings.seconds > 0 && *settings.seconds <= 1e8)) {
        throw UsageError("--seconds must be more than 0, and at most 100000000");
    }
    if (settings.iterations && settings.seconds) throw UsageError("give --iterations or --seconds, not both");
    if (settings.iterations && settings.test == "recovery") {
        throw UsageError("recovery runs for a time; give --seconds in place of --iterations");
    }
    if (bytes && *bytes % 8 != 0 && (settings.test == "allreduce" || settings.test == "recovery")) {
        throw UsageError(settings.test + " sums doubles, so --bytes must be a multiple of 8");
    }
    if (bytes) settings.bytes = static_cast<std::size_t>(*bytes);
    settings.cuda = memory == "cuda";
    return settings;
}

}  // namespace rankrun::bench
