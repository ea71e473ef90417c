// Tells the bundle's PMIx and hwloc where their plugins are, wherever the bundle has been unpacked.
//
// They take that only from environment variables. Setting those would hand them down to the ranks, whose own
// MPI would then load the bundle's plugins. So scripts/bundle links the programs with this getenv() instead.
// It needs no C++ runtime, whose loading would slow the launcher's start.

#include <dlfcn.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdio>
#include <cstring>

namespace {

struct Default {
    const char* name;
    const char* from_here;
    std::array<char, PATH_MAX> folder;
};

std::array<Default, 3> defaults{{{"PMIX_PKGLIBDIR", "pmix", {}},
                                 {"PMIX_PKGDATADIR", "../share/pmix", {}},
                                 {"HWLOC_PLUGINS_PATH", "hwloc", {}}}};

[[gnu::constructor]] void locate_bundle() {
    Dl_info self{};
    ::dladdr(&defaults, &self);
    const auto length = static_cast<int>(std::strrchr(self.dli_fname, '/') - self.dli_fname);
    for (Default& one : defaults) {
        std::snprintf(one.folder.data(), one.folder.size(), "%.*s/%s", length, self.dli_fname, one.from_here);
    }
}

}  // namespace

extern "C" char* getenv(const char* name) noexcept {
    const std::size_t length = std::strlen(name);
    for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
        if (std::strncmp(*entry, name, length) == 0 && (*entry)[length] == '=') return *entry + length + 1;
    }
    for (Default& one : defaults) {
        if (std::strcmp(one.name, name) == 0) return one.folder.data();
    }
    return nullptr;
}
