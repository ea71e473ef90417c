#include "slurm/status_file.hpp"

#include <fcntl.h>

#include <array>

#include "context/context.hpp"
#include "os/unique_fd.hpp"
#include "output/messages.hpp"

namespace rankrun::launcher {

void write_status_file(const os::Environment& environment, int code) {
    const auto path = environment.get(kStatusVariable);
    const os::UniqueFd file(path ? ::open(path->c_str(), O_WRONLY | O_CLOEXEC | O_NOFOLLOW) : -1);
    if (file) write_fully(file.get(), std::to_string(code));
}

void create_status_file(const std::string& path) {
    const os::UniqueFd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
}

std::optional<int> take_status_file(const std::string& path) {
    std::array<char, 8> text{};
    const os::UniqueFd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
    const bool read = file && ::read(file.get(), text.data(), text.size() - 1) > 0;
    ::unlink(path.c_str());
    const auto code = read ? os::parse_integer(text.data()) : std::nullopt;
    return code ? std::optional(static_cast<int>(*code)) : std::nullopt;
}

}  // namespace rankrun::launcher
