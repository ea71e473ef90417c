rankrun_library(comm
  beacon.cpp
  capabilities.cpp
  peer_address.cpp
  collectives/allgather.cpp
  collectives/allreduce.cpp
  collectives/alltoall.cpp
  collectives/broadcast.cpp
  collectives/calls.cpp
  collectives/collective.cpp
  collectives/reduction.cpp
  communicator.cpp
  cuda/device_memory.cpp
  cuda/gpu.cpp
  direct_modex.cpp
  launcher_channel.cpp
  links.cpp
  membership.cpp
  messages.cpp
  recovery.cpp
  registered_memory.cpp
  roster.cpp
  session.cpp
  shutdown.cpp
  transfer.cpp
  ucx/context.cpp
  ucx/log.cpp
  ucx/worker.cpp
  waiter.cpp)
target_link_libraries(rankrun_comm
  PUBLIC rankrun::bootstrap PkgConfig::ucx
  PRIVATE $<BUILD_INTERFACE:rankrun_bootstrap_internal> fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})

# A unity build lets the compiler inline a message's path from the public call down to UCX, and builds faster.
if(NOT CMAKE_BUILD_TYPE STREQUAL "Debug" OR CMAKE_UNITY_BUILD)
  set_target_properties(rankrun_comm PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endif()
target_compile_options(rankrun_comm PRIVATE -fno-semantic-interposition -fno-plt)

# Only the CUDA Toolkit's header is needed, because the driver is loaded at run time.
if(CUDAToolkit_FOUND)
  target_sources(rankrun_comm PRIVATE cuda/driver.cpp)
  target_include_directories(rankrun_comm SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
else()
  target_sources(rankrun_comm PRIVATE cuda/no_driver.cpp)
endif()
