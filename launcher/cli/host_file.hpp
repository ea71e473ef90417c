// Parses host lists and host files, in Open MPI's syntax and in Hydra's. Every function here throws Error on
// bad input.
#pragma once

#include <vector>

#include "job/app.hpp"

namespace rankrun::launcher {

struct HostFile {
    std::vector<Host> hosts;
    bool has_hydras_syntax = false, has_open_mpis = false;
};

/// Each line is [USER@]HOST[:SLOTS], followed by any of slots=N, max_slots=N, user=NAME and port=N. A host
/// with slots=0 is left out. `name` is the file's name in error messages.
HostFile parse_host_file(const std::string& text, const std::string& name, bool may_be_empty = false);
HostFile read_host_file(const std::string& path);

/// Parses a list such as "a,me@b:4,[::1]:2,node[3-5]". A host without a slot count gets `bare_slots`, and a
/// host with ":*" gets 0, which means no count.
std::vector<Host> parse_host_list(const std::string& list, int bare_slots);

}  // namespace rankrun::launcher
