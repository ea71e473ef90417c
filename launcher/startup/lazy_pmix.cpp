// Loads the PMIx library at its first call instead of before main(), since most programs never use it. The
// linker's --wrap sends each call here. A function that is missing from this list still works: it only brings
// the library back to start-up.
#include <dlfcn.h>
#include <pmix.h>
#include <pmix_server.h>

#include <string>

#include "rankrun/error.hpp"

namespace {

template <class Function>
Function* pmix_function(const char* name) {
    static void* const library =
        ::dlopen("libpmix.so.2", RTLD_LAZY | RTLD_GLOBAL);  // its plugins need its symbols
    void* const address = library != nullptr ? ::dlsym(library, name) : nullptr;
    if (address == nullptr) {
        const char* const why = ::dlerror();
        throw rankrun::Error(std::string("cannot load the PMIx library: ") + (why != nullptr ? why : name));
    }
    return reinterpret_cast<Function*>(address);
}

}  // namespace

// NOLINTBEGIN(*-reserved-identifier,*-macro-parentheses,cert-dcl*)
#define LAZY(name, parameters, arguments)                                   \
    extern "C" auto __wrap_##name parameters->decltype(name arguments) {    \
        static auto* const function = pmix_function<decltype(name)>(#name); \
        return function arguments;                                          \
    }

// clang-format off
LAZY(PMIx_Commit, (), ())
LAZY(PMIx_Error_string, (pmix_status_t a), (a))
LAZY(PMIx_Fence, (const pmix_proc_t* a, size_t b, const pmix_info_t* c, size_t d), (a, b, c, d))
LAZY(PMIx_Finalize, (const pmix_info_t* a, size_t b), (a, b))
LAZY(PMIx_Get, (const pmix_proc_t* a, const char* b, const pmix_info_t* c, size_t d, pmix_value_t** e), (a, b, c, d, e))
LAZY(PMIx_Get_nb, (const pmix_proc_t* a, const char* b, const pmix_info_t* c, size_t d, pmix_value_cbfunc_t e, void* f),
     (a, b, c, d, e, f))
LAZY(PMIx_Get_version, (), ())
LAZY(PMIx_Init, (pmix_proc_t* a, pmix_info_t* b, size_t c), (a, b, c))
LAZY(PMIx_Put, (pmix_scope_t a, const char* b, pmix_value_t* c), (a, b, c))
LAZY(PMIx_Value_destruct, (pmix_value_t* a), (a))
LAZY(PMIx_server_dmodex_request, (const pmix_proc_t* a, pmix_dmodex_response_fn_t b, void* c), (a, b, c))
LAZY(PMIx_server_init, (pmix_server_module_t* a, pmix_info_t* b, size_t c), (a, b, c))
LAZY(PMIx_server_register_client, (const pmix_proc_t* a, uid_t b, gid_t c, void* d, pmix_op_cbfunc_t e, void* f),
     (a, b, c, d, e, f))
LAZY(PMIx_server_register_nspace, (const char* a, int b, pmix_info_t* c, size_t d, pmix_op_cbfunc_t e, void* f),
     (a, b, c, d, e, f))
LAZY(PMIx_server_setup_fork, (const pmix_proc_t* a, char*** b), (a, b))
// clang-format on
// NOLINTEND(*-reserved-identifier,*-macro-parentheses,cert-dcl*)
