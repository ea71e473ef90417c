// CUDA devices and their memory, for programs that have no CUDA code of their own.
#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "rankrun/comm/buffer.hpp"

namespace rankrun {

/// A GPU, as the CUDA driver describes it.
struct Device {
    int ordinal = 0;   ///< its index among the devices that this process sees
    std::string uuid;  ///< starts with "GPU-"
    std::string pci;   ///< the PCI address, such as "0000:96:00.0"
};

/// Owns memory on the calling thread's current device. The constructor throws CudaError if the thread has no
/// device.
class DeviceMemory {
public:
    explicit DeviceMemory(std::size_t bytes);
    DeviceMemory(DeviceMemory&& other) noexcept;
    DeviceMemory& operator=(DeviceMemory&& other) noexcept;
    ~DeviceMemory();

    /// Returns the memory, to pass to the communicator's calls. Host code must not read or write it.
    template <class T = std::byte>
    std::span<T> span() const {
        return {reinterpret_cast<T*>(bytes_.data()), bytes_.size() / sizeof(T)};
    }
    /// upload() copies to the start of the device memory, and download() copies from there. Both return when
    /// the copy is complete.
    void upload(ConstBuffer from);
    void download(Buffer to) const;

private:
    std::span<std::byte> bytes_;
};

}  // namespace rankrun
