// What a backend has to provide: rounds in which everyone gives one value and gets everyone's.
// The public Backend, with its keys and barriers, is built on that alone (job.cpp).
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "rankrun/bootstrap.hpp"
#include "wait.hpp"

namespace rankrun::bootstrap {

/// One participant's share of a round. Slurm's PMIx plugin crashes on values a few times larger.
constexpr std::size_t kShareLimit = std::size_t{2} << 20;
/// All shares of a round together.
constexpr std::size_t kRoundLimit = std::size_t{1} << 30;

class Transport {
public:
    Transport() = default;
    Transport(const Transport&) = delete;
    Transport& operator=(const Transport&) = delete;
    /// Never waits for a peer, and leaves the last round readable to those who are still in it.
    virtual ~Transport() = default;

    virtual Identity identity() const = 0;
    /// Every participant's share, in rank order. It is not called again once it has thrown.
    virtual std::vector<std::string> exchange(std::string share, const Wait& wait) = 0;
};

std::unique_ptr<Backend> make_backend(std::string name, std::unique_ptr<Transport> transport,
                                      const Options& options);

}  // namespace rankrun::bootstrap
