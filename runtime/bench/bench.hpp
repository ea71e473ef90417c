// The tests of rankrun-bench, with their settings and results.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <rankrun/communicator.hpp>

namespace rankrun::bench {

struct Settings {
    std::string test;
    std::optional<std::size_t> bytes;
    std::optional<long> iterations;
    std::optional<double> seconds;
    bool cuda = false;
    bool json = false;
    bool links = false;
};

struct Result {
    std::size_t bytes = 0;
    long iterations = 1;
    double usec = 0;  ///< microseconds per operation
    bool verified = false;
};

/// The arguments contradict each other, or do not suit the job.
class UsageError : public Error {
public:
    using Error::Error;
};

/// Parses the command line. Returns nothing if no test is to run, as after --help. Throws UsageError.
std::optional<Settings> parse_arguments(int argc, char** argv);

// These tests are collective. Every rank gets the same `verified`, but only rank 0 should use the time.
Result wireup(Communicator& comm, const Settings& settings, std::size_t bytes);
Result latency(Communicator& comm, const Settings& settings, std::size_t bytes);
Result bandwidth(Communicator& comm, const Settings& settings, std::size_t bytes);
Result putget(Communicator& comm, const Settings& settings, std::size_t bytes);
Result allreduce(Communicator& comm, const Settings& settings, std::size_t bytes);
Result alltoall(Communicator& comm, const Settings& settings, std::size_t bytes);

/// The measurement from one rank to another.
struct Direction {
    double usec = 0;  ///< microseconds per message
    int from = 0, to = 0;
    int verified = 0, outlier = 0;
};

struct Matrix {
    std::size_t bytes = 0;
    std::vector<std::string> hosts;     ///< each rank's host name
    std::vector<Direction> directions;  ///< sorted by sender, then by receiver
};

/// Measures every ordered pair of ranks. Collective; every rank gets the same result.
Matrix matrix(Communicator& comm, const Settings& settings);

/// Runs the recovery test, and prints a line for each epoch. Returns false if a sum was wrong.
bool recovery(Communicator& comm, const Settings& settings);

}  // namespace rankrun::bench
