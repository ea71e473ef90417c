// What a Slurm task can work out about its step without a rendezvous with the other tasks.
#pragma once

#include "job/options.hpp"
#include "job/orders.hpp"
#include "job/role.hpp"
#include "os/sockets.hpp"

namespace rankrun::launcher {

/// Returns the layout as far as one launcher can work it out alone, by assuming that the others are like
/// itself. The result holds only this launcher's node assignment. It is exact in passthrough mode, where each
/// task is one rank.
Layout own_layout(const HubOptions& job, const Role& role, const os::Environment& environment,
                  const Offer& own);

/// Returns MASTER_ADDR and MASTER_PORT for passthrough mode. Every task derives the same values: task 0's
/// node, and a port computed from the job and step ids. The tasks cannot exchange them instead: Slurm's PMIx
/// serves each task only once, so an MPI program that connected after rankrun would fail.
os::Endpoint step_master(const os::Environment& environment);
/// Returns the step's MASTER_PORT under --port-range. `range` must not be empty.
std::uint16_t step_port_in(const PortRange& range, const os::Environment& environment);
/// Derives a second port, for use on loopback, from the port of step_master(). It is just as specific to the
/// step, and is never any step's master port.
int second_port_of_step(int master_port);

/// Returns one warning if the step's options hide its tasks' GPUs from each other, and otherwise none.
std::vector<std::string> hidden_gpu_warning(const os::Environment& environment);

/// Tells the step's other launchers to stop waiting, when this one cannot take part in the rendezvous.
void cancel_rendezvous(const os::Environment& environment);

}  // namespace rankrun::launcher
