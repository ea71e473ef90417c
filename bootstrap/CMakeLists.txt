rankrun_library(bootstrap
  os/environment.cpp
  os/random.cpp
  os/sockets.cpp
  wire/frames.cpp
  wire/handshake.cpp)
target_link_libraries(rankrun_bootstrap PRIVATE PMIx::PMIx PkgConfig::nettle fmt::fmt Threads::Threads)

# os/ and wire/ are not installed, but the launcher and the communicator build on them too.
add_library(rankrun_bootstrap_internal INTERFACE)
target_include_directories(rankrun_bootstrap_internal INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(rankrun_bootstrap_internal INTERFACE rankrun::bootstrap fmt::fmt)
