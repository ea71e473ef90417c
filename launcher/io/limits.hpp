// Descriptors and resource limits: taking them over from the caller, and naming the limit that was hit.
#pragma once

#include <sys/resource.h>

#include <string>

#include "os/system_error.hpp"

namespace rankrun::launcher {

std::string limit_text(rlim_t limit);

/// Fills any of descriptors 0 to 2 that is closed, so that nothing else takes its number. A closed stdin
/// reads as empty; a closed stdout or stderr stays unwritable.
void reserve_standard_descriptors();

/// Keeps the descriptors that the caller left open from reaching children.
void hide_inherited_descriptors();

/// Raises the soft limit on open files to the hard one, and returns the caller's, which ranks get back.
rlimit raise_open_file_limit();

/// Makes room for that many descriptors, or throws, naming the limit.
void require_open_files(long long needed, int ranks);

/// Whether a descriptor that was just opened is among the last few that the limit allows.
bool is_near_open_file_limit(int fd);

/// The error for a failed call, with the limit behind it if `code` points to one.
Error resource_error(const std::string& what, int code = errno);

}  // namespace rankrun::launcher
