// Discovery of this host, with GPUs from the stand-in and devices from a made-up sysfs.

#include "stand_in.hpp"

#include <hwloc.h>

namespace {

namespace fs = std::filesystem;

void put(const fs::path& file, const std::string& line) {
    fs::create_directories(file.parent_path());
    std::ofstream(file) << line << "\n";
}

fs::path add_pci_device(const fs::path& sysfs, const std::string& chain, const std::string& cpus) {
    const fs::path device = sysfs / "devices" / chain;
    put(device / "local_cpulist", cpus);
    put(device / "numa_node", "-1");
    fs::create_directories(sysfs / "bus/pci/devices");
    fs::create_directory_symlink(device, sysfs / "bus/pci/devices" / device.filename());
    return device;
}

void add_port(const fs::path& sysfs, const std::string& name, const fs::path& device, const Texts& facts) {
    const fs::path adapter = sysfs / "class/infiniband" / name;
    put(adapter / "ports/1/state", facts[0]);
    put(adapter / "ports/1/link_layer", facts[1]);
    put(adapter / "ports/1/rate", facts[2]);
    fs::create_directory_symlink(device, adapter / "device");
}

/// Adds a Slingshot NIC as its driver does. Returns the folder of its network interface.
fs::path add_cxi(const fs::path& sysfs, const std::string& name, const std::string& interface,
                 const fs::path& device) {
    for (const auto& [kind, entry] : {std::pair{"cxi", name}, {"net", interface}}) {
        fs::create_directories(device / kind / entry);
        fs::create_directory_symlink(device, device / kind / entry / "device");
        fs::create_directories(sysfs / "class" / kind);
        fs::create_directory_symlink(device / kind / entry, sysfs / "class" / kind / entry);
    }
    fs::path folder = device / "net" / interface;
    put(folder / "operstate", "up");
    put(folder / "speed", "200000");
    put(folder / "address", "02:00:00:00:08:b3");
    return folder;
}

}  // namespace

TEST_CASE("discovery gives the caller's CPUs and a topology, and leaves the environment alone") {
    unsetenv("HWLOC_PLUGINS_PATH");
    const Host host({.gpus = false});
    CHECK(std::getenv("HWLOC_PLUGINS_PATH") == nullptr);
    CHECK(host.machine().cpus() == current_binding().cpus);
    const auto topology = static_cast<hwloc_topology_t>(host.hwloc_topology());
    CHECK(hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_CORE) >=
          static_cast<int>(host.machine().cores.size()));
    CHECK(hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_PCI_DEVICE) == 0);

    setenv("HWLOC_PLUGINS_PATH", "/mine", 1);
    const Host again({.gpus = false});
    CHECK(std::string(std::getenv("HWLOC_PLUGINS_PATH")) == "/mine");
    unsetenv("HWLOC_PLUGINS_PATH");
}

TEST_CASE("sysfs gives the places of GPUs and the state of ports") {
    StandIn gpus(3);
    gpus.set(2, "cpus=4000");
    const fs::path sysfs = gpus.folder / "sys";
    const std::string left = "pci0fa0:00/0fa0:00:01.0/", right = "pci0fa0:80/0fa0:80:01.0/";
    add_pci_device(sysfs, left + StandIn::pci(0), "2000-2003");
    add_pci_device(sysfs, right + StandIn::pci(1), "3000");
    add_port(sysfs, "mlx5_0", add_pci_device(sysfs, left + "0fa0:20:00.0", "2000-2003"),
             {"4: ACTIVE", "InfiniBand", "400 Gb/sec (4X NDR)"});
    add_port(sysfs, "mlx5_1", add_pci_device(sysfs, right + "0fa0:90:00.0", "3000"),
             {"1: DOWN", "InfiniBand", "400 Gb/sec (4X NDR)"});
    add_port(sysfs, "mlx5_2", add_pci_device(sysfs, right + "0fa0:91:00.0", "3000"),
             {"4: ACTIVE", "Ethernet", "25 Gb/sec (1X EDR)"});
    add_port(sysfs, "mlx5_3", add_pci_device(sysfs, "pci0fa0:80/0fa0:80:02.0/0fa0:92:00.0", "3000"),
             {"4: ACTIVE", "Ethernet", "400 Gb/sec (4X NDR)"});

    const Machine machine = Host({.nics = true, .sysfs = sysfs}).machine();
    CHECK(machine.gpus.at(0).near.cpus.text() == "2000-2003");
    CHECK(machine.gpus.at(2).near.cpus.text() == "4000");
    CHECK(machine.nics.at(1).pci == "0fa0:90:00.0");
    CHECK(nearest_nics(machine, machine.gpus[0].near) == Texts{"mlx5_0:1"});
    CHECK(nearest_nics(machine, machine.gpus[1].near) == Texts{"mlx5_3:1"});
    CHECK(Host({.sysfs = sysfs}).machine().nics.empty());
}

TEST_CASE("Slingshot's NICs are found by their class, and are active if libfabric would use them") {
    StandIn gpus(2);
    const fs::path sysfs = gpus.folder / "sys";
    const std::string left = "pci0fa0:00/0fa0:00:01.0/", right = "pci0fa0:80/0fa0:80:01.0/";
    add_pci_device(sysfs, left + StandIn::pci(0), "2000-2003");
    add_pci_device(sysfs, right + StandIn::pci(1), "3000");
    const fs::path near =
        add_cxi(sysfs, "cxi1", "hsn0", add_pci_device(sysfs, left + "0fa0:20:00.0", "2000-2003"));
    add_cxi(sysfs, "cxi0", "eth7", add_pci_device(sysfs, right + "0fa0:90:00.0", "3000"));
    add_port(sysfs, "mlx5_0", add_pci_device(sysfs, left + "0fa0:21:00.0", "2000-2003"),
             {"4: ACTIVE", "Ethernet", "25 Gb/sec (1X EDR)"});
    const auto discover = [&] { return Host({.nics = true, .sysfs = sysfs}).machine(); };
    const auto nearest = [&](int gpu) {
        const Machine machine = discover();
        return nearest_nics(machine, machine.gpus.at(gpu).near);
    };

    const Nic nic = discover().nics.at(0);
    CHECK(Texts{nic.name, nic.pci, nic.near.cpus.text()} == Texts{"cxi1", "0fa0:20:00.0", "2000-2003"});
    CHECK((nic.gbit == 200 && !nic.ethernet));
    CHECK(nearest(0) == Texts{"cxi1"});
    CHECK(nearest(1) == Texts{"cxi0"});

    SECTION("the link is down") {
        put(near / "operstate", "down");
        put(near / "speed", "-1");
        CHECK(nearest(0) == Texts{"cxi0"});
        CHECK(discover().nics.at(0).gbit == 0);
    }
    SECTION("only the carrier tells the state") {
        put(near / "operstate", "unknown");
        put(near / "carrier", "0");
        CHECK(nearest(0) == Texts{"cxi0"});
        put(near / "carrier", "1");
        CHECK(nearest(0) == Texts{"cxi1"});
    }
    SECTION("the NIC still has its factory's address") {
        put(near / "address", "00:40:a6:00:00:01");
        CHECK(nearest(0) == Texts{"cxi0"});
        setenv("CXIP_SKIP_AMA_CHECK", "1", 1);
        CHECK(nearest(0) == Texts{"cxi1"});
        unsetenv("CXIP_SKIP_AMA_CHECK");
    }
    SECTION("the NIC has no interface") {
        fs::remove_all(near.parent_path());
        CHECK(nearest(0) == Texts{"cxi0"});
    }
}

TEST_CASE("NVLink is followed directly and through switches") {
    StandIn gpus(4);
    gpus.set(0, "nvlink=1,1");
    gpus.set(1, "nvlink=0,0,switch");
    gpus.set(2, "nvlink=switch,switch");
    gpus.set(3, "no_p2p=1");
    const Machine machine = Host({.links = true}).machine();
    CHECK(machine.links[0][1].nvlink == 50);
    CHECK(machine.links[1][2].nvlink == 25);
    CHECK(machine.links[2][0].nvlink == 0);
    CHECK(machine.links[0][2].peer_access == true);
    CHECK(machine.links[0][3].peer_access == false);
}

TEST_CASE("a GPU that the process may not open is not counted, as in CUDA") {
    StandIn gpus(3);
    gpus.set(0, "error=4");
    const Plan result = plan(Host().machine(), {.visible_devices = "0"});
    CHECK(result.ranks[0].gpus.at(0).uuid == uuid_of(1));
    CHECK(result.warnings.empty());
}

TEST_CASE("AMD's GPUs are counted in the driver's order, without those that cannot be opened") {
    StandIn no_nvidia(0);
    no_nvidia.add_line("init 9");
    const fs::path sysfs = no_nvidia.folder / "sys", nodes = sysfs / "class/kfd/kfd/topology/nodes";
    put(nodes / "0/properties", "cpu_cores_count 8\nsimd_count 0");
    const std::string common = "simd_count 440\nvendor_id 4098\ndomain 4000\ngfx_target_version 90010\n";
    put(nodes / "2/properties",
        common + "location_id 51456\ndrm_render_minor 128\nunique_id 18446744073709551615");
    put(nodes / "3/properties", common + "location_id 256\ndrm_render_minor 129");
    put(nodes / "10/properties", common + "location_id 49408\ndrm_render_minor 130");
    put(nodes / "2/io_links/1/properties", "type 11\nnode_to 10\nmax_bandwidth 200000");
    for (const char* device : {"dev/dri/renderD128", "dev/dri/renderD130"})
        put(no_nvidia.folder / device, "");
    add_pci_device(sysfs, "pci0fa0:c0/0fa0:c1:00.0", "3000");

    const Host host({.links = true, .sysfs = sysfs, .devices = no_nvidia.folder / "dev"});
    const Machine& machine = host.machine();
    REQUIRE((machine.vendor == Vendor::amd && machine.gpus.size() == 2));
    CHECK(Texts{machine.gpus[0].pci, machine.gpus[0].uuid, machine.gpus[0].model} ==
          Texts{"0fa0:c9:00.0", "GPU-ffffffffffffffff", "AMD gfx90a"});
    CHECK(machine.gpus[1].near.cpus.text() == "3000");
    CHECK(machine.links[0][1].nvlink == 200);
    CHECK_FALSE(gpu_status(host, 0).healthy.has_value());
}

TEST_CASE("every GPU is opened where an index may mean another GPU than NVML's number") {
    StandIn gpus(3);
    Discovery wanted = Discovery::needed_for({.visible_devices = "1"});
    wanted.sysfs = gpus.folder / "sys";
    wanted.devices = gpus.folder / "dev";
    const auto model = [&](int gpu, const char* id) {
        put(gpus.folder / "sys/bus/pci/drivers/nvidia" / StandIn::pci(gpu) / "device", id);
    };
    for (int gpu = 0; gpu < 3; ++gpu) {
        model(gpu, "0x2330");
        put(gpus.folder / "dev" / ("nvidia" + std::to_string(gpu)), "");
    }
    CHECK(Host(wanted).machine().gpus.at(0).unopened);

    SECTION("unlike models") {
        model(2, "0x20b0");
        CHECK_FALSE(Host(wanted).machine().gpus.at(0).unopened);
    }
    SECTION("a forbidden GPU") {
        fs::remove(gpus.folder / "dev/nvidia0");
        gpus.set(0, "error=4");
        CHECK(Host(wanted).machine().gpus.at(1).uuid == uuid_of(2));
    }
}

TEST_CASE("an IMEX channel is found by its device") {
    const StandIn gpus(0);
    const Host host({.gpus = false, .devices = gpus.folder});
    CHECK_FALSE(host.has_imex_channel());
    put(gpus.folder / "nvidia-caps-imex-channels/channel0", "");
    CHECK(host.has_imex_channel());
}
