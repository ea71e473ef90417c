#include "supervision/mpi_leftovers.hpp"

#include <sys/shm.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <set>

#include "os/environment.hpp"

namespace rankrun::launcher {
namespace {

constexpr std::array kLeftoverPrefixes{"mpich_shar_tmp", "mpich_shm_", "mpich_vci_", "ucx_shm_posix_"};

// Processes come and go during the scan, so errors only end a listing.
void for_each_entry(const std::filesystem::path& folder, const auto& visit) {
    std::error_code error;
    for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
         entry.increment(error)) {
        visit(entry->path());
    }
}

// Descriptors before mappings: a file is opened, then mapped, then closed.
void spare_those_used_by(const std::filesystem::path& process, std::set<std::string>& files) {
    for_each_entry(process / "fd", [&files](const std::filesystem::path& descriptor) {
        std::error_code ignored;
        files.erase(std::filesystem::read_symlink(descriptor, ignored).string());
    });
    std::ifstream maps(process / "maps");
    for (std::string line; std::getline(maps, line);) {
        if (const auto path = line.find("/dev/shm/"); path != std::string::npos)
            files.erase(line.substr(path));
    }
}

void remove_files(std::chrono::system_clock::time_point since) {
    std::set<std::string> files;
    for_each_entry("/dev/shm", [&](const std::filesystem::path& path) {
        const std::string name = path.filename().string();
        const auto named = [&name](const char* prefix) { return name.starts_with(prefix); };
        struct stat status {};
        if (std::none_of(kLeftoverPrefixes.begin(), kLeftoverPrefixes.end(), named) ||
            ::lstat(path.c_str(), &status) != 0)
            return;
        const auto changed =
            std::chrono::seconds(status.st_ctim.tv_sec) + std::chrono::nanoseconds(status.st_ctim.tv_nsec);
        if (status.st_uid == ::geteuid() && changed >= since.time_since_epoch()) files.insert(path.string());
    });
    if (files.empty()) return;
    for_each_entry("/proc", [&files](const std::filesystem::path& process) {
        if (!files.empty() && os::parse_integer(process.filename().string()))
            spare_those_used_by(process, files);
    });
    for (const std::string& file : files) ::unlink(file.c_str());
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
        if (!keyless || !of_this_job || segment.shm_nattch > 0 || segment.shm_cpid <= 0) continue;
        if (::kill(segment.shm_cpid, 0) != 0 && errno == ESRCH) ::shmctl(id, IPC_RMID, nullptr);
    }
}

}  // namespace

void remove_mpi_leftovers(std::chrono::system_clock::time_point since) {
    remove_files(since);
    remove_segments(since);
}

}  // namespace rankrun::launcher
