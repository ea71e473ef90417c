// A communicator's GPU: its CUDA context, and the pinned host memory through which device buffers are staged.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "cuda/driver.hpp"

namespace rankrun::comm {

class Gpu {
public:
    struct Pinned {
        struct Free {
            void operator()(std::byte* bytes) const { cuda::free_pinned(bytes); }
        };
        std::unique_ptr<std::byte, Free> memory;
        std::size_t size = 0;
    };

    /// Selects the rank's device and makes it current. The device is the first of: `wanted`, RANKRUN_DEVICE,
    /// the device that is already current, and the only visible device. If the process sees no device,
    /// returns null, or throws CudaError if `wanted` is set.
    /// The Gpu is shared because a request with a staged buffer may outlive its communicator.
    static std::shared_ptr<Gpu> select(std::optional<int> wanted);
    explicit Gpu(cuda::ContextHandle context);

    /// Returns nothing if several devices are visible and none was selected.
    const std::optional<Device>& device() const { return device_; }
    bool ucx_moves_memory() const { return ucx_moves_memory_; }
    void set_ucx_moves_memory(bool moves) { ucx_moves_memory_ = moves; }

    /// Makes the rank's context current in the calling thread, if that thread has no context.
    void enter() const;
    Pinned borrow(std::size_t bytes);
    void give_back(Pinned block) noexcept;

private:
    cuda::ContextHandle context_;
    std::optional<Device> device_;
    bool ucx_moves_memory_ = false;
    /// Blocks kept for reuse, because pinning memory takes far longer than copying through it.
    std::vector<Pinned> idle_;
};

/// Like memmove, but for host or device memory. `gpu` may be null.
void copy_bytes(const Gpu* gpu, std::byte* to, const std::byte* from, std::size_t bytes);

/// The memory that an operation uses for one of the program's buffers. That is the buffer itself or, if it
/// needs staging, a copy in pinned host memory (the "twin").
class Staged {
public:
    enum class When {
        ucx_needs_it,  ///< stage device memory only if UCX cannot transfer it
        on_device,     ///< always stage device memory, because host code accesses it too
    };

    Staged(Gpu* gpu, std::span<const std::byte> buffer, When when)
        : original_(const_cast<std::byte*>(buffer.data())), bytes_(original_, buffer.size()) {
        if (gpu != nullptr) stage(*gpu, when);
    }
    Staged(const Staged&) = delete;
    Staged& operator=(const Staged&) = delete;
    ~Staged() {
        if (gpu_ != nullptr) gpu_->give_back(std::move(twin_));
    }

    std::span<std::byte> bytes() const { return bytes_; }
    /// Copies the program's buffer to the twin, if there is one, and returns bytes().
    std::span<const std::byte> load() const {
        if (gpu_ != nullptr) cuda::copy(bytes_.data(), original_, bytes_.size());
        return bytes_;
    }
    /// Copies the first `count` bytes of the twin, if there is one, back to the program's buffer.
    void store(std::size_t count) const {
        if (gpu_ != nullptr) copy_bytes(gpu_, original_, bytes_.data(), count);
    }
    void store() const { store(bytes_.size()); }

private:
    void stage(Gpu& gpu, When when);

    Gpu* gpu_ = nullptr;  // set only if there is a twin
    std::byte* original_;
    std::span<std::byte> bytes_;
    Gpu::Pinned twin_;
};

}  // namespace rankrun::comm
