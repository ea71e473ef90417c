# The Python package. It is assembled in python/rankrun of the build folder, and can be imported from there.

set(package ${PROJECT_BINARY_DIR}/python/rankrun)
file(GLOB texts CONFIGURE_DEPENDS rankrun/*.py rankrun/*.pyi rankrun/py.typed)
file(COPY ${texts} DESTINATION ${package})
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${texts})

function(python_module name library)
  Python_add_library(${name} MODULE WITH_SOABI ${ARGN})
  rankrun_source_target(${name})
  target_link_libraries(${name} PRIVATE ${library} pybind11::headers fmt::fmt)
  target_link_options(${name} PRIVATE LINKER:--exclude-libs,ALL)
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package} CXX_VISIBILITY_PRESET hidden)
  target_compile_options(${name} PRIVATE $<$<CONFIG:Release>:-O1>)
  if(SKBUILD)
    install(TARGETS ${name} DESTINATION ${SKBUILD_PLATLIB_DIR}/rankrun)
  endif()
endfunction()

# There are two modules, so that rankrun.bind() works where UCX is not installed.
python_module(_placement rankrun::placement placement_module.cpp)
if(RANKRUN_WITH_UCX)
  python_module(_comm rankrun::comm arrays.cpp comm_module.cpp exceptions.cpp)
endif()
if(SKBUILD)
  install(FILES ${texts} DESTINATION ${SKBUILD_PLATLIB_DIR}/rankrun)
endif()
