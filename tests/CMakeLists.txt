# Unit tests use Catch2. End-to-end tests use pytest, and run real processes; each file is one CTest test.

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/lib")
set(CMAKE_CXX_STANDARD 20)

# Tests check the product's optimised code; optimising the tests themselves only costs build time.
add_compile_options(-O0)

function(has_pytest verdict python)
  execute_process(COMMAND ${python} -c "import pytest" RESULT_VARIABLE status OUTPUT_QUIET ERROR_QUIET)
  if(NOT status EQUAL 0)
    set(${verdict} FALSE PARENT_SCOPE)
  endif()
endfunction()

find_package(Catch2 QUIET)
find_program(RANKRUN_PYTHON python3 VALIDATOR has_pytest)
if(NOT Catch2_FOUND OR NOT RANKRUN_PYTHON)
  message(FATAL_ERROR "The tests need Catch2 and pytest (catch2, python3-pytest). "
                      "Install them, or configure with -DBUILD_TESTING=OFF")
endif()

set(test_environment "RANKRUN_TEST_BUILD=${PROJECT_BINARY_DIR}")
if(RANKRUN_SANITIZE)
  # These spend their time in Python, or repeat what other tests run.
  set(chosen "not (torch and not test_torchrun) and not srun_torchrun and not gpu_check and not each_request_with_gpus and not outage and not mpis_launcher")
  string(APPEND chosen " and not slurm_programs and not originals and not ctest_in and not supervision_scenarios")
  string(APPEND chosen " and not test_across_nodes and not slow_sender and not profiler and not hangs_is_a_result")
  string(APPEND chosen " and not every_attempt_fails")
  string(APPEND chosen " and not 16_bits and not large_job and not one_client_each and not (one_launcher_of_two and not direct)")
  if(RANKRUN_SANITIZE STREQUAL "thread")
    string(APPEND chosen " and not they_meet and not never_connects and not test_mpi and not nested")
  endif()
  list(APPEND test_environment "UBSAN_OPTIONS=print_stacktrace=1" "PYTEST_ADDOPTS=-k '${chosen}'"
       "LSAN_OPTIONS=suppressions='${CMAKE_CURRENT_SOURCE_DIR}/leaks.supp':print_suppressions=0"
       # The agent leaves without joining its writers, which may be stalled. PMIx's shared store holds a lock
       # for each rank at once, and the deadlock detector can follow only 64.
       "TSAN_OPTIONS=halt_on_error=1:report_thread_leaks=0:atexit_sleep_ms=0:detect_deadlocks=0")
endif()

# `scripts/test --quick` runs the unit tests, and the tests in these files that need no cluster.
set(quick_tests "^(placement|python)\\.|^bootstrap\\.(env|file|pmix)$|^comm\\.(bench|efa|examples|messages|recovery)$|^compatibility")
string(APPEND quick_tests "|^launcher\\.(apps|blame|broadcasts|joining|launch|launchers|layers|other_users|output|preemption)$")
string(APPEND quick_tests "|^launcher\\.(processes|queries|records|stacks|wrappers)$")

# rankrun_unit_test(NAME SOURCES ... LIBRARIES ...)
function(rankrun_unit_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name} PRIVATE Catch2::Catch2WithMain ${arg_LIBRARIES})
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 300 LABELS "unit;quick" ENVIRONMENT "${test_environment}")
endfunction()

# rankrun_end_to_end_tests(LABEL [FOLDER...]) adds the test_*.py files of those folders, or of the current one.
function(rankrun_end_to_end_tests label)
  list(TRANSFORM ARGN APPEND /test_*.py OUTPUT_VARIABLE patterns)
  file(GLOB files CONFIGURE_DEPENDS test_*.py ${patterns})
  foreach(file IN LISTS files)
    get_filename_component(name ${file} NAME_WE)
    string(REGEX REPLACE "^test_" "${label}." name ${name})
    add_test(NAME ${name} COMMAND ${RANKRUN_PYTHON} -B -m pytest -q -rs --tb=short -p no:cacheprovider ${file})
    set_tests_properties(${name} PROPERTIES TIMEOUT 600 LABELS ${label} ENVIRONMENT "${test_environment}")
    if(name MATCHES "${quick_tests}")
      set_property(TEST ${name} APPEND PROPERTY LABELS quick)
    endif()
    # Without root it cannot get shared memory of its own, and would take other tests' segments for leftovers.
    if(name STREQUAL "launcher.chaos")
      set_tests_properties(${name} PROPERTIES RUN_SERIAL ON)
    endif()
  endforeach()
endfunction()

add_subdirectory(bootstrap)
add_subdirectory(placement)
add_subdirectory(launcher)
if(RANKRUN_WITH_UCX)
  add_subdirectory(comm)
endif()
if(RANKRUN_WITH_UCX AND NOT RANKRUN_SANITIZE)
  add_subdirectory(compatibility)
endif()
if(TARGET _comm AND NOT RANKRUN_SANITIZE)
  add_subdirectory(python)
endif()
if(TARGET rankrun AND TARGET rankrun-bench AND RANKRUN_INSTALL AND NOT RANKRUN_SANITIZE)
  add_subdirectory(install)
endif()
if(RANKRUN_FUZZ)
  add_subdirectory(fuzz)
endif()
