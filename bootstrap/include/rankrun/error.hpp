// The errors that the bootstrap and communicator libraries share.
#pragma once

#include <stdexcept>

namespace rankrun {

/// The base of every error that the bootstrap and communicator libraries throw.
class Error : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

/// A deadline passed. The message names what, or who, was still missing.
class Timeout : public Error {
public:
    using Error::Error;
};

/// A wait was given up because the caller asked for that.
class Interrupted : public Error {
public:
    using Error::Error;
};

/// A peer sent bytes that are not a valid message, or speaks another version.
class ProtocolError : public Error {
public:
    using Error::Error;
};

}  // namespace rankrun
