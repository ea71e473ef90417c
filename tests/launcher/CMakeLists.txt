# The folders mirror the launcher's. Those under start/site run only on the emulated site.
set(folders agent cli diagnosis hub info inspect io job link ranks serve start)

list(TRANSFORM folders APPEND /*_test.cpp OUTPUT_VARIABLE patterns)
file(GLOB unit_tests CONFIGURE_DEPENDS ${patterns})
rankrun_unit_test(launcher-unit SOURCES ${unit_tests} LIBRARIES rankrun_cli rankrun_lazy_pmix)

# It is optimised, since it runs many jobs.
add_library(simulator STATIC membership/simulator.cpp membership/simulated_agent.cpp membership/simulated_network.cpp)
target_link_libraries(simulator PUBLIC rankrun_membership)
if(NOT RANKRUN_SANITIZE)
  target_compile_options(simulator PRIVATE -O1)
endif()
rankrun_unit_test(membership-unit SOURCES membership/simulator_test.cpp membership/routes_test.cpp LIBRARIES simulator)
add_executable(link-losses membership/losses.cpp)
target_link_libraries(link-losses PRIVATE simulator)

add_executable(link-crowd link/crowd.cpp)
target_link_libraries(link-crowd PRIVATE rankrun_link)
if(NOT RANKRUN_SANITIZE)
  target_compile_options(link-crowd PRIVATE -O1) # it instantiates the templates that decode the hub's messages
endif()

add_executable(pmix-client programs/pmix_client.c)
target_link_libraries(pmix-client PRIVATE PMIx::PMIx)
# It stands for someone else's program, whose leaks are its own.
target_compile_options(pmix-client PRIVATE -fno-sanitize=all)
target_link_options(pmix-client PRIVATE -fno-sanitize=all)

rankrun_end_to_end_tests(launcher ${folders} membership)
add_subdirectory(start/slurm)
