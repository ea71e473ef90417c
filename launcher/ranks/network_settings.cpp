#include "ranks/network_settings.hpp"

#include "os/files.hpp"
#include "os/text.hpp"

namespace rankrun::launcher {
namespace {

using Names = std::vector<std::string>;

// Whether any of these configuration files sets `key`. rankrun must not set a variable then: it would
// override the file, and Open MPI treats an exclude list together with an include list as an error.
bool any_file_sets(const Names& files, std::string_view key) {
    for (const std::string& file : files) {
        for (const std::string& line : os::split(os::read_text(file), '\n')) {
            if (line.substr(0, line.find('#')).find(key) != std::string::npos) return true;
        }
    }
    return false;
}

// Returns the possible paths of a configuration file: in /etc, and in the etc folder of each installation on
// PATH.
Names site_files(const std::string& name, const os::Environment& user) {
    Names files{"/etc/" + name};
    for (const std::string& bin : os::split(user.text("PATH"), ':')) files.push_back(bin + "/../etc/" + name);
    return files;
}

// UCX before 1.18 has no way to exclude a device, so this lists all the others, including the RDMA ports.
std::string ucx_devices(const Networks& networks) {
    Names devices{"lo"};
    for (const Interface& each : networks.usable) {
        if (each.running) devices.push_back(each.name);
    }
    for (const std::string& adapter : os::list_folder("/sys/class/infiniband")) {
        const std::string ports = "/sys/class/infiniband/" + adapter + "/ports/";
        for (const std::string& port : os::list_folder(ports)) {
            if (os::read_text(ports + port + "/state").starts_with("4:"))
                devices.push_back(adapter + ':' + port);
        }
    }
    return os::join(devices, ",");
}

// By default, NCCL uses the interfaces named ib* if there are any. This list keeps that preference.
std::string nccl_interfaces(const Networks& networks) {
    Names all, infiniband;
    for (const Interface& each : networks.usable) {
        all.push_back(each.name);
        if (each.name.starts_with("ib")) infiniband.push_back(each.name);
    }
    return '=' + os::join(infiniband.empty() ? all : infiniband, ",");
}

}  // namespace

os::Environment::Map interface_settings(const Networks& networks, const os::Environment& user) {
    if (networks.unusable.empty()) return {};
    os::Environment::Map settings;
    const std::string home = user.text("HOME");
    Names avoided{"127.0.0.1/8", "sppp"};  // Open MPI's own default
    bool running = false;                  // UCX ignores an interface that has no carrier
    for (const UnusableInterface& each : networks.unusable) {
        avoided.push_back(each.interface.name);
        running |= each.interface.running;
    }

    Names files = site_files("ucx/ucx.conf", user);
    files.insert(files.end(), {home + "/ucx.conf", user.text("UCX_CONFIG_DIR") + "/ucx.conf", "ucx.conf"});
    if (running && !any_file_sets(files, "UCX_NET_DEVICES")) {
        const std::string devices = ucx_devices(networks);
        settings.emplace("UCX_NET_DEVICES", devices);
        // A UCX that was built without verbs would warn on stdout that it cannot find the RDMA ports.
        if (devices.find(':') != std::string::npos && !user.has("UCX_NET_DEVICES"))
            settings.emplace("UCX_WARN_INVALID_CONFIG", "n");
    }

    files = site_files("openmpi-mca-params.conf", user);
    files.insert(files.end(), {home + "/.openmpi/mca-params.conf", "/etc/openmpi/openmpi-mca-params.conf"});
    if (!user.has("OMPI_MCA_btl_tcp_if_include") && !any_file_sets(files, "btl_tcp_if_"))
        settings.emplace("OMPI_MCA_btl_tcp_if_exclude", os::join(avoided, ","));

    if (!any_file_sets({home + "/.nccl.conf", "/etc/nccl.conf", user.text("NCCL_CONF_FILE")},
                       "NCCL_SOCKET_IFNAME"))
        settings.emplace("NCCL_SOCKET_IFNAME", nccl_interfaces(networks));
    for (const char* const name : {"GLOO_SOCKET_IFNAME", "FI_TCP_IFACE", "FI_SOCKETS_IFACE"})
        settings.emplace(name, networks.usable.front().name);
    return settings;
}

}  // namespace rankrun::launcher
