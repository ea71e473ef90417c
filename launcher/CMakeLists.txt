# Each folder is a library, which links the folders that it may include. scripts/check-includes reads these lines.

# launcher_folder(NAME [USES folders...] [LIBRARIES ...]) takes every source in the folder but those in `apart`.
set(apart "/(main|option_pages|lazy_library|crash_handler|getenv_watch)\\.cpp$")
function(launcher_folder name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES;LIBRARIES")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cpp)
  list(FILTER sources EXCLUDE REGEX ${apart})
  list(TRANSFORM arg_USES PREPEND rankrun_)
  add_library(rankrun_${name} STATIC ${sources})
  rankrun_source_target(rankrun_${name})
  rankrun_optimise_for_size(rankrun_${name})
  target_include_directories(rankrun_${name} PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(rankrun_${name} PUBLIC ${arg_USES} rankrun_bootstrap_internal PRIVATE ${arg_LIBRARIES})
endfunction()

launcher_folder(job)
launcher_folder(io USES job LIBRARIES PkgConfig::libevent Threads::Threads)
launcher_folder(diagnosis USES job)
launcher_folder(hub USES diagnosis)
launcher_folder(membership USES hub)
launcher_folder(link USES io membership LIBRARIES PkgConfig::nettle)
launcher_folder(ranks USES link LIBRARIES nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
launcher_folder(serve USES ranks LIBRARIES PMIx::PMIx PkgConfig::hwloc PkgConfig::nettle)
launcher_folder(inspect USES ranks LIBRARIES nlohmann_json::nlohmann_json PkgConfig::nettle ${CMAKE_DL_LIBS})
launcher_folder(agent USES serve inspect LIBRARIES nlohmann_json::nlohmann_json)
launcher_folder(start USES agent hub LIBRARIES rankrun_re2 nlohmann_json::nlohmann_json PkgConfig::nettle ${CMAKE_DL_LIBS})
launcher_folder(info USES start LIBRARIES nlohmann_json::nlohmann_json PMIx::PMIx PkgConfig::hwloc PkgConfig::libevent)
launcher_folder(cli USES info LIBRARIES CLI11::CLI11)

target_link_libraries(rankrun_ranks PUBLIC rankrun::placement)
if(RANKRUN_WITH_UNWINDER AND libdw_FOUND)
  target_compile_definitions(rankrun_inspect PRIVATE RANKRUN_HAS_LIBDW)
  target_include_directories(rankrun_inspect SYSTEM PRIVATE ${libdw_INCLUDE_DIRS})
endif()
target_compile_definitions(rankrun_link INTERFACE RANKRUN_VERSION="${PROJECT_VERSION}")
target_compile_definitions(rankrun_info
  PRIVATE RANKRUN_UCX_FEATURE="$<IF:$<BOOL:${RANKRUN_WITH_UCX}>,${ucx_VERSION},not built>"
          RANKRUN_CUDA_FEATURE="$<IF:$<BOOL:${CUDAToolkit_FOUND}>,CUDA ${CUDAToolkit_VERSION},not built>")

# Loading shared libraries is a third of a small job's cost. So PMIx is loaded on first use and, where the toolchain
# allows, the C++ runtime is linked in.
set(lazy_pmix serve/pmix/lazy_library.cpp)
add_library(rankrun_lazy_pmix OBJECT ${lazy_pmix})
rankrun_source_target(rankrun_lazy_pmix)
target_include_directories(rankrun_lazy_pmix PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
get_filename_component(pmix_folder "${PMIx_LIBRARY}" DIRECTORY)
target_compile_definitions(rankrun_lazy_pmix PRIVATE RANKRUN_PMIX_FOLDER="${pmix_folder}")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${lazy_pmix})
file(STRINGS ${lazy_pmix} wrapped REGEX "^LAZY")
list(TRANSFORM wrapped REPLACE "^LAZY.([A-Za-z_]+).*" "LINKER:--wrap=\\1")
target_link_options(rankrun_lazy_pmix INTERFACE LINKER:--as-needed ${wrapped})
target_link_libraries(rankrun_lazy_pmix PRIVATE rankrun::bootstrap PMIx::PMIx ${CMAKE_DL_LIBS})

add_executable(rankrun main.cpp)
rankrun_source_target(rankrun)
rankrun_optimise_for_size(rankrun)
target_link_libraries(rankrun PRIVATE rankrun_cli rankrun_lazy_pmix)

# Its other names are links, laid out as they are installed.
foreach(dialect mpirun torchrun)
  add_custom_command(TARGET rankrun POST_BUILD WORKING_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
                     COMMAND ${CMAKE_COMMAND} -E create_symlink rankrun rankrun-${dialect})
endforeach()
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/libexec/rankrun)
foreach(name mpirun mpiexec torchrun)
  string(REPLACE mpiexec mpirun dialect ${name})
  file(CREATE_LINK ../../bin/rankrun-${dialect} ${PROJECT_BINARY_DIR}/libexec/rankrun/${name} SYMBOLIC)
endforeach()

# These are loaded into other people's programs, and so get no sanitizer and no C++ runtime.
function(preloaded_library target source file)
  add_library(${target} MODULE ${source})
  rankrun_source_target(${target})
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/bootstrap)
  target_compile_options(${target} PRIVATE -fno-sanitize=all -fno-exceptions -fvisibility=hidden)
  target_link_options(${target} PRIVATE -fno-sanitize=all LINKER:--as-needed)
  cmake_path(GET file FILENAME name)
  cmake_path(GET file PARENT_PATH folder)
  set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME ${name}
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec/rankrun/${folder})
  add_dependencies(rankrun ${target})
endfunction()
preloaded_library(rankrun_crash_handler inspect/crash_handler.cpp crash-handler)
preloaded_library(rankrun_getenv_watch ranks/warm/getenv_watch.cpp warm/getenv-watch)
foreach(file sitecustomize.py rankrun_standby.py rankrun_reads.py)
  configure_file(ranks/warm/${file} ${PROJECT_BINARY_DIR}/libexec/rankrun/warm/${file} COPYONLY)
endforeach()

include(CheckLinkerFlag)
check_linker_flag(CXX "-static-libstdc++;-static-libgcc" RANKRUN_HAS_STATIC_RUNTIME)
if(RANKRUN_HAS_STATIC_RUNTIME AND NOT RANKRUN_SANITIZE)
  target_sources(rankrun PRIVATE inline_fmt.cpp)
  set_target_properties(rankrun PROPERTIES UNITY_BUILD OFF)
  target_link_options(rankrun PRIVATE -static-libstdc++ -static-libgcc LINKER:--gc-sections)
endif()

# Packed relocations save each launcher 150 KiB of memory. The loader reads them from glibc 2.36 on.
include(CheckCXXSourceCompiles)
check_linker_flag(CXX "LINKER:-z,pack-relative-relocs,--fatal-warnings" RANKRUN_LINKER_PACKS)
check_cxx_source_compiles("#include <features.h>\nstatic_assert(__GLIBC_PREREQ(2, 36));\nint main() {}" RANKRUN_LOADER_UNPACKS)
if(RANKRUN_LINKER_PACKS AND RANKRUN_LOADER_UNPACKS)
  target_link_options(rankrun PRIVATE LINKER:-z,pack-relative-relocs)
endif()

add_executable(rankrun-info info/main.cpp)
rankrun_source_target(rankrun-info)
target_link_libraries(rankrun-info PRIVATE rankrun_info rankrun_lazy_pmix CLI11::CLI11)

if(PROJECT_IS_TOP_LEVEL AND BUILD_TESTING)
  add_executable(write-option-pages cli/option_pages.cpp)
  rankrun_source_target(write-option-pages)
  target_compile_options(write-option-pages PRIVATE -O0)
  target_link_libraries(write-option-pages PRIVATE rankrun_cli rankrun_lazy_pmix)
  set_target_properties(write-option-pages PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/bin")
  add_custom_target(option-pages write-option-pages docs/options.md docs/migrating.md docs/man/rankrun.1
                    docs/man/rankrun-mpirun.1 docs/man/rankrun-torchrun.1
                    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endif()
