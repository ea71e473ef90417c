# What `cmake --install` lays down. No installed file holds the prefix, so the tree can be moved.

include(CMakePackageConfigHelpers)

foreach(program rankrun rankrun-info rankrun-bench)
  if(TARGET ${program})
    install(TARGETS ${program})
  endif()
endforeach()

# rankrun's other names, and theirs for users to put on PATH. All are relative links.
if(TARGET rankrun)
  install(FILES ${PROJECT_BINARY_DIR}/bin/rankrun-mpirun ${PROJECT_BINARY_DIR}/bin/rankrun-torchrun TYPE BIN)
  # rankrun finds it by this path from its own.
  cmake_path(SET handler_folder NORMALIZE ${CMAKE_INSTALL_BINDIR}/../libexec/rankrun)
  install(TARGETS rankrun_crash_handler DESTINATION ${handler_folder})
  install(TARGETS rankrun_getenv_watch DESTINATION ${handler_folder}/warm)
  install(DIRECTORY launcher/ranks/warm DESTINATION ${handler_folder} FILES_MATCHING PATTERN "*.py")
  file(RELATIVE_PATH to_programs ${CMAKE_INSTALL_FULL_LIBEXECDIR}/rankrun ${CMAKE_INSTALL_FULL_BINDIR})
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/links)
  foreach(name mpirun mpiexec torchrun)
    string(REPLACE mpiexec mpirun dialect ${name})
    file(CREATE_LINK ${to_programs}/rankrun-${dialect} ${PROJECT_BINARY_DIR}/links/${name} SYMBOLIC)
    install(FILES ${PROJECT_BINARY_DIR}/links/${name} DESTINATION ${CMAKE_INSTALL_LIBEXECDIR}/rankrun)
    install(FILES launcher/cli/rankrun.bash RENAME rankrun-${dialect}.bash
            DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
  endforeach()
endif()

file(GLOB man_pages CONFIGURE_DEPENDS docs/man/*.1)
file(GLOB completions CONFIGURE_DEPENDS launcher/cli/*.bash)
install(FILES ${man_pages} DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${completions} DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES LICENSE README.md CHANGELOG.md TYPE DOC)
install(DIRECTORY docs TYPE DOC PATTERN man EXCLUDE)
install(DIRECTORY runtime/examples DESTINATION ${CMAKE_INSTALL_DOCDIR}/runtime PATTERN CMakeLists.txt EXCLUDE)

if(SKBUILD) # a wheel has no use for the C++ libraries
  return()
endif()

# The libraries are static, so their users link what they link: hence Requires, not Requires.private.
function(rankrun_install_library name description requires)
  install(TARGETS rankrun_${name} EXPORT rankrun)
  get_target_property(folder rankrun_${name} SOURCE_DIR)
  install(DIRECTORY ${folder}/include/ TYPE INCLUDE)

  file(RELATIVE_PATH to_includes ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  configure_file(cmake/library.pc.in rankrun-${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/rankrun-${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

rankrun_install_library(bootstrap "Ranks, and a first exchange between them" "pmix nettle fmt")
rankrun_install_library(placement "GPUs, cores and memory for each rank" "hwloc")
if(TARGET rankrun_comm)
  rankrun_install_library(comm "Messages and collectives over UCX" "rankrun-bootstrap rankrun-placement ucx fmt")
endif()

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/rankrun)
install(EXPORT rankrun NAMESPACE rankrun:: FILE rankrunTargets.cmake DESTINATION ${package_folder})
configure_file(cmake/rankrunConfig.cmake.in package/rankrunConfig.cmake @ONLY)
write_basic_package_version_file(package/rankrunConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION ${package_folder})
install(FILES cmake/FindPMIx.cmake DESTINATION ${package_folder})
