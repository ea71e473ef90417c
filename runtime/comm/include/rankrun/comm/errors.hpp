// The exceptions that the communicator throws, in addition to those in <rankrun/error.hpp>.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "rankrun/error.hpp"

namespace rankrun {

/// The launcher ended the current epoch, usually because a rank failed. Call Communicator::recover().
class Revoked : public Error {
public:
    Revoked(const std::string& what, std::uint32_t epoch, std::vector<int> failed)
        : Error(what), epoch_(epoch), failed_(std::move(failed)) {}

    std::uint32_t epoch() const { return epoch_; }
    /// Returns the launch ranks that are known so far to have failed in that epoch.
    const std::vector<int>& failed() const { return failed_; }

private:
    std::uint32_t epoch_;
    std::vector<int> failed_;
};

/// The call needs a peer that is gone.
class PeerError : public Error {
public:
    PeerError(const std::string& what, int peer) : Error(what), peer_(peer) {}

    /// Returns the peer's rank, or kAnySource if the call was not tied to one peer.
    int peer() const { return peer_; }

private:
    int peer_;
};

/// The peer died, closed its communicator or cannot be reached, and no launcher revoked the epoch.
class PeerFailed : public PeerError {
public:
    using PeerError::PeerError;
};

/// The peer exited with code 0, and everything that it sent has already arrived.
class PeerFinished : public PeerError {
public:
    using PeerError::PeerError;
};

/// The launcher is dead, so the job is over.
class LauncherLost : public Error {
public:
    using Error::Error;
};

/// A message was longer than the receive buffer. The message is consumed, and cannot be received again.
class Truncated : public Error {
public:
    using Error::Error;
};

/// A tag, size, offset or option is invalid. The call had no effect.
class InvalidArgument : public Error {
public:
    using Error::Error;
};

class InvalidRank : public InvalidArgument {
public:
    using InvalidArgument::InvalidArgument;
};

/// CUDA is missing, or its driver reported an error.
class CudaError : public Error {
public:
    using Error::Error;
};

}  // namespace rankrun
