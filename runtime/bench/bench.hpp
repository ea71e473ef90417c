// What the tests of rankrun-bench are given, and what they give back.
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
    double usec = 0;  ///< for each operation
    bool verified = false;
};

/// The arguments do not fit together, or do not fit the job.
class UsageError : public Error {
public:
    using Error::Error;
};

/// Reads the command line. Empty if that has done the work, as with --help. Throws UsageError.
std::optional<Settings> parse_arguments(int argc, char** argv);

// Every rank calls these. Each gets the same `verified`, and rank 0 the time.
Result wireup(Communicator& comm, const Settings& settings, std::size_t bytes);
Result latency(Communicator& comm, const Settings& settings, std::size_t bytes);
Result bandwidth(Communicator& comm, const Settings& settings, std::size_t bytes);
Result putget(Communicator& comm, const Settings& settings, std::size_t bytes);
Result allreduce(Communicator& comm, const Settings& settings, std::size_t bytes);
Result alltoall(Communicator& comm, const Settings& settings, std::size_t bytes);

/// One direction of a pair of ranks.
struct Direction {
    double usec = 0;  ///< for each message
    int from = 0, to = 0;
    int verified = 0, outlier = 0;
};

struct Matrix {
    std::size_t bytes = 0;
    std::vector<std::string> hosts;     ///< by rank
    std::vector<Direction> directions;  ///< by sender, and then by receiver
};

/// Every rank calls it, and gets the same.
Matrix matrix(Communicator& comm, const Settings& settings);

/// Prints as it goes. False if a sum was wrong.
bool recovery(Communicator& comm, const Settings& settings);

}  // namespace rankrun::bench
