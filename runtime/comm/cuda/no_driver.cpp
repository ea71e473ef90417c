// Implements driver.hpp for a build without the CUDA Toolkit, where there is never a device.

#include "cuda/driver.hpp"
#include "rankrun/comm/errors.hpp"

namespace rankrun::comm::cuda {
namespace {

[[noreturn]] void refuse() {
    throw CudaError("cannot use CUDA memory: " + problem());
}

}  // namespace

const std::string& problem() {
    static const std::string text = "rankrun was built without the CUDA Toolkit";
    return text;
}

// clang-format off
bool is_built_in() { return false; }
int device_count() { return 0; }
Device describe(int /*ordinal*/) { refuse(); }
ContextHandle primary_context(int /*ordinal*/) { refuse(); }
ContextHandle current_context() { refuse(); }
void set_current_context(ContextHandle /*context*/) { refuse(); }
int current_device() { refuse(); }
bool is_device_memory(const void* /*address*/) { return false; }
ContextHandle context_of(const void* /*address*/) { return nullptr; }
std::byte* allocate_device(std::size_t /*bytes*/) { refuse(); }
void free_device(std::byte* /*memory*/) noexcept {}
std::byte* allocate_pinned(std::size_t /*bytes*/) { refuse(); }
void free_pinned(std::byte* /*memory*/) noexcept {}
[[gnu::noinline]] void copy(void* /*to*/, const void* /*from*/, std::size_t /*bytes*/) { refuse(); }
void synchronize() { refuse(); }
// clang-format on

}  // namespace rankrun::comm::cuda
