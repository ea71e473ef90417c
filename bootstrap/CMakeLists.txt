# All other parts depend on these two object libraries. They are installed as part of the bootstrap library,
# so that its users link only one file.
add_library(rankrun_os OBJECT
  os/enclosing_step.cpp os/environment.cpp os/files.cpp os/peer_user.cpp os/random.cpp os/sockets.cpp os/text.cpp)
add_library(rankrun_wire OBJECT wire/frames.cpp wire/handshake.cpp)
foreach(target rankrun_os rankrun_wire)
  rankrun_source_target(${target})
  rankrun_optimise_for_size(${target})
  target_include_directories(${target} PRIVATE . include)
  target_link_libraries(${target} PRIVATE fmt::fmt)
endforeach()
target_link_libraries(rankrun_wire PRIVATE PkgConfig::nettle)

rankrun_library(bootstrap
  backends/env.cpp
  backends/file.cpp
  backends/file_rendezvous.cpp
  backends/pmix.cpp
  backends/pmix_client.cpp
  backends/slurm.cpp
  backends/store.cpp
  backends/store_client.cpp
  backends/store_server.cpp
  choice.cpp
  identity.cpp
  job.cpp
  wait.cpp
  $<TARGET_OBJECTS:rankrun_os>
  $<TARGET_OBJECTS:rankrun_wire>)
target_link_libraries(rankrun_bootstrap PRIVATE PMIx::PMIx PkgConfig::nettle fmt::fmt Threads::Threads)
rankrun_optimise_for_size(rankrun_bootstrap)

# choice.hpp, os/ and wire/ are not installed, but the launcher and the communicator use them too.
add_library(rankrun_bootstrap_internal INTERFACE)
target_include_directories(rankrun_bootstrap_internal INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(rankrun_bootstrap_internal INTERFACE rankrun::bootstrap fmt::fmt)
