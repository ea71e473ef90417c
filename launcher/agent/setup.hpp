// All that is settled before the launcher forks, and so known to both of its processes.
#pragma once

#include "io/event_loop.hpp"
#include "job/role.hpp"
#include "job/spec.hpp"
#include "link/contact_info.hpp"
#include "ranks/job_folders.hpp"

namespace rankrun::launcher {

/// Lets launchers that come later find the hub, for as long as it exists.
class JoinPoint {
public:
    virtual ~JoinPoint() = default;
    /// Tells them who might lead the job next.
    virtual void publish(const std::vector<Contact>& candidates) = 0;
};

/// What the agent owes to, and needs from, whatever started its launcher.
struct StartHooks {
    /// Empty if nobody waits for it. It may block, and returns whether it arrived.
    std::function<bool(const JobStatus&)> pass_on_status;
    /// Where launchers may join. The result may be null.
    std::function<std::unique_ptr<JoinPoint>(EventLoop&, const ContactInfo&)> admit_joiners;
};

struct Setup {
    JobSpec spec;
    Role role;
    os::Environment inherited;
    std::vector<os::Environment> users;  ///< what each app's ranks start from: user_environment()
    std::string id;                      ///< this launcher's; node 0's is also the job's
    JobFolders folders;
    std::vector<int> named_descriptors;  ///< those that the command names, which stay open in the ranks
    HubListener hub;  ///< node 0 of several has one from the start; the others learn its invitation
    StartHooks hooks;
};

}  // namespace rankrun::launcher
