# libFuzzer targets. Each compiles only the sources that it needs, so the rest of the build can stay unbuilt.

if(NOT CMAKE_CXX_COMPILER_ID MATCHES "Clang")
  message(FATAL_ERROR "RANKRUN_FUZZ needs clang; configure with --preset fuzz")
endif()
set(RANKRUN_FUZZ_RUNS 50000 CACHE STRING "How many inputs each fuzz test tries")
add_custom_target(fuzzers)

# rankrun_fuzzer(NAME SOURCES ... [INCLUDES ...] [LIBRARIES ...] [ARGUMENTS ...])
# bootstrap's headers, fmt and nettle are always there. ARGUMENTS are libFuzzer's, such as -dict=FILE.
function(rankrun_fuzzer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;INCLUDES;LIBRARIES;ARGUMENTS")
  set(flags -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
  add_executable(${name} ${arg_SOURCES})
  add_dependencies(fuzzers ${name})
  target_compile_options(${name} PRIVATE ${flags})
  target_link_options(${name} PRIVATE ${flags})
  target_compile_definitions(${name} PRIVATE RANKRUN_VERSION="${PROJECT_VERSION}")
  target_include_directories(${name} PRIVATE
    ${PROJECT_SOURCE_DIR}/bootstrap ${PROJECT_SOURCE_DIR}/bootstrap/include ${arg_INCLUDES})
  target_link_libraries(${name} PRIVATE fmt::fmt PkgConfig::nettle ${arg_LIBRARIES})
  add_test(NAME ${name} COMMAND ${name} -runs=${RANKRUN_FUZZ_RUNS} -max_total_time=10 -seed=1 ${arg_ARGUMENTS})
  set_tests_properties(${name} PROPERTIES TIMEOUT 300 LABELS fuzz)
endfunction()

set(bootstrap ${PROJECT_SOURCE_DIR}/bootstrap)
set(handshake ${bootstrap}/os/random.cpp ${bootstrap}/wire/frames.cpp ${bootstrap}/wire/handshake.cpp)
rankrun_fuzzer(fuzz-handshake SOURCES handshake_fuzzer.cpp ${handshake})
rankrun_fuzzer(fuzz-store
  SOURCES store_fuzzer.cpp ${handshake} ${bootstrap}/backends/store.cpp ${bootstrap}/wait.cpp)

set(launcher ${PROJECT_SOURCE_DIR}/launcher)
set(text ${bootstrap}/os/environment.cpp ${bootstrap}/os/text.cpp)
set(pmi session store version_1 version_2 wire)
list(TRANSFORM pmi REPLACE .+ ${launcher}/serve/pmi/\\0.cpp)
rankrun_fuzzer(fuzz-pmi
  SOURCES pmi_fuzzer.cpp ${pmi} ${launcher}/job/app.cpp ${text}
  INCLUDES ${launcher}
  ARGUMENTS -dict=${CMAKE_CURRENT_SOURCE_DIR}/pmi.dict -max_len=20000)
rankrun_fuzzer(fuzz-rrun
  SOURCES rrun_fuzzer.cpp ${launcher}/serve/rrun/session.cpp ${text}
  INCLUDES ${launcher}
  ARGUMENTS -dict=${CMAKE_CURRENT_SOURCE_DIR}/rrun.dict)
rankrun_fuzzer(fuzz-pmix-tap SOURCES pmix_tap_fuzzer.cpp ${launcher}/serve/pmix/parser.cpp INCLUDES ${launcher})
rankrun_fuzzer(fuzz-link SOURCES link_fuzzer.cpp ${bootstrap}/wire/frames.cpp INCLUDES ${launcher})
set(host_file cli/host_file cli/text_file job/values job/wording start/slurm/lists)
list(TRANSFORM host_file REPLACE .+ ${launcher}/\\0.cpp)
rankrun_fuzzer(fuzz-host-file
  SOURCES host_file_fuzzer.cpp ${host_file} ${text}
  INCLUDES ${launcher}
  ARGUMENTS -dict=${CMAKE_CURRENT_SOURCE_DIR}/host_file.dict)
rankrun_fuzzer(fuzz-nccl-report
  SOURCES nccl_report_fuzzer.cpp ${launcher}/inspect/nccl_report.cpp ${launcher}/job/wording.cpp ${text}
  INCLUDES ${launcher}
  LIBRARIES nlohmann_json::nlohmann_json
  ARGUMENTS -dict=${CMAKE_CURRENT_SOURCE_DIR}/nccl_report.dict)
