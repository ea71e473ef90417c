// The folders that a job makes. Their names are chosen before the launcher forks, so that either of its
// processes can remove them, whenever the other dies.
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
    /// `id` is random, and no secret.
    JobFolders(const std::string& id, const RendezvousOptions& options, const os::Environment& environment);

    /// The folder that only this user can enter, made at the first call: under TMPDIR, or wherever works.
    const std::string& private_folder();
    /// $RANKRUN_HEARTBEAT.
    std::string heartbeat_file() { return private_folder() + "/heartbeat"; }
    /// Where Open MPI is told to keep its shared memory, or "". It is made only for a job that needs it.
    const std::string& shared_memory_folder() const { return shared_memory_; }
    void make_shared_memory_folder();
    /// Has UCX use that folder too, if this file is a program that links an MPI or UCX itself. Any other may
    /// start a container, whose UCX would not find the folder.
    void offer_to_ucx(const std::string& program);
    bool serves_ucx() const { return serves_ucx_; }
    /// Call it while the ranks are alive, so that their MPI's files can be removed once they are not.
    void note_shared_memory();
    /// The same for the files that MPICH is about to name after this.
    void expect_mpich(const std::string& pmi_name);

    /// A folder for ranks to meet in: under -d, else in the home folder if they are on several hosts. The
    /// caller makes it.
    std::string coordination_folder(bool several_hosts);
    /// Whether this process has asked for one of those two, whose file system may stall.
    bool shares() const { return shares_; }

    /// Those of this user's earlier jobs on this host.
    void remove_those_of_dead_jobs() const;
    void remove_own();
    /// After remove_own(), nothing may make these folders again.
    bool are_removed() const { return removed_; }
    void remove_shared() const;
    /// For a successor: the shared folder of the launcher with that id is removed with its own.
    void inherit_from(const std::string& id);

private:
    std::string inherited_;
    std::vector<std::string> candidates_;
    std::string private_, shared_memory_, shared_;
    os::UniqueFd private_in_use_, shared_memory_in_use_;
    bool given_folder_, keep_, shares_ = false, serves_ucx_ = false, removed_ = false;
    std::chrono::system_clock::time_point began_ = std::chrono::system_clock::now();
};

/// Makes a folder and its missing parents.
void make_folders(const std::string& path, mode_t mode);
/// With all that is in it, as far as that can be done. An empty `path` is none.
void remove_folder(const std::string& path);

// Removes the folders of jobs whose launchers were killed before they could do so.
//
// A launcher holds a lock on a file in each of its folders. The file has its final name only once it is
// locked, and that name includes the kernel's boot id, since another host's locks may not be visible. So a
// folder whose file can be locked belongs to a launcher that is dead.

/// Marks the folder as in use for as long as the result is open.
os::UniqueFd mark_folder_in_use(const std::string& folder);

/// Removes those of this user's folders in `parent` that were so marked, and are no longer in use.
void remove_folders_of_dead_jobs(const std::string& parent);

}  // namespace rankrun::launcher
