# The build's switches, and the compiler settings that every target of the project shares.

include(GNUInstallDirs)

if(PROJECT_IS_TOP_LEVEL)
  option(BUILD_TESTING "Build the tests and the examples" ON)
  option(CMAKE_UNITY_BUILD "Compile each target as one unit, in about a third of the time" ON)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
  endif()
endif()
option(RANKRUN_WITH_UCX "Build the communicator and rankrun-bench; OFF builds the launcher alone" ON)
option(RANKRUN_WITH_CUDA "Support CUDA memory if the CUDA Toolkit is found" ON)
option(RANKRUN_WITH_UNWINDER "Show native frames in stacks if elfutils is found" ON)
option(RANKRUN_WITH_PYTHON "Build the Python package, as pip does" OFF)
option(RANKRUN_INSTALL "Include rankrun in cmake --install" ${PROJECT_IS_TOP_LEVEL})
option(RANKRUN_WERROR "Treat compiler warnings in the source as errors" OFF)
option(RANKRUN_FUZZ "Build the libFuzzer targets (needs clang)" OFF)
set(RANKRUN_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF) # there are none, and scanning would turn unity builds off
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
if(NOT DEFINED CMAKE_INSTALL_RPATH_USE_LINK_PATH)
  set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON) # dependencies under a user's own prefix are found after installing too
endif()

set(CMAKE_BUILD_WITH_INSTALL_RPATH ON) # else the build's programs also look for libraries in the working folder

if(RANKRUN_SANITIZE)
  add_compile_options(-fsanitize=${RANKRUN_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  # The vptr check raises false alarms when descriptors run out, and a null pointer crashes without help.
  add_compile_options(-fno-sanitize=vptr,null)
  # These save a third of the time to compile.
  add_compile_options(-fno-sanitize=alignment,pointer-overflow
                      $<$<CXX_COMPILER_ID:GNU>:--param=asan-instrumentation-with-call-threshold=0>)
  add_link_options(-fsanitize=${RANKRUN_SANITIZE})
endif()

# For the product's own libraries and programs; tests are not held to these warnings.
function(rankrun_source_target target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wshadow -Wnon-virtual-dtor
                                           -Wno-missing-field-initializers $<$<BOOL:${RANKRUN_WERROR}>:-Werror>)
  # When it optimises, GCC takes the unused alternatives of a std::variant for uninitialised.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
  target_compile_definitions(${target} PRIVATE RANKRUN_VERSION="${PROJECT_VERSION}")
endfunction()

# A launcher's time goes to the kernel, and most of its memory is its own code. But for size, GCC would copy every
# string with `rep movsb`, which is slow for short ones.
include(CheckCXXCompilerFlag)
check_cxx_compiler_flag(-mstringop-strategy=libcall RANKRUN_HAS_STRING_CALLS)
function(rankrun_optimise_for_size target)
  set(small -Os -ffunction-sections -fdata-sections
            $<$<BOOL:${RANKRUN_HAS_STRING_CALLS}>:-mstringop-strategy=libcall>)
  target_compile_options(${target} PRIVATE "$<$<CONFIG:Release>:${small}>")
endfunction()

# rankrun_library(NAME SOURCES...) makes rankrun::NAME, whose public headers are under ./include.
function(rankrun_library name)
  add_library(rankrun_${name} STATIC ${ARGN})
  add_library(rankrun::${name} ALIAS rankrun_${name})
  set_target_properties(rankrun_${name} PROPERTIES EXPORT_NAME ${name})
  target_include_directories(rankrun_${name}
    PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
    PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  rankrun_source_target(rankrun_${name})
endfunction()
