// A libcuda.so.1 for machines without a GPU. Its device memory faults when the host touches it, as the real
// thing does, and it insists on a current context where the driver does. STAND_IN_DEVICES counts its devices.
// A device has work running for as long as a file such as busy-0 exists.
// At exit it complains on stderr of memory that was never freed.

#include <cuda.h>
#include <sys/mman.h>

#include <unistd.h>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <numeric>
#include <sstream>
#include <string>
#include <vector>

struct CUctx_st {
    int device;
};

namespace {

struct Allocation {
    std::size_t size;
    char* contents;
    CUcontext context;
};

struct Memory {
    std::map<CUdeviceptr, Allocation> device;
    int pinned = 0;
    ~Memory() {
        if (!device.empty() || pinned != 0) std::fprintf(stderr, "stand-in: CUDA memory was leaked\n");
    }
} memory;

std::array<CUctx_st, 8> contexts;
thread_local CUcontext current = nullptr;

// The machine's number for each device that CUDA_VISIBLE_DEVICES lets through. A UUID starts GPU-aN.
std::vector<int> visible_devices() {
    const char* const count = std::getenv("STAND_IN_DEVICES");
    std::vector<int> devices(count != nullptr ? std::atoi(count) : 1);
    std::iota(devices.begin(), devices.end(), 0);
    if (const char* const list = std::getenv("CUDA_VISIBLE_DEVICES")) {
        devices.clear();
        std::istringstream entries(list);
        for (std::string entry; std::getline(entries, entry, ',');) {
            devices.push_back(entry.at(entry.starts_with("GPU-") ? 5 : 0) - '0');
        }
    }
    return devices;
}

int device_count() {
    return static_cast<int>(visible_devices().size());
}

const std::pair<const CUdeviceptr, Allocation>* allocation_at(CUdeviceptr address) {
    auto found = memory.device.upper_bound(address);
    if (found == memory.device.begin()) return nullptr;
    --found;
    return address < found->first + found->second.size ? &*found : nullptr;
}

// Null if the range runs off the end of a device allocation.
char* contents_at(CUdeviceptr address, std::size_t bytes) {
    const auto* const found = allocation_at(address);
    if (found == nullptr) return reinterpret_cast<char*>(address);
    const std::size_t offset = address - found->first;
    return offset + bytes <= found->second.size ? found->second.contents + offset : nullptr;
}

template <class T, class Value>
CUresult give(T* to, Value value) {
    *to = value;
    return CUDA_SUCCESS;
}

}  // namespace

CUresult cuInit(unsigned) {
    return device_count() > 0 ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuGetErrorString(CUresult result, const char** text) {
    return give(text,
                result == CUDA_ERROR_NO_DEVICE ? "no CUDA-capable device is detected" : "stand-in error");
}

CUresult cuDeviceGetCount(int* count) {
    return give(count, device_count());
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
    return ordinal < device_count() ? give(device, visible_devices()[ordinal]) : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
    std::memset(uuid->bytes, 0xa0 + device, sizeof uuid->bytes);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char* text, int size, CUdevice device) {
    std::snprintf(text, size, "0000:%02X:00.0", 0x1a + device);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
    contexts.at(device).device = device;
    return give(context, &contexts[device]);
}

CUresult cuCtxGetCurrent(CUcontext* context) {
    return give(context, current);
}

CUresult cuCtxSetCurrent(CUcontext context) {
    return give(&current, context);
}

CUresult cuCtxGetDevice(CUdevice* device) {
    return current != nullptr ? give(device, current->device) : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** values,
                                CUdeviceptr address) {
    for (unsigned i = 0; i < count; ++i) {
        const auto* const found = allocation_at(address);
        if (attributes[i] == CU_POINTER_ATTRIBUTE_CONTEXT) {
            *static_cast<CUcontext*>(values[i]) = found != nullptr ? found->second.context : nullptr;
            continue;
        }
        const bool device = attributes[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE && found != nullptr;
        *static_cast<unsigned*>(values[i]) = device ? CU_MEMORYTYPE_DEVICE : 0;
    }
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr* address, std::size_t bytes) {
    if (current == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
    if (bytes == 0) return CUDA_ERROR_INVALID_VALUE;
    *address =
        reinterpret_cast<CUdeviceptr>(mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    memory.device[*address] = {bytes, new char[bytes](), current};
    return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
    const Allocation allocation = memory.device.at(address);
    munmap(reinterpret_cast<void*>(address), allocation.size);
    delete[] allocation.contents;
    memory.device.erase(address);
    return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void** address, std::size_t bytes, unsigned) {
    if (current == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
    ++memory.pinned;
    return give(address, std::malloc(bytes));
}

CUresult cuMemFreeHost(void* address) {
    --memory.pinned;
    std::free(address);
    return CUDA_SUCCESS;
}

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, std::size_t bytes) {
    if (current == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
    if (!contents_at(to, bytes) || !contents_at(from, bytes)) return CUDA_ERROR_INVALID_VALUE;
    std::memcpy(contents_at(to, bytes), contents_at(from, bytes), bytes);
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize() {
    while (current != nullptr && access(("busy-" + std::to_string(current->device)).c_str(), F_OK) == 0)
        usleep(1000);
    return cuStreamSynchronize(nullptr);
}

CUresult cuStreamSynchronize(CUstream) {
    return current != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}
