// Who am I, and how do I reach the others: the first exchange of a job, before it has any network.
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

/// What is left empty is taken from the environment.
struct Options {
    std::string backend;  ///< pmix, file, env or slurm; else RANKRUN_BACKEND; else the first that applies
    std::optional<Identity> identity;            ///< for file and env; pmix and slurm know their own
    std::string directory;                       ///< the file backend's folder (RANKRUN_COORD_DIR)
    std::string address;                         ///< the env backend's HOST:PORT (RANKRUN_ADDR)
    std::string token;                           ///< env's secret, of 16 or more characters (RANKRUN_TOKEN)
    bool keep_files = false;                     ///< leave the file backend's files in place
    Duration timeout = std::chrono::minutes(5);  ///< for joining, and for each call that is given none
    std::string member = "rank";                 ///< what errors call a participant
    std::string job;  ///< with `identity`: tells this job from others that use the same folder or port
    std::function<bool()> interrupted;  ///< asked every 50 ms of a wait; true throws Interrupted
};

/// One participant's view of the job. Keys and values may hold any bytes. Not thread-safe.
/// Every participant must call allgather() and barrier() in the same order. Once one of them has thrown, the
/// job is out of step and every later one throws too.
class Backend {
public:
    Backend() = default;
    Backend(const Backend&) = delete;
    Backend& operator=(const Backend&) = delete;
    virtual ~Backend() = default;

    /// What carries the exchange: "pmix", "file", "env", or "single" in a job of one rank.
    virtual std::string_view name() const = 0;
    virtual int rank() const = 0;
    virtual int size() const = 0;

    /// Publishes a value under this rank. Every rank can read it after the next barrier() or allgather().
    /// A rank's keys and values may come to 2 MiB from one of those calls to the next.
    virtual void put(std::string_view key, std::span<const std::byte> value) = 0;

    /// The value that `owner` published; throws Error if it has published none. Values travel with the
    /// barrier, so none of today's backends has to wait here.
    virtual Bytes get(int owner, std::string_view key, std::optional<Duration> timeout = {}) = 0;

    /// Every rank's value, in rank order.
    virtual std::vector<Bytes> allgather(std::span<const std::byte> value,
                                         std::optional<Duration> timeout = {}) = 0;

    virtual void barrier(std::optional<Duration> timeout = {}) = 0;
};

/// Joins the job that this process belongs to. Every participant must call it, and it may wait for them.
std::unique_ptr<Backend> connect(const Options& options = {});

}  // namespace rankrun::bootstrap
