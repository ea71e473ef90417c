#include "ranks/job_folders.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <fcntl.h>
#include <cstdio>
#include <filesystem>
#include <functional>

#include "link/addresses.hpp"
#include "os/system_error.hpp"
#include "os/text.hpp"
#include "ranks/folder_names.hpp"
#include "ranks/mpi_leftovers.hpp"

namespace rankrun::launcher {
namespace {

std::string inside(const std::string& folder, const std::string& name) {
    std::error_code ignored;  // absolute() fails if the working folder was deleted
    return (std::filesystem::absolute(folder, ignored) / name).string();
}

std::string lock_file_in(const std::string& folder) {
    static const std::string boot = boot_id();
    return folder + "/.in-use-" + boot;
}

bool take_lock(const os::UniqueFd& file) {
    const struct flock whole { .l_type = F_WRLCK, .l_whence = SEEK_SET };
    return file && ::fcntl(file.get(), F_OFD_SETLK, &whole) == 0;
}

// Calls `visit` for each of this user's marked folders in `parent`, with the file that the folder's job
// locks.
void visit_marked_folders(const std::string& parent,
                          const std::function<void(const std::string&, const os::UniqueFd&)>& visit) {
    for (const std::string& name : names_in(parent, {"rankrun-*"})) {
        const std::string folder = std::filesystem::path(parent) / name;
        struct stat status {};
        if (::lstat(folder.c_str(), &status) != 0 || !S_ISDIR(status.st_mode) || status.st_uid != ::geteuid())
            continue;
        const os::UniqueFd file(
            ::open(lock_file_in(folder).c_str(), O_WRONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
        if (file) visit(folder, file);
    }
}

}  // namespace

JobFolders::JobFolders(const std::string& id, const RendezvousOptions& options,
                       const os::Environment& environment)
    : given_folder_(!options.folder.empty()), keep_(options.keep_files) {
    const std::string name = "rankrun-" + id;
    for (const std::string& parent :
         {environment.text("TMPDIR"), std::string("/tmp"), std::string("/dev/shm")}) {
        if (!parent.empty()) candidates_.push_back(inside(parent, name));
    }
    if (::access("/dev/shm", W_OK) == 0) shared_memory_ = inside("/dev/shm", name + "-shm");
    if (given_folder_) {
        shared_ = inside(options.folder, name);
    } else if (!environment.text("HOME").empty()) {
        shared_ = inside(environment.text("HOME"), "." + name);
    }
}

const std::string& JobFolders::private_folder() {
    for (auto candidate = candidates_.begin(); private_.empty(); ++candidate) {
        if (candidate == candidates_.end())
            throw os::SystemError("cannot make a folder in TMPDIR, /tmp or /dev/shm");
        if (::mkdir(candidate->c_str(), 0700) != 0) continue;
        ::chmod(candidate->c_str(), 0700);  // mkdir() applied the umask
        private_ = *candidate;
        if (!keep_ || given_folder_) private_in_use_ = mark_folder_in_use(private_);
    }
    return private_;
}

void JobFolders::make_shared_memory_folder() {
    if (!shared_memory_.empty() && ::mkdir(shared_memory_.c_str(), 0700) == 0) {
        shared_memory_in_use_ = mark_folder_in_use(shared_memory_);
    } else {
        shared_memory_.clear();
    }
}

void JobFolders::note_shared_memory() {
    if (!shared_memory_.empty() && !removed_) note_mpi_files(began_, shared_memory_);
}

void JobFolders::expect_mpich(const std::string& pmi_name) {
    if (!shared_memory_.empty() && !removed_) note_mpich_world(pmi_name, shared_memory_);
}

void JobFolders::remove_those_of_dead_jobs() const {
    for (const std::string& own : {candidates_.front(), shared_memory_})
        remove_folders_of_dead_jobs(std::filesystem::path(own).parent_path());
}

std::string JobFolders::coordination_folder(bool several_hosts) {
    if (!given_folder_ && !several_hosts) return private_folder();
    if (shared_.empty()) throw Error("the ranks need a folder that all nodes share; give one with -d");
    shares_ = true;
    return shared_;
}

void JobFolders::remove_shared() const {
    if (keep_) return;
    remove_folder(shared_);
    remove_folder(inherited_);
}

void JobFolders::inherit_from(const std::string& id) {
    if (shared_.empty()) return;
    inherited_ = shared_.substr(0, shared_.rfind('-') + 1) + id;
    shares_ |= given_folder_;
}

void JobFolders::remove_own() {
    removed_ = true;
    remove_mpi_files(shared_memory_);
    remove_mpi_segments(began_);
    if (!ended_cleanly_) remove_openmp_files(began_);
    remove_folder(shared_memory_);
    if (keep_ && !given_folder_) return;
    for (const std::string& candidate : candidates_) remove_folder(candidate);
}

void remove_folder(const std::string& path) {
    if (path.empty() || ::rmdir(path.c_str()) == 0 || errno == ENOENT) return;
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
}

void make_folders(const std::string& path, mode_t mode) {
    if (::mkdir(path.c_str(), mode) == 0 || errno == EEXIST) return;
    const std::string parent = std::filesystem::path(path).parent_path().string();
    if (errno == ENOENT && !parent.empty() && parent != path) {
        make_folders(parent, mode);
        if (::mkdir(path.c_str(), mode) == 0 || errno == EEXIST) return;
    }
    const int code = errno;
    throw os::SystemError("cannot make the folder " + path, code);
}

os::UniqueFd mark_folder_in_use(const std::string& folder) {
    const std::string draft = folder + "/.in-use";
    os::UniqueFd file(::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (take_lock(file)) std::rename(draft.c_str(), lock_file_in(folder).c_str());
    return file;
}

void remove_folders_of_dead_jobs(const std::string& parent) {
    visit_marked_folders(parent, [](const std::string& folder, const os::UniqueFd& file) {
        if (!take_lock(file)) return;
        remove_mpi_files(folder);
        remove_folder(folder);
    });
}

std::vector<std::string> folders_of_live_jobs(const std::string& parent) {
    std::vector<std::string> folders;
    visit_marked_folders(parent, [&folders](const std::string& folder, const os::UniqueFd& file) {
        struct flock holder {
            .l_type = F_WRLCK, .l_whence = SEEK_SET
        };
        if (::fcntl(file.get(), F_OFD_GETLK, &holder) == 0 && holder.l_type != F_UNLCK)
            folders.push_back(folder);
    });
    return folders;
}

}  // namespace rankrun::launcher
