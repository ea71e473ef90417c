#include "beacon.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include <array>

#include "os/random.hpp"
#include "os/system_error.hpp"

namespace rankrun::comm {
namespace {

constexpr std::size_t kBeaconBytes = sizeof(std::uint32_t);

// Returns the target of a symbolic link, or "" with errno set if it cannot be read.
std::string link_target(const std::string& path) {
    std::array<char, 128> target{};
    const ssize_t size = ::readlink(path.c_str(), target.data(), target.size());
    return {target.data(), size < 0 ? 0 : static_cast<std::size_t>(size)};
}

BeaconPage map_beacon(const os::UniqueFd& file, int protection) {
    void* const page = ::mmap(nullptr, kBeaconBytes, protection, MAP_SHARED, file.get(), 0);
    return BeaconPage(page == MAP_FAILED ? nullptr : static_cast<std::atomic<std::uint32_t>*>(page));
}

}  // namespace

void UnmapBeacon::operator()(std::atomic<std::uint32_t>* page) const {
    ::munmap(page, kBeaconBytes);
}

Beacon::Beacon() {
    const std::string name = "rankrun-" + os::random_hex(12);
    file_.reset(::memfd_create(name.c_str(), MFD_CLOEXEC));
    if (file_ && ::ftruncate(file_.get(), kBeaconBytes) == 0)
        page_ = map_beacon(file_, PROT_READ | PROT_WRITE);
    if (!page_) throw os::SystemError("cannot make a page of shared memory");
    address_.path = "/proc/" + std::to_string(::getpid()) + "/fd/" + std::to_string(file_.get());
    address_.name = link_target(address_.path);
    // Advertise the beacon only if peers can see it. If /proc hides this process, or shows it under another
    // pid, they would conclude that it is dead.
    if (address_.name.find(name) != std::string::npos && ::prctl(PR_GET_DUMPABLE) == 1) {
        address_.pid_namespace = link_target("/proc/self/ns/pid");
    }
}

Beacon::~Beacon() {
    // If sends were abandoned, keep the file open. Peers can read the abandoned buffers for as long as this
    // process lives, so the beacon must stay readable too.
    if (page_->load() > 0) file_.release();
}

BeaconView::BeaconView(const BeaconAddress& address) {
    if (link_target(address.path) != address.name) return;
    const os::UniqueFd file(::open(address.path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    if (file && link_target("/proc/self/fd/" + std::to_string(file.get())) == address.name) {
        page_ = map_beacon(file, PROT_READ);
    }
}

bool BeaconView::is_out(const BeaconAddress& address) {
    const std::string target = link_target(address.path);
    return target.empty() ? errno == ENOENT : target != address.name;
}

}  // namespace rankrun::comm
