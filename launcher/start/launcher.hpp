// The base class of the start methods in which this process is itself one of the job's launchers. Used
// directly, it is the start method for a job that runs only on this host.
#pragma once

#include "start/method.hpp"
#include "start/rendezvous/rendezvous.hpp"

namespace rankrun::launcher {

class LocalLauncher : public StartMethod {
public:
    using StartMethod::StartMethod;

    int run() override;

    /// Adds a warning for each given option that only matters to a job of several launchers.
    void mention_lone_launcher();

protected:
    /// Returns the way to find the other launchers. An override may also set role.launcher and
    /// role.launchers.
    virtual Rendezvous rendezvous() { return {}; }
    /// May change the agent's setup. It runs before the commands and their environments are filled in.
    virtual void adjust(Setup& /*setup*/) {}
};

/// Returns the descriptors that the commands name. Call this before rankrun opens any descriptor of its own.
std::vector<int> descriptors_for_ranks(const std::vector<App>& apps);

}  // namespace rankrun::launcher
