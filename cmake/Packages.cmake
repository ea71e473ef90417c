# `cpack` makes a .tar.gz and, where dpkg is, a .deb. scripts/bundle adds the libraries to the same tree.

set(CPACK_GENERATOR TGZ)
find_program(RANKRUN_SHLIBDEPS dpkg-shlibdeps)
mark_as_advanced(RANKRUN_SHLIBDEPS)
if(RANKRUN_SHLIBDEPS)
  list(APPEND CPACK_GENERATOR DEB)
endif()
set(CPACK_PACKAGE_FILE_NAME rankrun-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "The rankrun project" CACHE STRING "The maintainer that packages name")
set(CPACK_PACKAGE_DESCRIPTION "Starts one process for each GPU, on one host or across a Slurm allocation, binds
it to nearby cores and memory, and serves PMIx and PMI-1 to it.")
set(CPACK_STRIP_FILES ON)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS libdw1) # opened only for stacks
# Only programs that link the static libraries need these.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libpmix-dev, libucx-dev, libhwloc-dev, libfmt-dev, nettle-dev, pkgconf")
include(CPack)

add_library(rankrun_bundle_paths SHARED cmake/bundle_paths.cpp)
target_link_libraries(rankrun_bundle_paths PRIVATE ${CMAKE_DL_LIBS})
target_link_options(rankrun_bundle_paths PRIVATE LINKER:--as-needed)
rankrun_source_target(rankrun_bundle_paths)
