add_executable(rankrun-bench arguments.cpp main.cpp matrix.cpp matrix_report.cpp payload.cpp recovery_test.cpp report.cpp timed_tests.cpp)
target_link_libraries(rankrun-bench PRIVATE rankrun::comm CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
rankrun_source_target(rankrun-bench)

# These files take most of the build time and are not performance-critical, so optimize them less.
set_source_files_properties(arguments.cpp matrix_report.cpp report.cpp PROPERTIES COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O1>)
