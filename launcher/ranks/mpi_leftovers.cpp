#include "ranks/mpi_leftovers.hpp"

#include <fcntl.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fmt/core.h>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>

#include "os/environment.hpp"
#include "os/unique_fd.hpp"
#include "ranks/folder_names.hpp"
#include "ranks/process_tree.hpp"

namespace rankrun::launcher {
namespace {

namespace fs = std::filesystem;
constexpr const char* kSharedMemory = "/dev/shm/";
constexpr const char* kAnyInode = "*";
constexpr const char* kMpich4Prefix = "mpich_shar_tmp";

std::vector<std::string> mpi_names_in(const fs::path& folder) {
    return names_in(folder, {"mpich_shar_tmp*", "mpich_shm_*", "mpich_vci_*", "ucx_shm_posix_*"});
}

// Returns text in which each path that the process has mapped or open stands at the end of a line.
std::string files_held_by(pid_t pid) {
    const fs::path process = "/proc/" + std::to_string(pid);
    std::ostringstream held;
    held << std::ifstream(process / "maps").rdbuf();
    held.clear();
    std::error_code error, closed;
    for (fs::directory_iterator entry(process / "fd", error), end; !error && entry != end;
         entry.increment(error))
        held << fs::read_symlink(entry->path(), closed).string() << '\n';
    return held.str();
}

// The test for "held" is a write lease: the kernel grants one only if no other process, in any namespace, has
// the file open or mapped.
void remove_unless_held(const std::string& path, const std::string& inode) {
    const os::UniqueFd file(::open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    struct stat status {};
    if (!file || ::fstat(file.get(), &status) != 0 || status.st_uid != ::geteuid()) return;
    if (inode != kAnyInode && inode != std::to_string(status.st_ino)) return;
    // Without this, another process that opens the file during the lease would kill this one with SIGIO.
    ::fcntl(file.get(), F_SETSIG, SIGURG);
    if (::fcntl(file.get(), F_SETLEASE, F_WRLCK) == 0) ::unlink(path.c_str());
}

// Whether MPICH 4 could have created the file after `note` was written. MPICH uses mkstemp(), which gives a
// file mode 0600.
bool is_mpich_4_file_since(const std::string& name, const fs::path& note) {
    struct stat noted {};
    struct stat file {};
    return name.starts_with(kMpich4Prefix) && ::lstat(note.c_str(), &noted) == 0 &&
           ::lstat((kSharedMemory + name).c_str(), &file) == 0 && (file.st_mode & 0177) == 0 &&
           std::tie(file.st_ctim.tv_sec, file.st_ctim.tv_nsec) >=
               std::tie(noted.st_ctim.tv_sec, noted.st_ctim.tv_nsec);
}

}  // namespace

void note_mpi_files(std::chrono::system_clock::time_point since, const std::string& folder) {
    std::map<std::string, ino_t> recent;
    for (const std::string& name : mpi_names_in(kSharedMemory)) {
        struct stat status {};
        if (::lstat((kSharedMemory + name).c_str(), &status) != 0 || status.st_uid != ::geteuid()) continue;
        // Allow one second of slack, because file times come from a coarser clock.
        if (status.st_ctime >= std::chrono::system_clock::to_time_t(since) - 1) recent[name] = status.st_ino;
    }
    if (recent.empty()) return;
    for (const Process& process : own_descendants()) {
        if (recent.empty()) break;
        const std::string held = files_held_by(process.pid);
        std::erase_if(recent, [&](const auto& file) {
            if (held.find(kSharedMemory + file.first + '\n') == std::string::npos) return false;
            std::error_code noted_already;
            fs::create_symlink(std::to_string(file.second), fs::path(folder) / file.first, noted_already);
            return true;
        });
    }
}

void note_mpich_world(const std::string& pmi_name, const std::string& folder) {
    std::uint32_t hash = 2166136261U;  // FNV-1a
    for (const unsigned char letter : pmi_name) hash = (hash ^ letter) * 16777619U;
    std::error_code noted_already;
    for (const char* const kind : {"shm", "vci"})
        fs::create_symlink(kAnyInode, fmt::format("{}/mpich_{}_{:x}_", folder, kind, hash), noted_already);
    fs::create_symlink(kAnyInode, fs::path(folder) / kMpich4Prefix, noted_already);
}

void forget_mpich_4(const std::string& folder) {
    if (!folder.empty()) ::unlink((fs::path(folder) / kMpich4Prefix).c_str());
}

void remove_mpi_files(const std::string& folder) {
    if (mpi_names_in(folder).empty()) return;
    for (const std::string& name : mpi_names_in(kSharedMemory)) {
        if (is_mpich_4_file_since(name, fs::path(folder) / kMpich4Prefix))
            remove_unless_held(kSharedMemory + name, kAnyInode);
        for (const std::string& note : {name, name.substr(0, name.rfind('_') + 1)}) {
            std::error_code no_note;
            const std::string inode = fs::read_symlink(fs::path(folder) / note, no_note);
            if (!no_note) remove_unless_held(kSharedMemory + name, inode);
        }
    }
}

void remove_openmp_files(std::chrono::system_clock::time_point since) {
    for (const std::string& name : names_in(kSharedMemory, {"__KMP_REGISTERED_LIB_*"})) {
        pid_t pid = 0;
        struct stat status {};
        const std::string path = kSharedMemory + name;
        if (std::sscanf(name.c_str(), "__KMP_REGISTERED_LIB_%9d", &pid) != 1 || pid <= 0 ||
            ::lstat(path.c_str(), &status) != 0)
            continue;
        const bool of_this_job = status.st_uid == ::geteuid() &&
                                 status.st_ctime >= std::chrono::system_clock::to_time_t(since) - 1;
        if (of_this_job && ::kill(pid, 0) != 0 && errno == ESRCH) ::unlink(path.c_str());
    }
}

// UCX and Open MPI mark a segment for removal right after they create it. If they are killed between those
// two steps, the segment stays until the next boot.
void remove_mpi_segments(std::chrono::system_clock::time_point since) {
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

}  // namespace rankrun::launcher
