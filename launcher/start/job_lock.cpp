#include "start/job_lock.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/files.hpp"
#include "os/system_error.hpp"

namespace rankrun::launcher {

JobLock::~JobLock() {
    if (!file_) return;
    file_.reset();  // first, or two that leave together would each see the other
    file_.reset(::open(path_.c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW));
    if (file_ && lock(F_WRLCK)) ::unlink(path_.c_str());
}

bool JobLock::hold_first() {
    os::make_private_folders(std::filesystem::path(path_).parent_path());
    file_.reset(::open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
    if (!file_) throw os::SystemError("cannot open " + path_);
    struct stat status {};
    // Without a link, the last holder has just removed it.
    const bool is_first = lock(F_WRLCK) && ::fstat(file_.get(), &status) == 0 && status.st_nlink > 0;
    if (is_first) {
        lock(F_RDLCK);
    } else {
        file_.reset();
    }
    return is_first;
}

// The first holder has made the file, unless it is on a host that does not share this folder.
void JobLock::hold() {
    if (!file_) file_.reset(::open(path_.c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW));
    if (file_) lock(F_RDLCK);
}

// This kind belongs to the open file, and so to both of the launcher's processes. NFS has it too.
bool JobLock::lock(short kind) {
    const struct flock whole { .l_type = kind, .l_whence = SEEK_SET };
    return ::fcntl(file_.get(), F_OFD_SETLK, &whole) == 0 || (errno != EAGAIN && errno != EACCES);
}

}  // namespace rankrun::launcher
