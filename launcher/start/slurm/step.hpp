// What a task can tell of its step without meeting the others.
#pragma once

#include "job/options.hpp"
#include "job/orders.hpp"
#include "job/role.hpp"
#include "os/sockets.hpp"

namespace rankrun::launcher {

/// The layout as far as one launcher can work it out alone, taking the others to be like itself. It holds
/// this launcher's seat only. That is exact for passthrough, where each task is one rank.
Layout own_layout(const HubOptions& job, const Role& role, const os::Environment& environment,
                  const Offer& own);

/// MASTER_ADDR and MASTER_PORT for passthrough, which every task derives alike: task 0's node, and a port
/// from the step's number. They cannot be exchanged: Slurm's PMIx serves a task once, and an MPI program that
/// came second would fail.
os::Endpoint step_master(const os::Environment& environment);
/// That port under --port-range, which must not be empty.
std::uint16_t step_port_in(const PortRange& range, const os::Environment& environment);
/// A port for loopback, from that of step_master(). It is as much the step's own, and no step's master port.
int second_port_of_step(int master_port);

/// Empty, or the one warning that the step's options keep its tasks from seeing each other's GPUs.
std::vector<std::string> hidden_gpu_warning(const os::Environment& environment);

/// For a launcher that cannot come to the meeting: has the step's others stop waiting for it.
void cancel_rendezvous(const os::Environment& environment);

}  // namespace rankrun::launcher
