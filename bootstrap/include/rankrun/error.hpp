// The exception types that the bootstrap and communicator libraries share.
#pragma once

#include <stdexcept>

namespace rankrun {

/// The base class of every error that the bootstrap and communicator libraries throw.
class Error : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

/// A time limit passed. The message names the ranks or the event that the call was still waiting for.
class Timeout : public Error {
public:
    using Error::Error;
};

/// A wait was abandoned at the caller's request, for example through an `interrupted` callback.
class Interrupted : public Error {
public:
    using Error::Error;
};

/// A peer sent an invalid message, or uses another version of the protocol.
class ProtocolError : public Error {
public:
    using Error::Error;
};

}  // namespace rankrun
