// CUDA devices and their memory, for programs that have no CUDA code of their own.
#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "rankrun/comm/buffer.hpp"

namespace rankrun {

/// A GPU, as the CUDA driver describes it.
struct Device {
    int ordinal = 0;   ///< among the devices that this process sees
    std::string uuid;  ///< "GPU-..."
    std::string pci;   ///< "0000:96:00.0"
};

/// Memory on the calling thread's current device. Throws CudaError if there is none.
class DeviceMemory {
public:
    explicit DeviceMemory(std::size_t bytes);
    DeviceMemory(DeviceMemory&& other) noexcept;
    DeviceMemory& operator=(DeviceMemory&& other) noexcept;
    ~DeviceMemory();

    /// For the communicator's calls; the host must not read or write through it.
    template <class T = std::byte>
    std::span<T> span() const {
        return {reinterpret_cast<T*>(bytes_.data()), bytes_.size() / sizeof(T)};
    }
    /// These copy to and from the start of the memory, and return when the copy is complete.
    void upload(ConstBuffer from);
    void download(Buffer to) const;

private:
    std::span<std::byte> bytes_;
};

}  // namespace rankrun
