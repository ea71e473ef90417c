#include "os/files.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <fmt/core.h>

#include "os/random.hpp"
#include "os/system_error.hpp"
#include "os/unique_fd.hpp"

namespace rankrun::os {
namespace {

[[noreturn]] void fail_on(const char* action, const std::filesystem::path& path, int code = errno) {
    throw SystemError(fmt::format("cannot {} {}", action, path.string()), code);
}

// NFS returns ESTALE for a file that another host has removed.
bool means_absent(int code) {
    return code == ENOENT || code == ESTALE;
}

// Returns whether a file that this process has opened belongs to its user. File servers may map user ids, so
// a file that only its owner can open counts as ours too. Root can open any file, so for root the owner must
// also be "nobody", which file servers map root to.
bool is_ours(const struct stat& status) {
    constexpr uid_t kNobody = 65534;
    const uid_t self = ::geteuid();
    if (status.st_uid == self) return true;
    return (status.st_mode & (S_IRWXG | S_IRWXO)) == 0 && (self != 0 || status.st_uid == kNobody);
}

}  // namespace

int make_private_folders(const std::filesystem::path& folder) {
    // Retry, because a job that is ending may remove a parent folder between two of these steps.
    constexpr int kTries = 5;
    int made = 0;
    for (int tries = 1; ::mkdir(folder.c_str(), S_IRWXU) != 0; ++tries) {
        if (errno == EEXIST) return made;
        if (!means_absent(errno) || tries == kTries || !folder.has_parent_path()) fail_on("make", folder);
        made = make_private_folders(folder.parent_path());
    }
    return made + 1;
}

bool make_marker(const std::filesystem::path& file) {
    const UniqueFd fd(::open(file.c_str(), O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR));
    if (!fd && !means_absent(errno)) fail_on("write", file);
    return static_cast<bool>(fd);
}

void publish_file(const std::filesystem::path& file, std::string_view bytes) {
    const std::string draft = fmt::format("{}.{}.tmp", file.string(), random_hex(8));
    UniqueFd fd(::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR));
    if (!fd) fail_on("write", file);
    while (!bytes.empty()) {
        const ssize_t count = ::write(fd.get(), bytes.data(), bytes.size());
        if (count < 0 && errno != EINTR) break;
        if (count > 0) bytes.remove_prefix(static_cast<std::size_t>(count));
    }
    // Check close() too, because NFS reports a full disk there.
    if (!bytes.empty() || ::close(fd.release()) != 0 || ::rename(draft.c_str(), file.c_str()) != 0) {
        const int code = errno;
        ::unlink(draft.c_str());
        fail_on("write", file, code);
    }
}

std::optional<std::string> read_private_file(const std::filesystem::path& file, std::size_t limit) {
    // Open the nearest existing parent folder first. That makes an NFS client drop its cache of the folder,
    // including cached "no such file" results.
    for (auto folder = file.parent_path();; folder = folder.parent_path()) {
        if (UniqueFd(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC))) break;
        if (!means_absent(errno) || !folder.has_relative_path()) break;
    }
    const UniqueFd fd(::open(file.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    struct stat status {};
    if (!fd || ::fstat(fd.get(), &status) != 0) {
        if (means_absent(errno)) return std::nullopt;
        fail_on("read", file);
    }
    if (!S_ISREG(status.st_mode) || !is_ours(status) || static_cast<std::size_t>(status.st_size) > limit) {
        throw Error(fmt::format("{} was not written by a job of this user; remove it, or use another folder",
                                file.string()));
    }
    std::string bytes(static_cast<std::size_t>(status.st_size), '\0');
    for (std::size_t filled = 0; filled < bytes.size();) {
        const ssize_t count = ::read(fd.get(), bytes.data() + filled, bytes.size() - filled);
        if (count == 0 || (count < 0 && means_absent(errno))) return std::nullopt;
        if (count < 0 && errno != EINTR) fail_on("read", file);
        if (count > 0) filled += static_cast<std::size_t>(count);
    }
    return bytes;
}

std::vector<std::string> list_folder(const std::filesystem::path& folder) {
    std::vector<std::string> names;
    std::error_code error;
    for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
         entry.increment(error)) {
        names.push_back(entry->path().filename());
    }
    if (error && !means_absent(error.value())) fail_on("list", folder, error.value());
    return names;
}

}  // namespace rankrun::os
