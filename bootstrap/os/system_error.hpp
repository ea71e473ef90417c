// The exception for a failed system call: a rankrun::Error that carries the errno.
#pragma once

#include <cerrno>
#include <string>
#include <system_error>

#include "rankrun/error.hpp"

namespace rankrun::os {

class SystemError : public Error {
public:
    SystemError(const std::string& what, int code)
        : Error(what + ": " + std::generic_category().message(code)), code_(code) {}
    explicit SystemError(const std::string& what) : SystemError(what, errno) {}

    int code() const { return code_; }

private:
    int code_;
};

}  // namespace rankrun::os
