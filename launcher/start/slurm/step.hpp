// What a Slurm task can work out about its step without a rendezvous with the other tasks.
#pragma once

#include "job/options.hpp"
#include "job/orders.hpp"
#include "job/role.hpp"
#include "os/sockets.hpp"

namespace rankrun::launcher {

/// Fills in `role` as if each task were a launcher. Throws Error if Slurm's variables describe no task.
void read_task(Role& role, const HubOptions& job, const os::Environment& environment);

/// Unless the user has chosen, gives a task's rank as many GPUs as Slurm gave the task.
void take_gpus_of_task(PlacementOptions& placement, const HubOptions& job,
                       const os::Environment& environment);

struct NodeOfStep {
    int number = 0, count = 1;
    std::vector<int> tasks;  ///< the numbers of its tasks, ascending
};
/// Returns the node of the task that read_task() has described. If Slurm's variables do not tell, each task
/// counts as a node.
NodeOfStep node_of_step(const Role& task, const os::Environment& environment);

/// Returns an option with which the user asks rankrun to run the tasks as one job of its own, or "".
std::string option_for_launchers(const HubOptions& job, const StartOptions& start,
                                 const RendezvousOptions& rendezvous);

/// Returns the layout as far as one launcher can work it out alone, by assuming that the others are like
/// itself. The result holds only this launcher's node assignment. It is exact if each task is one rank.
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

/// For task 0: returns one warning if `master`, the ranks' MASTER_ADDR, is another host, and otherwise none.
std::vector<std::string> master_warning(const std::string& master, const os::Environment& user);
/// Returns one warning if the step's options hide its tasks' GPUs from each other, and otherwise none.
std::vector<std::string> hidden_gpu_warning(const os::Environment& environment);

/// Tells the step's other launchers to stop waiting, when this one cannot take part in the rendezvous.
void cancel_rendezvous(const os::Environment& environment);

}  // namespace rankrun::launcher
