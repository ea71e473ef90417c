# These run on the cluster in namespaces, and also on the emulated site, with those in ../site, through scripts/test-site.

add_library(old_pmix SHARED old_pmix.c)
set_target_properties(old_pmix PROPERTIES
  OUTPUT_NAME pmix SOVERSION 2 LIBRARY_OUTPUT_DIRECTORY "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/old-pmix")
target_compile_options(old_pmix PRIVATE -fno-sanitize=all) # srun loads it too
target_link_options(old_pmix PRIVATE -fno-sanitize=all)

rankrun_end_to_end_tests(slurm)
