#include "io/file_claim.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <optional>
#include <thread>

#include "os/system_error.hpp"
#include "os/unique_fd.hpp"

namespace rankrun::launcher {
namespace {

// A lock's offset is the job's 48-bit id, followed by this many bits. The low bits give each of the job's
// launchers a byte of its own to lock.
constexpr int kHolderBits = 14;
constexpr off_t kMaxHolders = off_t{1} << kHolderBits;

off_t first_byte_of(const std::string& job_id) {
    return static_cast<off_t>(std::stoull(job_id, nullptr, 16) << kHolderBits);
}

struct flock lock_on(short kind, off_t start, off_t length) {
    return {.l_type = kind, .l_whence = SEEK_SET, .l_start = start, .l_len = length};
}

bool is_regular(int fd) {
    struct stat status {};
    return ::fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
}

// Returns the id of another job that has claimed the file, if there is one. A lock on more than one byte
// belongs to some other program, and does not count as a claim.
std::optional<off_t> other_claimant(int fd, off_t own) {
    for (struct flock lock : {lock_on(F_WRLCK, 0, own), lock_on(F_WRLCK, own + kMaxHolders, 0)}) {
        if (::fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK && lock.l_len == 1)
            return lock.l_start >> kHolderBits;
    }
    return std::nullopt;
}

void set_claim(int fd, off_t own, bool held) {
    struct flock lock = lock_on(held ? F_WRLCK : F_UNLCK, own, held ? 1 : kMaxHolders);
    while (::fcntl(fd, F_OFD_SETLK, &lock) != 0 && (errno == EAGAIN || errno == EACCES) &&
           lock.l_start + 1 < own + kMaxHolders)
        ++lock.l_start;
}

// Waits until no other job claims the file, or throws. It tries for half a second, because a job that was
// just killed takes a moment to release its locks. If two jobs claim the file at once, the one with the lower
// id keeps its claim between tries, and so gets the file.
void await_file(int fd, const std::string& path, const std::string& job_id, bool claims) {
    constexpr int kTries = 25;
    const off_t own = first_byte_of(job_id);
    for (int tries = 1;; ++tries) {
        if (claims) set_claim(fd, own, /*held=*/true);
        const std::optional<off_t> other = other_claimant(fd, own);
        if (!other) return;
        if (tries == kTries) {
            throw Error(
                fmt::format("job {:012x} is still writing to {}; give each job its own --report and "
                            "--output-dir, as with --expand and {{job}}",
                            *other, path));
        }
        if (claims && *other < own >> kHolderBits) set_claim(fd, own, /*held=*/false);
        std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
}

}  // namespace

void claim_file(int fd, const std::string& path, const std::string& job_id, bool replaced) {
    if (!is_regular(fd)) return;
    await_file(fd, path, job_id, /*claims=*/true);
    if (replaced && ::ftruncate(fd, 0) != 0) throw os::SystemError("cannot replace " + path);
}

void check_unclaimed(const std::string& path, const std::string& job_id) {
    const os::UniqueFd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    if (file && is_regular(file.get())) await_file(file.get(), path, job_id, /*claims=*/false);
}

}  // namespace rankrun::launcher
