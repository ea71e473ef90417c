#include <fmt/core.h>
#include <utility>

#include "cuda/driver.hpp"
#include "rankrun/comm/device.hpp"
#include "rankrun/comm/errors.hpp"

namespace rankrun {
namespace {

void copy_within(std::size_t room, void* to, const void* from, std::size_t bytes) {
    if (bytes > room) {
        throw InvalidArgument(fmt::format("cannot copy {} bytes: the device memory has {}", bytes, room));
    }
    if (bytes > 0) comm::cuda::copy(to, from, bytes);
}

}  // namespace

DeviceMemory::DeviceMemory(std::size_t bytes) {
    if (comm::cuda::current_context() == nullptr) {
        throw CudaError(
            "cannot use CUDA memory: this thread has no device; start the program with rankrun, "
            "or set RANKRUN_DEVICE");
    }
    if (bytes > 0) bytes_ = {comm::cuda::allocate_device(bytes), bytes};
}

DeviceMemory::DeviceMemory(DeviceMemory&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}

DeviceMemory& DeviceMemory::operator=(DeviceMemory&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
}

DeviceMemory::~DeviceMemory() {
    if (!bytes_.empty()) comm::cuda::free_device(bytes_.data());
}

void DeviceMemory::upload(ConstBuffer from) {
    copy_within(bytes_.size(), bytes_.data(), from.data(), from.size());
}

void DeviceMemory::download(Buffer to) const {
    copy_within(bytes_.size(), to.data(), bytes_.data(), to.size());
}

}  // namespace rankrun
