#include "inspect/unwinder.hpp"

#include <sys/mman.h>
#include <sys/stat.h>

#include "inspect/libdw.hpp"
#include "io/console.hpp"
#include "os/system_error.hpp"
#include "os/unique_fd.hpp"
#include "ranks/spawn.hpp"
#include "wire/codec.hpp"

namespace rankrun::launcher {

Unwound unwind(const std::vector<Sampled>& processes) {
    const os::UniqueFd input(::memfd_create("snapshots", MFD_CLOEXEC));
    if (!input || write_fully(input.get(), wire::encode(processes)) != 0)
        throw os::SystemError("cannot keep the snapshots");
    os::Environment environment = os::Environment::current();
    // DEBUGINFOD_* would make libdw download files, and a preloaded library may print into the result.
    environment.erase_matching({"DEBUGINFOD_*", "LD_PRELOAD"});
    try {
        return wire::decode<Unwound>(
            run_command({"/proc/self/exe", kUnwinderFlag}, environment, std::chrono::seconds(15), input.get())
                .output);
    } catch (const ProtocolError&) {
        return {.error = "elfutils failed on them, or took over 15 s"};
    }
}

int run_unwinder() {
    Unwound result{.error = why_no_unwinder()};
    struct stat input {};
    ::fstat(STDIN_FILENO, &input);
    const auto size = static_cast<std::size_t>(input.st_size);
    const void* const bytes = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, STDIN_FILENO, 0);
    if (bytes == MAP_FAILED) throw os::SystemError("cannot read snapshots from stdin");
    const auto processes = wire::decode<std::vector<Sampled>>({static_cast<const char*>(bytes), size});
    if (result.error.empty()) result.stacks = unwind_with_libdw(processes);
    return write_fully(STDOUT_FILENO, wire::encode(result));
}

}  // namespace rankrun::launcher
