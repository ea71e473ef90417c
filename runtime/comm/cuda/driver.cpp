#include "cuda/driver.hpp"

#include <cuda.h>
#include <dlfcn.h>

#include <fmt/core.h>
#include <algorithm>
#include <array>
#include <cctype>

#include "rankrun/comm/errors.hpp"

namespace rankrun::comm::cuda {
namespace {

// cuda.h renames functions with macros, such as cuMemAlloc to cuMemAlloc_v2. The second level of macro
// expands the name before it is quoted.
#define RANKRUN_CUDA_QUOTE(name) #name
#define RANKRUN_CUDA_FUNCTION(name) decltype(&::name) name = find<decltype(&::name)>(RANKRUN_CUDA_QUOTE(name))

// The driver library is never unloaded, because its threads run until the process ends.
struct Driver {
    Driver() {
        if (!problem.empty()) return;
        if (const CUresult result = cuInit(0); result != CUDA_SUCCESS) {
            problem = "the CUDA driver cannot start: " + explain(result);
        } else if (cuDeviceGetCount(&devices) != CUDA_SUCCESS || devices == 0) {
            problem = "the CUDA driver sees no device";
        }
    }

    void* open_library() {
        void* const opened = ::dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
        if (opened == nullptr) problem = fmt::format("there is no CUDA driver ({})", ::dlerror());
        return opened;
    }

    template <class Function>
    Function find(const char* name) {
        void* const found = library != nullptr ? ::dlsym(library, name) : nullptr;
        if (found == nullptr && problem.empty()) problem = fmt::format("the CUDA driver lacks {}", name);
        return reinterpret_cast<Function>(found);
    }

    std::string explain(CUresult result) const {
        const char* text = nullptr;
        cuGetErrorString(result, &text);
        return text != nullptr ? text : fmt::format("error {}", static_cast<int>(result));
    }

    std::string problem;
    int devices = 0;
    void* library = open_library();
    RANKRUN_CUDA_FUNCTION(cuInit);
    RANKRUN_CUDA_FUNCTION(cuGetErrorString);
    RANKRUN_CUDA_FUNCTION(cuDeviceGetCount);
    RANKRUN_CUDA_FUNCTION(cuDeviceGet);
    RANKRUN_CUDA_FUNCTION(cuDeviceGetUuid);
    RANKRUN_CUDA_FUNCTION(cuDeviceGetPCIBusId);
    RANKRUN_CUDA_FUNCTION(cuDevicePrimaryCtxRetain);
    RANKRUN_CUDA_FUNCTION(cuCtxGetCurrent);
    RANKRUN_CUDA_FUNCTION(cuCtxSetCurrent);
    RANKRUN_CUDA_FUNCTION(cuCtxGetDevice);
    RANKRUN_CUDA_FUNCTION(cuCtxSynchronize);
    RANKRUN_CUDA_FUNCTION(cuPointerGetAttributes);
    RANKRUN_CUDA_FUNCTION(cuMemAlloc);
    RANKRUN_CUDA_FUNCTION(cuMemFree);
    RANKRUN_CUDA_FUNCTION(cuMemHostAlloc);
    RANKRUN_CUDA_FUNCTION(cuMemFreeHost);
    RANKRUN_CUDA_FUNCTION(cuMemcpy);
    RANKRUN_CUDA_FUNCTION(cuStreamSynchronize);
};

const Driver& opened_driver() {
    // Never destroyed, because a static communicator may free its memory after this object's destructor would
    // have run.
    static const Driver* const driver = new Driver;
    return *driver;
}

const Driver& driver() {
    if (!problem().empty()) throw CudaError("cannot use CUDA memory: " + problem());
    return opened_driver();
}

void check_cuda(CUresult result, const char* doing) {
    if (result != CUDA_SUCCESS)
        throw CudaError(fmt::format("cannot {}: {}", doing, driver().explain(result)));
}

CUdevice device_at(int ordinal) {
    if (ordinal < 0 || ordinal >= device_count()) {
        throw CudaError(
            fmt::format("there is no CUDA device {}, since this process sees {}; check "
                        "RANKRUN_DEVICE and CUDA_VISIBLE_DEVICES",
                        ordinal, device_count()));
    }
    CUdevice device = 0;
    check_cuda(driver().cuDeviceGet(&device, ordinal), "open a CUDA device");
    return device;
}

CUdeviceptr as_device_address(const void* address) {
    return reinterpret_cast<CUdeviceptr>(address);
}

}  // namespace

bool is_built_in() {
    return true;
}

const std::string& problem() {
    return opened_driver().problem;
}

int device_count() {
    return opened_driver().devices;
}

Device describe(int ordinal) {
    const CUdevice device = device_at(ordinal);
    CUuuid uuid{};
    std::array<char, 32> pci{};
    check_cuda(driver().cuDeviceGetUuid(&uuid, device), "read a GPU's UUID");
    check_cuda(driver().cuDeviceGetPCIBusId(pci.data(), pci.size() - 1, device), "read a GPU's PCI address");
    std::transform(pci.begin(), pci.end(), pci.begin(), [](unsigned char c) { return std::tolower(c); });
    Device described{ordinal, "GPU", pci.data()};
    for (int i = 0; i < 16; ++i) {
        const bool starts_group = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
        described.uuid += fmt::format("{}{:02x}", starts_group ? "-" : "", uuid.bytes[i] & 0xff);
    }
    return described;
}

ContextHandle primary_context(int ordinal) {
    CUcontext context = nullptr;
    check_cuda(driver().cuDevicePrimaryCtxRetain(&context, device_at(ordinal)), "create a CUDA context");
    return context;
}

ContextHandle current_context() {
    CUcontext context = nullptr;
    check_cuda(driver().cuCtxGetCurrent(&context), "find the current CUDA context");
    return context;
}

void set_current_context(ContextHandle context) {
    check_cuda(driver().cuCtxSetCurrent(context), "select a CUDA context");
}

int current_device() {
    CUdevice device = 0;
    check_cuda(driver().cuCtxGetDevice(&device), "find the current CUDA device");
    int ordinal = 0;
    while (device_at(ordinal) != device) ++ordinal;
    return ordinal;
}

bool is_device_memory(const void* address) {
    std::array attributes = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED};
    unsigned type = 0;
    unsigned managed = 0;
    std::array<void*, 2> values = {&type, &managed};
    check_cuda(driver().cuPointerGetAttributes(attributes.size(), attributes.data(), values.data(),
                                               as_device_address(address)),
               "tell what kind of memory a buffer is");
    return type == CU_MEMORYTYPE_DEVICE && managed == 0;
}

ContextHandle context_of(const void* address) {
    std::array attributes = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_CONTEXT,
                             CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
    unsigned type = 0;
    CUcontext context = nullptr;
    int ordinal = 0;
    std::array<void*, 3> values = {&type, &context, &ordinal};
    check_cuda(driver().cuPointerGetAttributes(attributes.size(), attributes.data(), values.data(),
                                               as_device_address(address)),
               "tell which device a buffer is on");
    if (type != CU_MEMORYTYPE_DEVICE) return nullptr;
    // Memory from a pool, as PyTorch may use, belongs to a device but to no context.
    return context != nullptr ? context : primary_context(ordinal);
}

std::byte* allocate_device(std::size_t bytes) {
    CUdeviceptr memory = 0;
    check_cuda(driver().cuMemAlloc(&memory, bytes), "allocate device memory");
    return reinterpret_cast<std::byte*>(memory);  // NOLINT(performance-no-int-to-ptr)
}

void free_device(std::byte* memory) noexcept {
    opened_driver().cuMemFree(as_device_address(memory));
}

std::byte* allocate_pinned(std::size_t bytes) {
    void* memory = nullptr;
    check_cuda(driver().cuMemHostAlloc(&memory, bytes, CU_MEMHOSTALLOC_PORTABLE), "allocate pinned memory");
    return static_cast<std::byte*>(memory);
}

void free_pinned(std::byte* memory) noexcept {
    opened_driver().cuMemFreeHost(memory);
}

[[gnu::noinline]] void copy(void* to, const void* from, std::size_t bytes) {
    check_cuda(driver().cuMemcpy(as_device_address(to), as_device_address(from), bytes),
               "copy device memory");
    // cuMemcpy may return before a copy to the device is complete, unless the source is pinned memory.
    check_cuda(driver().cuStreamSynchronize(nullptr), "copy device memory");
}

void synchronize() {
    check_cuda(driver().cuCtxSynchronize(), "wait for the device");
}

}  // namespace rankrun::comm::cuda
