// Loads the PMIx library at the first PMIx call instead of before main(), since most programs never use it.
// The linker's --wrap option redirects each function in the LAZY list below to this file. A function that is
// missing from the list still works, but makes the library load at start-up.
#include "serve/pmix/lazy_library.hpp"

#include <dlfcn.h>
#include <pmix.h>
#include <pmix_server.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <vector>

#include "rankrun/error.hpp"

namespace {

constexpr const char* kSoname = "libpmix.so.2";

// Returns the paths to try, in the dynamic loader's search order, followed by the library that rankrun was
// built with.
std::vector<std::string> other_libraries() {
    std::vector<std::string> files;
    void* const self = ::dlopen(nullptr, RTLD_LAZY);
    if (Dl_serinfo size{}; ::dlinfo(self, RTLD_DI_SERINFOSIZE, &size) == 0) {
        std::vector<Dl_serinfo> room(size.dls_size / sizeof size + 1, size);
        ::dlinfo(self, RTLD_DI_SERINFO, room.data());
        const Dl_serpath* const folders = room.front().dls_serpath;
        for (unsigned i = 0; i < size.dls_cnt; ++i)
            files.push_back(std::string(folders[i].dls_name) + '/' + kSoname);
    }
    files.push_back(std::string(RANKRUN_PMIX_FOLDER "/") + kSoname);
    return files;
}

struct Candidate {
    std::string file;
    std::pair<int, int> version;
};

Candidate& preferred() {
    static Candidate candidate;
    return candidate;
}

// Loads `file`, leaves it loaded, and returns its version, or 0.0 if it cannot be loaded. `said` receives the
// library's version string, or the reason for the failure.
std::pair<int, int> load(const std::string& file, int mode, void*& library, std::string& said) {
    library = ::dlopen(file.c_str(), mode | RTLD_LOCAL);
    void* const ask = library != nullptr ? ::dlsym(library, "PMIx_Get_version") : nullptr;
    said = ask != nullptr ? reinterpret_cast<const char* (*)()>(ask)() : ::dlerror();
    std::pair<int, int> number;
    if (ask != nullptr) std::sscanf(said.c_str(), "%*[^0-9]%d.%d", &number.first, &number.second);
    return number;
}

// These variables would point to another library's plugins. The ranks still get them, because the ranks'
// environment was copied earlier.
void forget_plugin_paths() {
    for (const char* const name : {"PMIX_INSTALL_PREFIX", "PMIX_PREFIX", "PMIX_MCA_mca_base_component_path"})
        ::unsetenv(name);
}

// Loads `file` if its version is at least `least`. Otherwise returns null, and stores the reason in
// `refusals` unless that already holds one.
void* load_if(const std::string& file, std::pair<int, int> least, int mode, std::string& refusals) {
    void* library = nullptr;
    std::string said;
    if (load(file, mode, library, said) >= least)
        return ::dlopen(file.c_str(), mode | RTLD_GLOBAL);  // its plugins need its symbols
    if (refusals.empty()) refusals = library != nullptr ? "the first on the library path is " + said : said;
    if (library != nullptr) ::dlclose(library);
    return nullptr;
}

// PMIx 3.2 to 6 share one soname, and an MPI's environment module may put an old version first on
// LD_LIBRARY_PATH. So the version of each candidate is checked.
void* load_pmix() {
    constexpr std::pair kOldest(4, 2);
    std::string refusals;
    if (const auto& [file, version] = preferred(); !file.empty()) {
        if (void* const library = load_if(kSoname, version, RTLD_LAZY, refusals)) return library;
        // This library will use the hwloc and libevent that this process has already loaded. RTLD_NOW checks
        // at once that they provide every symbol that it needs.
        if (void* const library = load_if(file, version, RTLD_NOW, refusals)) return library;
        refusals.clear();
    }
    if (void* const library = load_if(kSoname, kOldest, RTLD_LAZY, refusals)) return library;
    forget_plugin_paths();
    for (const std::string& file : other_libraries()) {
        if (void* const library = load_if(file, kOldest, RTLD_LAZY, refusals)) return library;
    }
    throw rankrun::Error("cannot load a PMIx library of version 4.2 or later: " + refusals);
}

void* pmix_library() {
    static void* const library = load_pmix();
    return library;
}

template <class Function>
Function* pmix_function(const char* name) {
    void* const address = ::dlsym(pmix_library(), name);
    if (address == nullptr) throw rankrun::Error(std::string("the PMIx library has no ") + name);
    return reinterpret_cast<Function*>(address);
}

}  // namespace

void rankrun::launcher::prefer_pmix_library(std::string file, int version) {
    preferred() = {std::move(file), {version, 0}};
}

bool rankrun::launcher::is_own_pmix_library(const std::string& file) {
    std::error_code ignored;
    return std::filesystem::equivalent(file, std::string(RANKRUN_PMIX_FOLDER "/") + kSoname, ignored);
}

// NOLINTBEGIN(*-reserved-identifier,*-macro-parentheses,cert-dcl*)
#define LAZY(name, parameters, arguments)                                   \
    extern "C" auto __wrap_##name parameters->decltype(name arguments) {    \
        static auto* const function = pmix_function<decltype(name)>(#name); \
        return function arguments;                                          \
    }

// clang-format off
LAZY(PMIx_Commit, (), ())
LAZY(PMIx_Data_pack, (const pmix_proc_t* a, pmix_data_buffer_t* b, void* c, int32_t d, pmix_data_type_t e), (a, b, c, d, e))
LAZY(PMIx_Data_unpack, (const pmix_proc_t* a, pmix_data_buffer_t* b, void* c, int32_t* d, pmix_data_type_t e),
     (a, b, c, d, e))
LAZY(PMIx_Error_string, (pmix_status_t a), (a))
LAZY(PMIx_Fence, (const pmix_proc_t* a, size_t b, const pmix_info_t* c, size_t d), (a, b, c, d))
LAZY(PMIx_Finalize, (const pmix_info_t* a, size_t b), (a, b))
LAZY(PMIx_Get, (const pmix_proc_t* a, const char* b, const pmix_info_t* c, size_t d, pmix_value_t** e), (a, b, c, d, e))
LAZY(PMIx_Get_nb, (const pmix_proc_t* a, const char* b, const pmix_info_t* c, size_t d, pmix_value_cbfunc_t e, void* f),
     (a, b, c, d, e, f))
LAZY(PMIx_Get_version, (), ())
LAZY(PMIx_Init, (pmix_proc_t* a, pmix_info_t* b, size_t c), (a, b, c))
LAZY(PMIx_Notify_event, (pmix_status_t a, const pmix_proc_t* b, pmix_data_range_t c, const pmix_info_t* d, size_t e,
                         pmix_op_cbfunc_t f, void* g), (a, b, c, d, e, f, g))
LAZY(PMIx_Put, (pmix_scope_t a, const char* b, pmix_value_t* c), (a, b, c))
LAZY(PMIx_Value_destruct, (pmix_value_t* a), (a))
LAZY(PMIx_server_deregister_nspace, (const char* a, pmix_op_cbfunc_t b, void* c), (a, b, c))
LAZY(PMIx_server_dmodex_request, (const pmix_proc_t* a, pmix_dmodex_response_fn_t b, void* c), (a, b, c))
LAZY(PMIx_server_generate_locality_string, (const pmix_cpuset_t* a, char** b), (a, b))
LAZY(PMIx_server_init, (pmix_server_module_t* a, pmix_info_t* b, size_t c), (a, b, c))
LAZY(PMIx_server_register_client, (const pmix_proc_t* a, uid_t b, gid_t c, void* d, pmix_op_cbfunc_t e, void* f),
     (a, b, c, d, e, f))
LAZY(PMIx_server_register_nspace, (const char* a, int b, pmix_info_t* c, size_t d, pmix_op_cbfunc_t e, void* f),
     (a, b, c, d, e, f))
LAZY(PMIx_server_setup_fork, (const pmix_proc_t* a, char*** b), (a, b))
// clang-format on
// NOLINTEND(*-reserved-identifier,*-macro-parentheses,cert-dcl*)
