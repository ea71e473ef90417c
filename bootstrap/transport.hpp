// The interface that each backend implements. Its one operation is a "round", in which every participant
// contributes one value, its "share", and receives everyone's. job.cpp builds the public Backend, with its
// keys and barriers, on that alone.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "rankrun/bootstrap.hpp"
#include "wait.hpp"

namespace rankrun::bootstrap {

/// The most bytes in one participant's share. Slurm's PMIx plugin crashes on values a few times larger.
constexpr std::size_t kShareLimit = std::size_t{2} << 20;
/// The most bytes in all shares of a round together.
constexpr std::size_t kRoundLimit = std::size_t{1} << 30;

class Transport {
public:
    Transport() = default;
    Transport(const Transport&) = delete;
    Transport& operator=(const Transport&) = delete;
    /// The destructor never waits for a peer. Peers that are still in the last round can still finish it.
    virtual ~Transport() = default;

    virtual Identity identity() const = 0;
    /// Runs one round, and returns every participant's share in rank order. Once it has thrown, it is not
    /// called again.
    virtual std::vector<std::string> exchange(std::string share, const Wait& wait) = 0;
};

std::unique_ptr<Backend> make_backend(std::string name, std::unique_ptr<Transport> transport,
                                      const Options& options);

}  // namespace rankrun::bootstrap
