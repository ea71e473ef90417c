// An RDMA port is given to UCX. A Slingshot NIC never is: UCX has no transport for it, and can use its
// network interface only if that has an IP address.
//
// Programs reach Slingshot through libfabric, where FI_CXI_DEVICE_NAME hides all other NICs from the whole
// process. That suits only a rank without a GPU. NCCL and RCCL merge the NIC lists of a node's ranks and name
// each NIC by its place in the list, so all of those ranks must see the same NICs. They pick the nearest one
// themselves. Cray MPICH does not, unless it is told to.

#include "plan/nic_variables.hpp"

#include "plan/gpu_lists.hpp"

#include <algorithm>
#include <iterator>

namespace rankrun::placement {
namespace {

bool is_rdma_port(const std::string& nic) {
    return nic.find(':') != std::string::npos;
}

// libfabric accepts only the names cxi0 to cxi99.
bool is_libfabric_cxi_name(const std::string& nic) {
    return nic.starts_with("cxi") && (nic.size() == 4 || nic.size() == 5) &&
           nic.find_first_not_of("0123456789", 3) == std::string::npos;
}

std::vector<std::string> nics_where(const RankPlan& rank, bool (*is_wanted)(const std::string&)) {
    std::vector<std::string> names;
    std::copy_if(rank.nics.begin(), rank.nics.end(), std::back_inserter(names), is_wanted);
    return names;
}

}  // namespace

Variables nic_variables(const RankPlan& rank) {
    Variables variables;
    const std::vector<std::string> ports = nics_where(rank, is_rdma_port);
    if (!ports.empty()) variables.emplace_back("UCX_NET_DEVICES", comma_list(ports));

    const bool has_slingshot = ports.size() < rank.nics.size();
    const std::vector<std::string> cxi = nics_where(rank, is_libfabric_cxi_name);
    if (has_slingshot && !rank.gpus.empty()) {
        variables.emplace_back("MPICH_OFI_NIC_POLICY", "GPU");
    } else if (!cxi.empty()) {
        variables.emplace_back("FI_CXI_DEVICE_NAME", comma_list(cxi));
    }
    return variables;
}

std::string on_unbound_network(const RankPlan& rank) {
    if (rank.nics.empty())
        return "there is no active fabric port to bind to, so UCX chooses the network; see rankrun-info "
               "topology";
    if (!nic_variables(rank).empty()) return "";
    return "libfabric does not know a NIC by the name " + rank.nics.front() +
           ", so ranks are not bound to it; set FI_CXI_DEVICE_NAME yourself, or use a topology that lists "
           "the cxi "
           "devices";
}

}  // namespace rankrun::placement
