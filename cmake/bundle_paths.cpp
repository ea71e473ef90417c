// Tells the bundle's PMIx and hwloc where their plugins are, wherever the bundle has been unpacked.
//
// They take that only from environment variables. Setting those would hand them down to the ranks, whose own
// MPI would then load the bundle's plugins. So scripts/bundle links the programs with this getenv() instead.

#include <dlfcn.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <string>
#include <string_view>

namespace {

struct Default {
    std::string_view name;
    std::string folder;
};

const std::array<Default, 3>& defaults() {
    static const auto* const table = [] {  // never destroyed: PMIx reads variables at exit too
        Dl_info self{};
        ::dladdr(reinterpret_cast<void*>(&defaults), &self);
        const auto lib = std::filesystem::path(self.dli_fname).parent_path();
        return new std::array<Default, 3>{{{"PMIX_PKGLIBDIR", lib / "pmix"},
                                           {"PMIX_PKGDATADIR", lib / "../share/pmix"},
                                           {"HWLOC_PLUGINS_PATH", lib / "hwloc"}}};
    }();
    return *table;
}

}  // namespace

extern "C" char* getenv(const char* name) noexcept {
    const std::string_view wanted(name);
    for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
        if (std::string_view(*entry).starts_with(wanted) && (*entry)[wanted.size()] == '=') {
            return *entry + wanted.size() + 1;
        }
    }
    if (!wanted.starts_with("PMIX_") && !wanted.starts_with("HWLOC_")) return nullptr;
    for (const Default& known : defaults()) {
        if (known.name == wanted) return const_cast<char*>(known.folder.c_str());
    }
    return nullptr;
}
