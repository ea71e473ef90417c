// Start methods: the ways in which a job's launchers get onto its nodes. There are two kinds.
//
// - This process is itself a launcher: alone on this host, started by hand, or a task of srun. These derive
// from
//   LocalLauncher in start/launcher.hpp, and differ in how they find the other launchers.
// - This process starts launchers on other nodes, by srun or ssh. These run a Starter; see start/starter.hpp.
//
// A new method is a function that is declared below, and listed in method.cpp.
#pragma once

#include <memory>

#include "job/events.hpp"
#include "job/role.hpp"
#include "job/spec.hpp"
#include "start/slurm/surroundings.hpp"

namespace rankrun::launcher {

class StartMethod {
public:
    /// `spec` must outlive it.
    StartMethod(const JobSpec& spec, os::Environment environment, const char* mode, std::string reason);
    StartMethod(const StartMethod&) = delete;
    StartMethod& operator=(const StartMethod&) = delete;
    virtual ~StartMethod() = default;

    /// The nodes that it starts launchers on; none if this process is itself a launcher.
    virtual std::vector<Host> nodes() const { return {}; }
    /// Whether it honours an option that only some methods do, such as "--ssh".
    virtual bool uses(std::string_view /*option*/) const { return false; }
    /// Runs the job, and returns the code to exit with.
    virtual int run() = 0;
    /// The plan, for stdout. Warnings go to stderr meanwhile.
    virtual std::string dry_run();

    const char* name;  ///< for -v, which says "NAME mode, since WHY"
    std::string why;
    Role role;

protected:
    /// For dry_run(): the layout as far as it can be told from this host, whose offer is `own`.
    virtual Layout foresee_layout(const Offer& own) const;

    const JobSpec& spec_;
    os::Environment environment_;
};

// Each gives null if it does not apply here, and throws Error if it applies but cannot run the job.
std::unique_ptr<StartMethod> start_by_hand(const JobSpec& spec, const Surroundings& here);
std::unique_ptr<StartMethod> start_as_slurm_task(const JobSpec& spec, const Surroundings& here);
std::unique_ptr<StartMethod> start_in_allocation(const JobSpec& spec, const Surroundings& here);
std::unique_ptr<StartMethod> start_over_ssh(const JobSpec& spec, const Surroundings& here);
/// This one always applies.
std::unique_ptr<StartMethod> start_on_this_host(const JobSpec& spec, const Surroundings& here);

/// The first method that applies, with a warning in its role for each option that it ignores.
std::unique_ptr<StartMethod> find_start_method(const JobSpec& spec, const Surroundings& here);

/// Returns the code to exit with.
int run_job(const JobSpec& spec, const Surroundings& here);
/// The same for --each-pair.
int run_each_pair(const JobSpec& spec, const Surroundings& here);

}  // namespace rankrun::launcher
