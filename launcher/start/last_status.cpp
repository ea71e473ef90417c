#include "start/last_status.hpp"

#include <sys/mman.h>

#include "io/console.hpp"
#include "io/limits.hpp"
#include "wire/codec.hpp"

namespace rankrun::launcher {

void LastStatus::open() {
    file_ = os::UniqueFd(::memfd_create("rankrun-status", MFD_CLOEXEC));
    if (!file_) throw resource_error("cannot make room for the job's status");
}

void LastStatus::store(const JobStatus& status) const {
    if (file_ && ::lseek(file_.get(), 0, SEEK_END) == 0) write_fully(file_.get(), wire::encode(status));
}

JobStatus LastStatus::load() const {
    std::string bytes(static_cast<std::size_t>(std::max<off_t>(::lseek(file_.get(), 0, SEEK_END), 0)), '\0');
    try {
        return ::pread(file_.get(), bytes.data(), bytes.size(), 0) > 0 ? wire::decode<JobStatus>(bytes)
                                                                       : JobStatus();
    } catch (const ProtocolError&) {
        return {};  // the child was killed while it wrote
    }
}

}  // namespace rankrun::launcher
