set(placement_sources ${PROJECT_SOURCE_DIR}/runtime/placement)

add_library(nvml_stand_in SHARED nvml_stand_in.cpp)
target_include_directories(nvml_stand_in PRIVATE ${placement_sources})
target_link_libraries(nvml_stand_in PRIVATE Threads::Threads)
set_target_properties(nvml_stand_in PROPERTIES OUTPUT_NAME nvidia-ml SOVERSION 1)

add_executable(refuse-syscall refuse_syscall.cpp)

rankrun_unit_test(placement_tests
  SOURCES binding_test.cpp core_assignment_test.cpp discovery_test.cpp gpu_assignment_test.cpp gpu_lists_test.cpp
          health_test.cpp plan_properties_test.cpp steering_test.cpp
  LIBRARIES rankrun::placement PkgConfig::hwloc Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(placement_tests PROPERTIES UNITY_BUILD ON) # Catch2's headers are most of the work
target_compile_definitions(placement_tests PRIVATE NVML_STAND_IN="$<TARGET_SONAME_FILE:nvml_stand_in>"
                                                   RANKRUN_TOPOLOGIES="${PROJECT_SOURCE_DIR}/../shared/topologies")
add_dependencies(placement_tests nvml_stand_in)

find_package(CUDAToolkit QUIET)
find_path(RANKRUN_NVML_INCLUDE nvml.h HINTS ENV RANKRUN_NVML_INCLUDE ${CUDAToolkit_INCLUDE_DIRS}
          PATH_SUFFIXES include targets/x86_64-linux/include targets/sbsa-linux/include
          DOC "The folder of NVIDIA's nvml.h, against which the project's own declarations are checked")
if(RANKRUN_NVML_INCLUDE)
  add_executable(nvml-header-check nvml_header_check.cpp)
  target_include_directories(nvml-header-check SYSTEM PRIVATE ${RANKRUN_NVML_INCLUDE})
  target_include_directories(nvml-header-check PRIVATE ${placement_sources})
endif()

rankrun_end_to_end_tests(placement)
