// Devices as sysfs shows them. Reading just the few that matter is far quicker than hwloc's scan of all PCI.
#pragma once

#include "discovery/hwloc_topology.hpp"

namespace rankrun::placement {

/// Empty if it cannot be read.
std::string sysfs_text(const std::string& path);
std::vector<std::string> sysfs_entries(const std::string& folder);

/// Where the PCI device with this address sits; unknown if sysfs does not show it.
Locality locate_pci(const std::string& sysfs, const CpuMap& map, const std::string& address);

/// The fabric ports, in PCI order.
std::vector<Nic> find_nics(const std::string& sysfs, const CpuMap& map);

}  // namespace rankrun::placement
