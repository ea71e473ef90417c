// Start methods: the ways in which a job's launchers get onto its nodes. There are two kinds.
//
// - This process is itself a launcher: alone on this host, started by hand, or a task of srun. These methods
//   derive from LocalLauncher in start/launcher.hpp, and differ in how they find the other launchers.
// - This process starts launchers on other nodes, by srun or ssh. These methods run a Starter; see
//   start/starter.hpp.
//
// To add a method, declare its function below and list it in kStartMethods in method.cpp.
#pragma once

#include <memory>

#include "job/events.hpp"
#include "job/role.hpp"
#include "job/spec.hpp"
#include "start/last_status.hpp"
#include "start/slurm/surroundings.hpp"

namespace rankrun::launcher {

class StartMethod {
public:
    /// `spec` must outlive this object.
    StartMethod(const JobSpec& spec, os::Environment environment, const char* mode, std::string reason);
    StartMethod(const StartMethod&) = delete;
    StartMethod& operator=(const StartMethod&) = delete;
    virtual ~StartMethod() = default;

    /// Returns the nodes on which this method starts launchers; none if this process is itself a launcher.
    virtual std::vector<Host> nodes() const { return {}; }
    /// Whether this method honours an option that only some methods support, such as "--ssh".
    virtual bool uses(std::string_view /*option*/) const { return false; }
    /// Runs the job, and returns the code to exit with.
    virtual int run() = 0;
    /// Returns the plan as text for stdout, and prints any warnings to stderr.
    virtual std::string dry_run();

    const char* name;  ///< for -v, which says "NAME mode, since WHY"
    std::string why;
    Role role;
    LastStatus last_status;

protected:
    /// Predicts the layout for dry_run(), as far as this host alone can. `own` is this host's offer.
    virtual Layout foresee_layout(const Offer& own) const;

    const JobSpec& spec_;
    os::Environment environment_;
};

// Each function returns null if its method does not apply here. It throws Error if the method applies but
// cannot run the job.
std::unique_ptr<StartMethod> start_by_hand(const JobSpec& spec, const Surroundings& here);
std::unique_ptr<StartMethod> start_in_passthrough(const JobSpec& spec, const Surroundings& here);
std::unique_ptr<StartMethod> start_as_shared_task(const JobSpec& spec, const Surroundings& here);
std::unique_ptr<StartMethod> start_as_slurm_task(const JobSpec& spec, const Surroundings& here);
std::unique_ptr<StartMethod> start_in_allocation(const JobSpec& spec, const Surroundings& here);
std::unique_ptr<StartMethod> start_over_ssh(const JobSpec& spec, const Surroundings& here);
/// The fallback, which always applies.
std::unique_ptr<StartMethod> start_on_this_host(const JobSpec& spec, const Surroundings& here);

/// Returns the first method that applies. Its role.warnings name the given options that it ignores.
std::unique_ptr<StartMethod> find_start_method(const JobSpec& spec, const Surroundings& here);

/// Prints the options that came from RANKRUN_OPTIONS, for -v.
void mention_defaults(const StartOptions& start);

/// Runs the job with the first method that applies, and returns the code to exit with.
int run_job(JobSpec spec, const Surroundings& here);
/// Runs an --each-pair or --each-node job, and returns the code to exit with.
int run_comparison(const JobSpec& spec, const Surroundings& here);

}  // namespace rankrun::launcher
