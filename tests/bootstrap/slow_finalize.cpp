// Preloaded into the tasks of a Slurm step, it makes task 1 late in leaving the PMIx server.

#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <string_view>

extern "C" int PMIx_Finalize(const void* info, std::size_t count) {
    const char* const task = std::getenv("SLURM_PROCID");
    if (task != nullptr && std::string_view(task) == "1") ::usleep(300000);
    return reinterpret_cast<decltype(&PMIx_Finalize)>(::dlsym(RTLD_NEXT, "PMIx_Finalize"))(info, count);
}
