// Carries what rankrun gives a rank into an Apptainer or Singularity container that would keep it out. Both
// tools take a variable NAME from the host's APPTAINERENV_NAME, and further mounts from APPTAINER_MOUNT, so
// the user's command stays as it is.
#pragma once

#include "ranks/environment.hpp"

namespace rankrun::launcher {

/// A value of OMPI_MCA_btl. It replaces the site's own, so it also leaves out the transports that sites
/// usually turn off.
constexpr const char* kBtlsWithoutSharedMemory = "^vader,sm,smcuda,ofi,uct,openib";

/// Returns where the job's shared-memory folder appears in a container that hides /dev/shm. Apptainer mounts
/// nothing below that.
inline std::string shm_folder_inside(const std::string& folder) {
    return folder.empty() ? "" : "/tmp" + folder.substr(folder.rfind('/'));
}

/// Adds to `environment`, which is the rank's complete one. `user` is what it was before rankrun added to it.
/// The two folders are those of JobFolders, or empty. Does nothing unless `traits` show such a container.
void pass_into_container(os::Environment& environment, const CommandTraits& traits,
                         const os::Environment& user, const Variables& variables, const Scheduler& scheduler,
                         const std::string& private_folder, const std::string& shm_folder);

}  // namespace rankrun::launcher
