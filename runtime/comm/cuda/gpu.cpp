#include "cuda/gpu.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <limits>

#include "os/environment.hpp"
#include "rankrun/comm/errors.hpp"

namespace rankrun::comm {
namespace {

constexpr std::size_t kIdlePinnedBlocks = 64;
constexpr std::size_t kSmallestPinnedBlock = 4096;

std::optional<int> launchers_device() {
    const char* const text = std::getenv("RANKRUN_DEVICE");
    if (text == nullptr || *text == '\0') return std::nullopt;
    const auto number = os::parse_integer(text);
    if (!number || *number < 0 || *number > std::numeric_limits<int>::max()) {
        throw CudaError(fmt::format("RANKRUN_DEVICE={} is not the ordinal of a CUDA device", text));
    }
    return static_cast<int>(*number);
}

}  // namespace

std::shared_ptr<Gpu> Gpu::select(std::optional<int> wanted) {
    if (!cuda::problem().empty()) {
        if (wanted) throw CudaError(fmt::format("cannot use CUDA device {}: {}", *wanted, cuda::problem()));
        return nullptr;
    }
    if (!wanted) wanted = launchers_device();
    if (!wanted && cuda::current_context() == nullptr && cuda::device_count() == 1) wanted = 0;
    if (wanted) cuda::set_current_context(cuda::primary_context(*wanted));
    return std::make_shared<Gpu>(cuda::current_context());
}

Gpu::Gpu(cuda::ContextHandle context) : context_(context) {
    if (context != nullptr) device_ = cuda::describe(cuda::current_device());
    idle_.reserve(kIdlePinnedBlocks);
}

void Gpu::enter() const {
    if (context_ != nullptr && cuda::current_context() == nullptr) cuda::set_current_context(context_);
}

Gpu::Pinned Gpu::borrow(std::size_t bytes) {
    // Round the size up, so that a program with growing messages does not pin a new block for every size.
    const std::size_t step = std::max(std::bit_floor(bytes) / 4, kSmallestPinnedBlock);
    const std::size_t size = (bytes + step - 1) / step * step;
    const auto found = std::find_if(idle_.begin(), idle_.end(), [size](const Pinned& block) {
        return block.size >= size && block.size <= 2 * size;
    });
    if (found != idle_.end()) {
        Pinned block = std::move(*found);
        idle_.erase(found);
        return block;
    }
    return {std::unique_ptr<std::byte, Pinned::Free>(cuda::allocate_pinned(size)), size};
}

[[gnu::noinline]] void Gpu::give_back(Pinned block) noexcept {
    if (idle_.size() == kIdlePinnedBlocks) idle_.erase(idle_.begin());
    idle_.push_back(std::move(block));
}

[[gnu::noinline]] void copy_bytes(const Gpu* gpu, std::byte* to, const std::byte* from, std::size_t bytes) {
    if (bytes == 0 || to == from) return;
    if (gpu != nullptr && (cuda::is_device_memory(to) || cuda::is_device_memory(from))) {
        gpu->enter();
        cuda::copy(to, from, bytes);
    } else {
        std::memmove(to, from, bytes);
    }
}

[[gnu::noinline]] void Staged::stage(Gpu& gpu, When when) {
    if (bytes_.empty()) return;
    gpu.enter();
    if ((when == When::ucx_needs_it && gpu.ucx_moves_memory()) || !cuda::is_device_memory(original_)) return;
    twin_ = gpu.borrow(bytes_.size());
    bytes_ = {twin_.memory.get(), bytes_.size()};
    gpu_ = &gpu;
}

}  // namespace rankrun::comm
