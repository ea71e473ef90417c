add_subdirectory(info)

# Everything but main(), so that the tests can link it.
add_library(rankrun_launcher STATIC
  agent/agent.cpp
  agent/attempt.cpp
  agent/dry_run.cpp
  agent/placer.cpp
  agent/rank_input.cpp
  context/context.cpp
  context/network_settings.cpp
  context/node_choice.cpp
  context/rank_environment.cpp
  context/relay.cpp
  context/slurm_job.cpp
  context/slurm_lists.cpp
  context/slurm_variables.cpp
  context/srun_arguments.cpp
  hub/desertion.cpp
  hub/failure.cpp
  hub/fences.cpp
  hub/hub.cpp
  hub/layout.cpp
  hub/membership.cpp
  hub/policy.cpp
  hub/report.cpp
  link/addresses.cpp
  link/hub_links.cpp
  link/link.cpp
  link/networks.cpp
  link/rendezvous.cpp
  link/uplink.cpp
  options/consistency.cpp
  options/options.cpp
  options/suggestions.cpp
  options/values.cpp
  options/version.cpp
  output/forwarder.cpp
  output/line_merger.cpp
  output/messages.cpp
  output/sink.cpp
  output/stream.cpp
  output/writer.cpp
  serve/control_server.cpp
  serve/pmi1_protocol.cpp
  serve/pmi1_server.cpp
  serve/pmix_gate.cpp
  serve/pmix_info.cpp
  serve/pmix_server.cpp
  serve/pmix_tap.cpp
  slurm/allocation.cpp
  slurm/commands.cpp
  slurm/mpi_detection.cpp
  slurm/passthrough.cpp
  slurm/srun_command.cpp
  slurm/status_file.cpp
  slurm/step.cpp
  slurm/step_input.cpp
  slurm/surroundings.cpp
  supervision/cgroup.cpp
  supervision/connection.cpp
  supervision/event_loop.cpp
  supervision/front.cpp
  supervision/hang_watch.cpp
  supervision/job_folders.cpp
  supervision/limits.cpp
  supervision/mpi_leftovers.cpp
  supervision/process_tree.cpp
  supervision/program.cpp
  supervision/rank_set.cpp
  supervision/signals.cpp
  supervision/spawn.cpp)
rankrun_source_target(rankrun_launcher)
target_include_directories(rankrun_launcher PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(rankrun_launcher
  PUBLIC rankrun_bootstrap_internal rankrun::placement Threads::Threads
  PRIVATE rankrun_plan_view CLI11::CLI11 nlohmann_json::nlohmann_json PMIx::PMIx PkgConfig::hwloc PkgConfig::libevent
          ${CMAKE_DL_LIBS})
target_compile_definitions(rankrun_launcher
  PRIVATE RANKRUN_UCX_FEATURE="$<IF:$<BOOL:${RANKRUN_WITH_UCX}>,${ucx_VERSION},not built>"
          RANKRUN_CUDA_FEATURE="$<IF:$<BOOL:${CUDAToolkit_FOUND}>,CUDA ${CUDAToolkit_VERSION},not built>"
  INTERFACE RANKRUN_VERSION="${PROJECT_VERSION}")

add_executable(rankrun main.cpp)
rankrun_source_target(rankrun)
target_link_libraries(rankrun PRIVATE rankrun_launcher)

# Loading shared libraries is a third of a small job's cost. So PMIx is loaded on first use and, where the toolchain
# allows, the C++ runtime is linked in.
add_library(rankrun_lazy_pmix OBJECT startup/lazy_pmix.cpp)
rankrun_source_target(rankrun_lazy_pmix)
get_filename_component(pmix_folder "${PMIx_LIBRARY}" DIRECTORY)
target_compile_definitions(rankrun_lazy_pmix PRIVATE RANKRUN_PMIX_FOLDER="${pmix_folder}")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS startup/lazy_pmix.cpp)
file(STRINGS startup/lazy_pmix.cpp wrapped REGEX "^LAZY")
list(TRANSFORM wrapped REPLACE "^LAZY.([A-Za-z_]+).*" "LINKER:--wrap=\\1")
target_link_options(rankrun_lazy_pmix INTERFACE LINKER:--as-needed ${wrapped})
target_link_libraries(rankrun_lazy_pmix PRIVATE rankrun::bootstrap PMIx::PMIx ${CMAKE_DL_LIBS})
target_link_libraries(rankrun PRIVATE rankrun_lazy_pmix)

include(CheckLinkerFlag)
check_linker_flag(CXX "-static-libstdc++;-static-libgcc" RANKRUN_HAS_STATIC_RUNTIME)
if(RANKRUN_HAS_STATIC_RUNTIME AND NOT RANKRUN_SANITIZE)
  target_sources(rankrun PRIVATE startup/inline_fmt.cpp)
  set_target_properties(rankrun PROPERTIES UNITY_BUILD OFF)
  target_link_options(rankrun PRIVATE -static-libstdc++ -static-libgcc LINKER:--gc-sections)
endif()
