// What the communicator throws, besides Timeout and plain Error.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "rankrun/error.hpp"

namespace rankrun {

/// The launcher ended this epoch, as a rule because a member failed. Call Communicator::recover().
class Revoked : public Error {
public:
    Revoked(const std::string& what, std::uint32_t epoch, std::vector<int> failed)
        : Error(what), epoch_(epoch), failed_(std::move(failed)) {}

    std::uint32_t epoch() const { return epoch_; }
    /// The launch ranks known so far to have failed in it.
    const std::vector<int>& failed() const { return failed_; }

private:
    std::uint32_t epoch_;
    std::vector<int> failed_;
};

/// The call needs a peer that is gone.
class PeerError : public Error {
public:
    PeerError(const std::string& what, int peer) : Error(what), peer_(peer) {}

    /// Its rank, or kAnySource if the call would have taken any peer.
    int peer() const { return peer_; }

private:
    int peer_;
};

/// The peer died, closed its communicator or cannot be reached, and no launcher ended the epoch.
class PeerFailed : public PeerError {
public:
    using PeerError::PeerError;
};

/// The peer exited with code 0, and all that it sent has been taken in.
class PeerFinished : public PeerError {
public:
    using PeerError::PeerError;
};

/// The launcher is dead, so the job is over.
class LauncherLost : public Error {
public:
    using Error::Error;
};

/// A message was longer than the buffer that was to receive it. The message is used up.
class Truncated : public Error {
public:
    using Error::Error;
};

/// A tag, size, offset or option that cannot be right. The call did nothing.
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
