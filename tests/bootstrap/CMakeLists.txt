rankrun_unit_test(bootstrap-tests
  SOURCES choice_test.cpp os_test.cpp wire_test.cpp
  LIBRARIES rankrun_bootstrap_internal)

add_executable(bootstrap-participant participant.cpp)
target_link_libraries(bootstrap-participant PRIVATE rankrun::bootstrap fmt::fmt)

pkg_check_modules(openmpi QUIET IMPORTED_TARGET ompi-c)
if(openmpi_FOUND)
  add_executable(bootstrap-beside-mpi beside_mpi.cpp)
  target_compile_definitions(bootstrap-beside-mpi PRIVATE OMPI_SKIP_MPICXX)
  target_link_libraries(bootstrap-beside-mpi PRIVATE rankrun::bootstrap PkgConfig::openmpi)
endif()

rankrun_end_to_end_tests(bootstrap)
