set(launcher ${PROJECT_SOURCE_DIR}/launcher)
set(bootstrap ${PROJECT_SOURCE_DIR}/bootstrap)

rankrun_fuzzer(fuzz-pmi1
  SOURCES pmi1_fuzzer.cpp ${launcher}/serve/pmi1_protocol.cpp ${bootstrap}/os/environment.cpp
  INCLUDES ${launcher}
  ARGUMENTS -dict=${CMAKE_CURRENT_SOURCE_DIR}/pmi1.dict -max_len=20000)
rankrun_fuzzer(fuzz-pmix-tap SOURCES pmix_tap_fuzzer.cpp ${launcher}/serve/pmix_tap.cpp INCLUDES ${launcher})
rankrun_fuzzer(fuzz-link SOURCES link_fuzzer.cpp ${bootstrap}/wire/frames.cpp INCLUDES ${launcher})
