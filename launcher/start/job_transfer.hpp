// How one rankrun starts another as a launcher, and passes the job to it. The job is always serialized with
// wire::encode(). It never goes on a command line, which every user can read, but in the environment. The
// exception is ssh, which does not forward the environment, so there the job goes on stdin.
#pragma once

#include "job/spec.hpp"
#include "ranks/program.hpp"

namespace rankrun::launcher {

/// With this as its only argument, rankrun runs the job that put_job() has stored in its environment.
constexpr const char* kStoredJobFlag = "--stored-job";

/// Returns the command that starts another rankrun. The single argument tells main() which role to play.
inline std::vector<std::string> launcher_command(std::string argument = kStoredJobFlag) {
    return {own_program(), std::move(argument)};
}

/// Stores the job in the environment. Throws Error if it is too large for that.
void put_job(os::Environment& environment, const JobSpec& spec);
JobSpec take_job(os::Environment& environment);

std::string to_hex(std::string_view bytes);
/// Returns "" if the text is not hexadecimal.
std::string from_hex(std::string_view text);

}  // namespace rankrun::launcher
