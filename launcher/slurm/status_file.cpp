#include "slurm/status_file.hpp"

#include <fcntl.h>

#include "context/context.hpp"
#include "os/unique_fd.hpp"
#include "output/messages.hpp"
#include "wire/codec.hpp"

namespace rankrun::launcher {

void write_status_file(const os::Environment& environment, const JobStatus& status) {
    const auto path = environment.get(kStatusVariable);
    const os::UniqueFd file(path ? ::open(path->c_str(), O_WRONLY | O_CLOEXEC | O_NOFOLLOW) : -1);
    if (file) write_fully(file.get(), wire::encode(status));
}

void create_status_file(const std::string& path) {
    const os::UniqueFd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
}

std::optional<JobStatus> read_status_file(const std::string& path) {
    std::string bytes = wire::encode(JobStatus{});
    const os::UniqueFd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
    if (!file || ::read(file.get(), bytes.data(), bytes.size()) != std::ssize(bytes)) return std::nullopt;
    return wire::decode<JobStatus>(bytes);
}

}  // namespace rankrun::launcher
