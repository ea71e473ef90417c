// How one rankrun starts another as a launcher, and gives it the job. The job travels in one form, as
// wire::encode() writes it, and never on a command line, which every user can read. It goes in the
// environment, except over ssh, which passes no environment on and carries it on stdin instead.
#pragma once

#include "job/spec.hpp"
#include "ranks/program.hpp"

namespace rankrun::launcher {

/// The command for such a rankrun. Its one argument tells main() what it is for.
inline std::vector<std::string> launcher_command(std::string argument) {
    return {own_program(), std::move(argument)};
}

/// Throws Error if the job is too large for an environment.
void put_job(os::Environment& environment, const JobSpec& spec);
JobSpec take_job(os::Environment& environment);

std::string to_hex(std::string_view bytes);
/// Empty if the text is not hexadecimal.
std::string from_hex(std::string_view text);

}  // namespace rankrun::launcher
