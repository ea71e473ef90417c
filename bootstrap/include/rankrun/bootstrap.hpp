// The bootstrap library. It tells a process its rank, and lets the ranks of a job exchange small values, such
// as addresses, before they have any other network. Start with connect().
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "rankrun/error.hpp"

namespace rankrun::bootstrap {

using Bytes = std::vector<std::byte>;
using Duration = std::chrono::milliseconds;

struct Identity {
    int rank = 0;
    int size = 1;
};

/// The options of connect(). Where a member names an environment variable, that variable is used if the
/// member is empty.
struct Options {
    /// The backend to use: "pmix", "file", "env" or "slurm" (RANKRUN_BACKEND). By default, the first one that
    /// applies.
    std::string backend;
    /// The rank and job size for the file and env backends; by default they come from the launcher's
    /// variables. The pmix and slurm backends find their own.
    std::optional<Identity> identity;
    /// The file backend's folder (RANKRUN_COORD_DIR).
    std::string directory;
    /// The HOST:PORT at which rank 0 listens in the env backend (RANKRUN_ADDR).
    std::string address;
    /// The env backend's shared secret, of at least 16 characters (RANKRUN_TOKEN).
    std::string token;
    /// If true, the file backend does not remove its files.
    bool keep_files = false;
    /// The time limit of connect(), and of each later call that is not given its own.
    Duration timeout = std::chrono::minutes(5);
    /// The word for a participant in error messages.
    std::string member = "rank";
    /// Used with `identity`: distinguishes this job from others that use the same folder or port.
    std::string job;
    /// Called at least every 50 ms during a wait. If it returns true, the wait throws Interrupted.
    std::function<bool()> interrupted;
};

/// One participant's connection to the job. Keys and values may hold any bytes. Not thread-safe.
///
/// Every participant must call allgather() and barrier() in the same order. Once such a call has thrown, the
/// participants are out of step, and every later allgather() or barrier() throws too.
class Backend {
public:
    Backend() = default;
    Backend(const Backend&) = delete;
    Backend& operator=(const Backend&) = delete;
    virtual ~Backend() = default;

    /// Returns the backend in use: "pmix", "file", "env", or "single" in a job of one rank.
    virtual std::string_view name() const = 0;
    virtual int rank() const = 0;
    virtual int size() const = 0;

    /// Publishes a value under this rank. Every rank can read it after the next barrier() or allgather().
    /// Between two such calls, a rank may publish up to 2 MiB of keys and values.
    virtual void put(std::string_view key, std::span<const std::byte> value) = 0;

    /// Returns the value that rank `owner` published under `key`, and throws Error if there is none. Values
    /// are delivered by barrier() and allgather(), so no backend waits here or uses `timeout`.
    virtual Bytes get(int owner, std::string_view key, std::optional<Duration> timeout = {}) = 0;

    /// Contributes `value`, and returns every rank's value in rank order.
    virtual std::vector<Bytes> allgather(std::span<const std::byte> value,
                                         std::optional<Duration> timeout = {}) = 0;

    virtual void barrier(std::optional<Duration> timeout = {}) = 0;
};

/// Joins the job that this process belongs to. Every participant must call it, and it may wait for them.
std::unique_ptr<Backend> connect(const Options& options = {});

}  // namespace rankrun::bootstrap
