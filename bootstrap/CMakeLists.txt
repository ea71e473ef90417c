rankrun_library(bootstrap
  backends/env.cpp
  backends/file.cpp
  backends/file_meeting.cpp
  backends/pmix.cpp
  backends/pmix_client.cpp
  backends/slurm.cpp
  backends/store.cpp
  backends/store_client.cpp
  backends/store_server.cpp
  choice.cpp
  identity.cpp
  job.cpp
  os/enclosing_step.cpp
  os/environment.cpp
  os/files.cpp
  os/random.cpp
  os/sockets.cpp
  os/text.cpp
  wait.cpp
  wire/frames.cpp
  wire/handshake.cpp)
target_link_libraries(rankrun_bootstrap PRIVATE PMIx::PMIx PkgConfig::nettle fmt::fmt Threads::Threads)

# choice.hpp, os/ and wire/ are not installed, but the launcher and the communicator build on them too.
add_library(rankrun_bootstrap_internal INTERFACE)
target_include_directories(rankrun_bootstrap_internal INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(rankrun_bootstrap_internal INTERFACE rankrun::bootstrap fmt::fmt)
