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

/// Returns an IPv6 address without the brackets that may enclose it, and any other host as it is.
inline std::string without_brackets(const std::string& host) {
    return host.starts_with('[') && host.ends_with(']') ? host.substr(1, host.size() - 2) : host;
}

std::vector<Coverage> torchrun_coverage();
std::string torchrun_help();
/// Throws Error on bad usage.
Options parse_torchrun(const std::vector<std::string>& arguments, const os::Environment& environment);

}  // namespace rankrun::launcher
