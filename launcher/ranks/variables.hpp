// The variables that a rank is given. Precedence: identity, then -x, then what was inherited, then defaults.
#pragma once

#include <rankrun/placement/plan.hpp>

#include "job/orders.hpp"
#include "job/spec.hpp"
#include "os/environment.hpp"

namespace rankrun::launcher {

/// Set in forked ranks to step_name(), so that a rankrun inside one is not taken for a task of that step.
constexpr const char* kForkedInVariable = "RANKRUN_FORKED_IN";
/// Set for the launchers that rankrun's own srun starts: the file in which node 0 leaves the exit code.
constexpr const char* kStatusVariable = "RANKRUN_STATUS_FILE";

/// "JOB.STEP", with either part empty where Slurm sets none.
std::string step_name(const os::Environment& environment);

/// How often Slurm has requeued this batch job.
int requeues_in(const os::Environment& environment);

/// What rankrun decides for a rank, apart from the user's variables.
struct Assignment {
    os::Environment identity, defaults;
};

/// Whether a variable ties a process to the launcher that set it.
bool is_launcher_identity(std::string_view name);

/// The launcher's own variables, with -x applied. If `forking`, an outer launcher's identity is removed
/// first.
os::Environment user_environment(const os::Environment& inherited, const App& app, bool forking);

/// What every rank is told, forked or not. `index` is its place in the seat.
Assignment assign_rank(const Launch& launch, const Seat& seat, int index, const placement::RankPlan& plan,
                       const os::Environment& user);

/// NCCL's own default is one port for all jobs on a node.
void assign_nccl_port(Assignment& assignment, int port);

/// Adds what only a forked rank is told, besides the addresses of the launcher's servers.
void assign_forked(Assignment& assignment, const Launch& launch, const placement::RankPlan& plan,
                   const os::Environment& user);

os::Environment combine(os::Environment user, const Assignment& assignment);

/// A warning for each -x that has no effect.
std::vector<std::string> ineffective_settings(const App& app, const os::Environment& inherited,
                                              const Assignment& assignment);

}  // namespace rankrun::launcher
