rankrun_unit_test(comm_unit SOURCES roster_test.cpp LIBRARIES rankrun::comm rankrun_bootstrap_internal)
target_include_directories(comm_unit PRIVATE ${PROJECT_SOURCE_DIR}/runtime/comm)

# What the end-to-end tests run as ranks.
add_executable(comm-case
  cases/collectives.cpp
  cases/device.cpp
  cases/lifetime.cpp
  cases/main.cpp
  cases/messages.cpp
  cases/recovery.cpp)
target_link_libraries(comm-case PRIVATE rankrun::comm)
set_target_properties(comm-case PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
# The serial reference goes through hundreds of megabytes.
target_compile_options(comm-case PRIVATE -O1)

add_library(efa_stand_in MODULE efa_stand_in.cpp)
target_link_libraries(efa_stand_in PRIVATE PkgConfig::ucx ${CMAKE_DL_LIBS})
# It is preloaded into the launcher and into shells too, and must not bring UCX or a sanitizer with it.
target_compile_options(efa_stand_in PRIVATE -fno-sanitize=all)
target_link_options(efa_stand_in PRIVATE -fno-sanitize=all LINKER:--as-needed)

if(CUDAToolkit_FOUND)
  add_library(cuda_stand_in SHARED cuda_stand_in.cpp)
  target_include_directories(cuda_stand_in SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  set_target_properties(cuda_stand_in PROPERTIES
    OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/cuda-stand-in")
endif()

rankrun_end_to_end_tests(comm)
