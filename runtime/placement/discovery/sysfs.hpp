// Reads devices from sysfs. Reading only the few that matter is far faster than hwloc's scan of all PCI
// devices.
#pragma once

#include "discovery/hwloc_topology.hpp"

namespace rankrun::placement {

/// Returns a file's content, or "" if it cannot be read.
std::string sysfs_text(const std::string& path);
std::vector<std::string> sysfs_entries(const std::string& folder);

/// Returns the locality of the PCI device at `address`. The result is empty if sysfs does not show the
/// device.
Locality locate_pci(const std::string& sysfs, const CpuMap& map, const std::string& address);

/// Returns the fabric ports, in PCI order.
std::vector<Nic> find_nics(const std::string& sysfs, const CpuMap& map);

}  // namespace rankrun::placement
