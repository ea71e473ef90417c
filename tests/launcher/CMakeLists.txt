rankrun_unit_test(launcher-unit
  SOURCES cgroup_test.cpp context_test.cpp layout_test.cpp line_merger_test.cpp networks_test.cpp options_test.cpp
          policy_test.cpp protocols_test.cpp slurm_job_test.cpp
  LIBRARIES rankrun_launcher)

add_executable(pmix-client programs/pmix_client.c)
target_link_libraries(pmix-client PRIVATE PMIx::PMIx)
# It stands for someone else's program, whose leaks are its own.
target_compile_options(pmix-client PRIVATE -fno-sanitize=all)
target_link_options(pmix-client PRIVATE -fno-sanitize=all)

rankrun_end_to_end_tests(launcher)
