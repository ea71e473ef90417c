// Parses torchrun's command line into Options.
#pragma once

#include "cli/dialect.hpp"
#include "os/environment.hpp"

namespace rankrun::launcher {

struct TorchrunLine {
    Options options;
    int most_nodes = 1, node_rank = 0, max_restarts = 0;
    std::string backend = "static", endpoint, master_host = "127.0.0.1", local_address;
    std::optional<int> master_port;
    bool standalone = false, module = false, no_python = false;
};

std::vector<Flag<TorchrunLine>> torchrun_flags();
std::span<const Refusal> torchrun_refusals();

std::string torchrun_help();
/// Throws Error on bad usage.
Options parse_torchrun(const std::vector<std::string>& arguments, const os::Environment& environment);

}  // namespace rankrun::launcher
