// Creates and removes a job's folders. Their names are chosen before the launcher forks, so that if either
// the front or the agent dies, the other can remove them.
//
// This file also removes the folders of earlier jobs whose launchers were killed before they could clean up.
// A launcher holds a lock on a file in each of its local folders. The file gets its final name only after it
// is locked, and that name includes the kernel's boot id, because another host's locks may not be visible. So
// if the file can be locked, the folder belongs to a dead launcher.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "job/options.hpp"
#include "os/environment.hpp"
#include "os/unique_fd.hpp"

namespace rankrun::launcher {

class JobFolders {
public:
    /// `id` is random, but not secret.
    JobFolders(const std::string& id, const RendezvousOptions& options, const os::Environment& environment);

    /// Returns a folder that only this user can enter. The first call creates it under TMPDIR, /tmp or
    /// /dev/shm, whichever works first.
    const std::string& private_folder();
    /// Returns the path that ranks get as $RANKRUN_HEARTBEAT.
    std::string heartbeat_file() { return private_folder() + "/heartbeat"; }
    /// Returns the folder in which Open MPI is told to keep its shared memory, or "" if there is none.
    const std::string& shared_memory_folder() const { return shared_memory_; }
    /// Creates that folder. If that fails, the job does without one.
    void make_shared_memory_folder();
    /// Records the shared-memory files that the ranks' MPI holds, so that they can be removed after the ranks
    /// have died. Call this while the ranks are alive.
    void note_shared_memory();
    /// Like note_shared_memory(), for the files that MPICH is about to create and name after `pmi_name`.
    void expect_mpich(const std::string& pmi_name);

    /// Returns a folder through which the ranks can find each other. It is under -d if that was given, else
    /// in the home folder if the ranks are on several hosts; the caller must create it in those cases.
    /// Otherwise it is the private folder.
    std::string coordination_folder(bool several_hosts);
    /// Whether this process uses a folder under -d or in the home folder, whose file system may stall.
    bool shares() const { return shares_; }

    /// Removes the folders that this user's dead jobs have left on this host.
    void remove_those_of_dead_jobs() const;
    void remove_own();
    /// Spares remove_own() its search for what killed processes leave in /dev/shm.
    void note_clean_end() { ended_cleanly_ = true; }
    /// Whether remove_own() has been called. Nothing may create these folders again after that.
    bool are_removed() const { return removed_; }
    void remove_shared() const;
    /// For a new leader: makes remove_shared() also remove the shared folder of the launcher with this id.
    void inherit_from(const std::string& id);

private:
    std::string inherited_;
    std::vector<std::string> candidates_;
    std::string private_, shared_memory_, shared_;
    os::UniqueFd private_in_use_, shared_memory_in_use_;
    bool given_folder_, keep_, shares_ = false, removed_ = false, ended_cleanly_ = false;
    std::chrono::system_clock::time_point began_ = std::chrono::system_clock::now();
};

/// Creates a folder and any missing parents.
void make_folders(const std::string& path, mode_t mode);
/// Removes a folder and its contents, ignoring errors. Does nothing if `path` is empty.
void remove_folder(const std::string& path);

/// Marks the folder as in use for as long as the returned descriptor is open.
os::UniqueFd mark_folder_in_use(const std::string& folder);

/// Removes this user's folders in `parent` that mark_folder_in_use() has marked, and that are no longer in
/// use.
void remove_folders_of_dead_jobs(const std::string& parent);
/// Returns those that are still in use.
std::vector<std::string> folders_of_live_jobs(const std::string& parent);

}  // namespace rankrun::launcher
