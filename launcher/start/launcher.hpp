// This process as one of a job's launchers. As it stands, the class is the start method for a job on this
// host.
#pragma once

#include "start/method.hpp"
#include "start/rendezvous/rendezvous.hpp"

namespace rankrun::launcher {

class LocalLauncher : public StartMethod {
public:
    using StartMethod::StartMethod;

    int run() override;

    /// Warns of the options that are for a job of several launchers.
    void mention_lone_launcher();

protected:
    /// How it finds the other launchers. It may fill in the role's numbers.
    virtual Rendezvous rendezvous() { return {}; }
};

}  // namespace rankrun::launcher
