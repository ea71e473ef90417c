// Running this host's launcher, however it finds the others.
#pragma once

#include "agent/setup.hpp"
#include "start/context.hpp"

namespace rankrun::launcher {

struct Gathering {
    HubListener hub;  ///< node 0's, if there are others
    /// If there are others: runs in the front, and must deliver node 0's invitation.
    std::function<void(const Invitation& own, const std::function<void(const Invitation&)>& deliver)> meet;
    decltype(StartHooks::pass_on_status) pass_on_status;
    decltype(StartHooks::admit_latecomers) admit_latecomers;
};

/// The signals must have been taken over. `descriptors` stay open in the ranks. Returns the code to exit
/// with.
int run_launcher(const JobSpec& spec, const Context& context, const os::Environment& inherited,
                 const std::vector<int>& descriptors, Gathering gathering);

}  // namespace rankrun::launcher
