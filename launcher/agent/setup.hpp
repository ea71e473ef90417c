// Everything that is decided before the launcher forks, and is therefore known to both the front and the
// agent.
#pragma once

#include "io/event_loop.hpp"
#include "job/role.hpp"
#include "job/spec.hpp"
#include "link/contact_info.hpp"
#include "ranks/job_folders.hpp"
#include "ranks/tasks/messages.hpp"

namespace rankrun::launcher {

/// While this object exists, launchers that join later can find the hub through it.
class JoinPoint {
public:
    virtual ~JoinPoint() = default;
    /// Publishes the candidates that might lead the job next.
    virtual void publish(const std::vector<Contact>& candidates) = 0;
};

/// The callbacks through which the agent works with the start method of its launcher.
struct StartHooks {
    /// Delivers the job's final status, and returns whether it arrived. It may block. Empty if nobody waits
    /// for the status.
    std::function<bool(const JobStatus&)> pass_on_status;
    /// Creates the JoinPoint, in a job that launchers may join later. The result may be null.
    std::function<std::unique_ptr<JoinPoint>(EventLoop&, const ContactInfo&)> admit_joiners;
};

struct Setup {
    JobSpec spec;
    Role role;
    os::Environment inherited;
    /// The scheduler's tasks that share this launcher, and that each fork their own rank. Usually there are
    /// none.
    std::vector<Task> tasks;
    bool may_share_memory = true;  ///< false if each task has a /dev/shm or a pid namespace of its own
    /// The commands that job 0's ranks run: one for each of `tasks`, or else one for each app.
    std::vector<App> commands;
    std::vector<os::Environment> users;  ///< the base environment of each command, from user_environment()
    std::string id;                      ///< this launcher's id; node 0's is also the job's id
    JobFolders folders;
    std::vector<int> named_descriptors;  ///< descriptors that the command names; they stay open in the ranks
    /// In a job of several launchers, node 0 listens here from the start. The others learn only the contact
    /// info.
    HubListener hub;
    StartHooks hooks;
};

}  // namespace rankrun::launcher
