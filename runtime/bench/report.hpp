// Everything that rankrun-bench prints on stdout: tables in the style of the OSU benchmarks, or JSON Lines.
// Each line is flushed, and the functions throw Error if it cannot be written.
#pragma once

#include <string>

#include "bench.hpp"

namespace rankrun::bench {

void print_line(const std::string& line);
std::string version_line();
void print_transports(const Settings& settings);
/// Prints each rank's GPU on rank 0. Collective.
void print_devices(Communicator& comm, const Settings& settings);

void print_heading(const Communicator& comm, const Settings& settings);
void print_result(const Communicator& comm, const Settings& settings, const Result& result);
void print_matrix(const Settings& settings, const Matrix& matrix);
void print_epoch(const Communicator& comm, const Settings& settings, const Result& result);

}  // namespace rankrun::bench
