// All that is settled before the launcher forks, and so known to both of its processes.
#pragma once

#include "context/context.hpp"
#include "link/rendezvous.hpp"
#include "supervision/job_folders.hpp"

namespace rankrun::launcher {

struct Setup {
    Options options;
    Context context;
    os::Environment inherited;
    os::Environment user;  ///< what ranks start from: user_environment()
    std::string id;        ///< this launcher's; node 0's is also the job's
    JobFolders folders;
    Duration link_timeout;
    std::vector<int> named_descriptors;  ///< those that the command names, which stay open in the ranks
    HubDoor door;  ///< node 0 of several has one from the start; the others learn its invitation
};

}  // namespace rankrun::launcher
