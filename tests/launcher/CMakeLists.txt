# The folders mirror the launcher's. Those under start/site run only on the emulated site.
set(folders agent cli hub info inspect io job link ranks serve start)

list(TRANSFORM folders APPEND /*_test.cpp OUTPUT_VARIABLE patterns)
file(GLOB unit_tests CONFIGURE_DEPENDS ${patterns})
rankrun_unit_test(launcher-unit SOURCES ${unit_tests} hub/simulator.cpp hub/simulated_agent.cpp hub/simulated_hub.cpp
                  LIBRARIES rankrun_cli rankrun_lazy_pmix)

add_executable(link-crowd link/crowd.cpp)
target_link_libraries(link-crowd PRIVATE rankrun_hub rankrun_link)

add_executable(pmix-client programs/pmix_client.c)
target_link_libraries(pmix-client PRIVATE PMIx::PMIx)
# It stands for someone else's program, whose leaks are its own.
target_compile_options(pmix-client PRIVATE -fno-sanitize=all)
target_link_options(pmix-client PRIVATE -fno-sanitize=all)

rankrun_end_to_end_tests(launcher ${folders})
add_subdirectory(start/slurm)
