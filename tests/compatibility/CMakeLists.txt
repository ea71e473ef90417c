add_executable(released-rank released_rank.cpp)
target_link_libraries(released-rank PRIVATE rankrun::comm rankrun::placement)

rankrun_end_to_end_tests(compatibility)
