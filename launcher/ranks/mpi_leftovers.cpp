#include "ranks/mpi_leftovers.hpp"

#include <fcntl.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "os/environment.hpp"
#include "os/unique_fd.hpp"
#include "ranks/process_tree.hpp"

namespace rankrun::launcher {
namespace {

// The kernel grants a write lease only if nobody else has the file open or mapped, in whatever namespace.
void remove_unless_held(const std::string& path, std::chrono::system_clock::time_point since) {
    const os::UniqueFd file(::open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    struct stat status {};
    if (!file || ::fstat(file.get(), &status) != 0) return;
    const auto changed =
        std::chrono::seconds(status.st_ctim.tv_sec) + std::chrono::nanoseconds(status.st_ctim.tv_nsec);
    if (status.st_uid != ::geteuid() || changed < since.time_since_epoch()) return;
    ::fcntl(file.get(), F_SETSIG, SIGURG);  // whoever opens it now would else end this process with SIGIO
    if (::fcntl(file.get(), F_SETLEASE, F_WRLCK) == 0) ::unlink(path.c_str());
}

void remove_files(std::chrono::system_clock::time_point since) {
    std::error_code error;
    for (std::filesystem::directory_iterator entry("/dev/shm", error), end; !error && entry != end;
         entry.increment(error)) {
        if (os::matches(entry->path().filename().string(),
                        {"mpich_shar_tmp*", "mpich_shm_*", "mpich_vci_*", "ucx_shm_posix_*"}))
            remove_unless_held(entry->path(), since);
    }
}

// UCX and Open MPI mark a segment for removal just after making it; a kill in between leaves it until the
// next boot.
void remove_segments(std::chrono::system_clock::time_point since) {
    shm_info table{};
    const int last = ::shmctl(0, SHM_INFO, reinterpret_cast<shmid_ds*>(&table));
    for (int index = 0; index <= last; ++index) {
        shmid_ds segment{};
        const int id = ::shmctl(index, SHM_STAT, &segment);
        const bool keyless = id >= 0 && segment.shm_perm.__key == IPC_PRIVATE;
        const bool of_this_job = segment.shm_perm.cuid == ::geteuid() &&
                                 segment.shm_ctime >= std::chrono::system_clock::to_time_t(since) - 1;
        if (keyless && of_this_job && segment.shm_nattch == 0 && was_reaped(segment.shm_cpid))
            ::shmctl(id, IPC_RMID, nullptr);
    }
}

}  // namespace

void remove_mpi_leftovers(std::chrono::system_clock::time_point since) {
    remove_files(since);
    remove_segments(since);
}

}  // namespace rankrun::launcher
