// A communicator's GPU: its context, and the pinned memory that device buffers are staged through.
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

    /// Makes the rank's device current: `wanted`, else RANKRUN_DEVICE, else the one that is current already,
    /// else the only one. Null if the process sees no device, unless one is wanted.
    /// It is shared because a request that stages may outlive its communicator.
    static std::shared_ptr<Gpu> select(std::optional<int> wanted);
    explicit Gpu(cuda::ContextHandle context);

    /// Empty if there were several devices and nothing chose among them.
    const std::optional<Device>& device() const { return device_; }
    bool ucx_moves_memory() const { return ucx_moves_memory_; }
    void set_ucx_moves_memory(bool moves) { ucx_moves_memory_ = moves; }

    /// Gives the calling thread the rank's context if it has none.
    void enter() const;
    Pinned borrow(std::size_t bytes);
    void give_back(Pinned block) noexcept;

private:
    cuda::ContextHandle context_;
    std::optional<Device> device_;
    bool ucx_moves_memory_ = false;
    std::vector<Pinned> idle_;  // pinning memory takes far longer than a copy through it
};

/// Like memmove, for any kinds of memory. `gpu` may be null.
void copy_bytes(const Gpu* gpu, std::byte* to, const std::byte* from, std::size_t bytes);

/// What an operation works on in place of the program's buffer: the buffer itself, or a pinned twin.
class Staged {
public:
    enum class When {
        ucx_needs_it,  ///< only UCX touches the memory
        on_device,     ///< the host does too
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
    /// Fills the twin from the buffer.
    std::span<const std::byte> load() const {
        if (gpu_ != nullptr) cuda::copy(bytes_.data(), original_, bytes_.size());
        return bytes_;
    }
    /// Copies the start of the twin to the buffer.
    void store(std::size_t count) const {
        if (gpu_ != nullptr) copy_bytes(gpu_, original_, bytes_.data(), count);
    }
    void store() const { store(bytes_.size()); }

private:
    void stage(Gpu& gpu, When when);

    Gpu* gpu_ = nullptr;  // set if there is a twin
    std::byte* original_;
    std::span<std::byte> bytes_;
    Gpu::Pinned twin_;
};

}  // namespace rankrun::comm
