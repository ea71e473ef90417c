#include "start/slurm/status_file.hpp"

#include <fcntl.h>

#include "io/console.hpp"
#include "os/text.hpp"
#include "os/unique_fd.hpp"
#include "wire/codec.hpp"

namespace rankrun::launcher {

bool write_status_file(const std::string& path, const JobStatus& status) {
    constexpr std::size_t kLongestVerdict = 60000;  // must fit in what read_text() reads
    os::UniqueFd file(::open(path.c_str(), O_WRONLY | O_CLOEXEC | O_NOFOLLOW));
    const bool fits = status.verdict.size() <= kLongestVerdict;
    JobStatus written = status;
    if (!fits) written.verdict.clear();
    // NFS reports a full disk at close().
    return file && write_fully(file.get(), wire::encode(written)) == 0 && ::close(file.release()) == 0 &&
           fits;
}

int create_status_file(const std::string& path) {
    const os::UniqueFd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    return file ? 0 : errno;
}

std::optional<JobStatus> read_status_file(const std::string& path) {
    const std::string bytes = os::read_text(path);
    try {
        JobStatus status;
        // ignores trailing bytes, which an earlier, longer status may have left
        wire::Decoder{bytes}(status);
        return status;
    } catch (const ProtocolError&) {
        return std::nullopt;
    }
}

}  // namespace rankrun::launcher
