rankrun_library(placement
  binding/binding.cpp
  binding/self.cpp
  discovery/host.cpp
  discovery/hwloc_topology.cpp
  discovery/sysfs.cpp
  discovery/xml_file.cpp
  machine/id_set.cpp
  machine/locality.cpp
  machine/ring.cpp
  nvml/driver.cpp
  nvml/health.cpp
  plan/core_deal.cpp
  plan/gpu_deal.cpp
  plan/gpu_lists.cpp
  plan/plan.cpp
  plan/usable_gpus.cpp)
target_link_libraries(rankrun_placement PRIVATE PkgConfig::hwloc ${CMAKE_DL_LIBS})
