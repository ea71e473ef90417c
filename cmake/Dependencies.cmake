# Everything that the product is built on. Nothing is vendored or downloaded.

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(PMIx 4.2 REQUIRED)
find_package(fmt REQUIRED)
add_compile_definitions(FMT_DEPRECATED_HEAVY_CORE) # from fmt 12.2 on, <fmt/core.h> has no fmt::format without it
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc>=2.4)
pkg_check_modules(libevent REQUIRED IMPORTED_TARGET libevent_core)
pkg_check_modules(nettle REQUIRED IMPORTED_TARGET nettle)

# Only --metric needs RE2. It is linked in where its archives exist, so that no other job waits for it to load.
pkg_check_modules(re2 REQUIRED re2)
add_library(rankrun_re2 INTERFACE)
target_include_directories(rankrun_re2 SYSTEM INTERFACE ${re2_INCLUDE_DIRS})
foreach(library IN LISTS re2_STATIC_LIBRARIES)
  if(library MATCHES "^(re2|absl_)")
    find_library(re2_${library}_FILE NAMES lib${library}.a ${library} NAMES_PER_DIR HINTS ${re2_STATIC_LIBRARY_DIRS} REQUIRED)
    list(APPEND re2_files ${re2_${library}_FILE})
  else()
    list(APPEND re2_files ${library}) # such as libatomic, which only the compiler can find
  endif()
endforeach()
target_link_libraries(rankrun_re2 INTERFACE "$<LINK_GROUP:RESCAN,${re2_files}>")
if(RANKRUN_WITH_UNWINDER)
  pkg_check_modules(libdw QUIET libdw) # only its headers: it is loaded when stacks are wanted
  if(NOT libdw_FOUND)
    message(STATUS "elfutils (libdw-dev) was not found, so stacks will have no native frames")
  endif()
endif()

if(RANKRUN_WITH_UCX)
  pkg_check_modules(ucx IMPORTED_TARGET ucx>=1.13)
  if(NOT ucx_FOUND)
    message(FATAL_ERROR "UCX 1.13 or later was not found. Install it (libucx-dev), "
                        "or build the launcher alone with -DRANKRUN_WITH_UCX=OFF")
  endif()
  if(RANKRUN_WITH_CUDA)
    find_package(CUDAToolkit QUIET)
  endif()
endif()

if(RANKRUN_WITH_PYTHON)
  find_package(Python 3.9 REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(pybind11 2.10 CONFIG REQUIRED)
endif()
