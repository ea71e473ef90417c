#include "ranks/dead_jobs.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>

#include "link/addresses.hpp"
#include "ranks/job_folders.hpp"
#include "ranks/mpi_leftovers.hpp"

namespace rankrun::launcher {
namespace {

std::string lock_file_in(const std::string& folder) {
    static const std::string boot = boot_id();
    return folder + "/.in-use-" + boot;
}

bool take_lock(const os::UniqueFd& file) {
    const struct flock whole { .l_type = F_WRLCK, .l_whence = SEEK_SET };
    return file && ::fcntl(file.get(), F_OFD_SETLK, &whole) == 0;
}

void remove_if_dead(const std::string& folder) {
    struct stat status {};
    if (::lstat(folder.c_str(), &status) != 0 || !S_ISDIR(status.st_mode) || status.st_uid != ::geteuid())
        return;
    const os::UniqueFd file(
        ::open(lock_file_in(folder).c_str(), O_WRONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
    if (!take_lock(file)) return;
    remove_mpi_files(folder);
    remove_folder(folder);
}

}  // namespace

os::UniqueFd mark_folder_in_use(const std::string& folder) {
    const std::string draft = folder + "/.in-use";
    os::UniqueFd file(::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (take_lock(file)) std::rename(draft.c_str(), lock_file_in(folder).c_str());
    return file;
}

void remove_folders_of_dead_jobs(const std::string& parent) {
    std::error_code error;
    for (std::filesystem::directory_iterator entry(parent, error), end; !error && entry != end;
         entry.increment(error)) {
        if (entry->path().filename().string().starts_with("rankrun-")) remove_if_dead(entry->path());
    }
}

}  // namespace rankrun::launcher
