// Removes the folders of jobs whose launchers were killed before they could do so.
//
// A launcher holds a lock on a file in each of its folders. The file has its final name only once it is
// locked, and that name includes the kernel's boot id, since another host's locks may not be visible. So a
// folder whose file can be locked belongs to a launcher that is dead.
#pragma once

#include <string>

#include "os/unique_fd.hpp"

namespace rankrun::launcher {

/// Marks the folder as in use for as long as the result is open.
os::UniqueFd mark_folder_in_use(const std::string& folder);

/// Removes those of this user's folders in `parent` that were so marked, and are no longer in use.
void remove_folders_of_dead_jobs(const std::string& parent);

}  // namespace rankrun::launcher
