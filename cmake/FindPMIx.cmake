# Finds OpenPMIx, and defines PMIx::PMIx and PMIx_VERSION. PMIx_ROOT names an installation to prefer.

find_package(PkgConfig QUIET)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(PC_PMIx QUIET pmix) # distributions keep it off the default paths
endif()

find_path(PMIx_INCLUDE_DIR pmix_server.h HINTS ${PC_PMIx_INCLUDE_DIRS})
find_library(PMIx_LIBRARY pmix HINTS ${PC_PMIx_LIBRARY_DIRS})
mark_as_advanced(PMIx_INCLUDE_DIR PMIx_LIBRARY)

if(EXISTS "${PMIx_INCLUDE_DIR}/pmix_version.h")
  file(STRINGS "${PMIx_INCLUDE_DIR}/pmix_version.h" _pmix_defines REGEX "define PMIX_VERSION_(MAJOR|MINOR|RELEASE)")
  string(REGEX MATCHALL "[0-9]+" _pmix_numbers "${_pmix_defines}")
  list(JOIN _pmix_numbers "." PMIx_VERSION)
endif()

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(PMIx
  REQUIRED_VARS PMIx_LIBRARY PMIx_INCLUDE_DIR
  VERSION_VAR PMIx_VERSION
  REASON_FAILURE_MESSAGE "Install OpenPMIx with its headers (libpmix-dev), or set PMIx_ROOT")

if(PMIx_FOUND AND NOT TARGET PMIx::PMIx)
  add_library(PMIx::PMIx UNKNOWN IMPORTED)
  set_target_properties(PMIx::PMIx PROPERTIES
    IMPORTED_LOCATION "${PMIx_LIBRARY}"
    INTERFACE_INCLUDE_DIRECTORIES "${PMIx_INCLUDE_DIR}")
endif()
