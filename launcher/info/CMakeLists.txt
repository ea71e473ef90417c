# rankrun links the views for --dry-run; rankrun-info shows the machine itself.

add_library(rankrun_plan_view STATIC plan_view.cpp table.cpp)
target_include_directories(rankrun_plan_view PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(rankrun_plan_view PUBLIC rankrun::placement PRIVATE nlohmann_json::nlohmann_json)
rankrun_source_target(rankrun_plan_view)

add_executable(rankrun-info doctor.cpp main.cpp machine_json.cpp machine_text.cpp reports.cpp)
target_link_libraries(rankrun-info PRIVATE rankrun_launcher rankrun_lazy_pmix rankrun_plan_view
                                           CLI11::CLI11 nlohmann_json::nlohmann_json)
rankrun_source_target(rankrun-info)
