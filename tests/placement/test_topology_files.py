"""--topology, on generated machines that are awkward in one way each, and on broken files."""

import pytest
from placement.hwloc_xml import gpu, machine, nic, nvswitch, slingshot, with_kinds

TWO_GPUS = machine([[gpu(1)], [gpu(2)]])


@pytest.fixture
def planned(tmp_path, dry_run):
    def ranks(xml, *arguments, env=None):
        (tmp_path / "machine.xml").write_text(xml)
        return dry_run("--topology", "machine.xml", *arguments, env=env)

    return ranks


def places(ranks):
    return [(rank["cpus"], rank["numa"]) for rank in ranks]


def test_indices_follow_pci_order_and_numa_ids_may_have_gaps(planned):
    ranks = planned(machine([[gpu(0x90), nvswitch(0x91)], [gpu(0x10)]], numa=[0, 8]))
    assert [rank["gpus"] for rank in ranks] == [
        [{"index": 0, "pci": "0000:10:00.0", "uuid": None}],
        [{"index": 1, "pci": "0000:90:00.0", "uuid": None}],
    ]
    assert places(ranks) == [("8-15", [8]), ("0-7", [0])]


def test_gpu_memory_is_not_taken_for_the_hosts(planned):
    extra = [(0, 0, "GPUMemory"), (1, 252, None)]
    ranks = planned(machine([[gpu(1)], [gpu(2)]], numa=[4, 5], extra_memory=extra))
    assert places(ranks) == [("0-7", [4]), ("8-15", [5])]


def test_more_than_1024_cpus(planned):
    assert places(planned(machine([[], [gpu(1), gpu(2)]], cores=320))) == [
        ("640-959", [1]),
        ("960-1279", [1]),
    ]


def test_ports_that_are_down_or_slow_ethernet_are_passed_over(planned):
    near = [gpu(1), nic(2, "down", states=[1]), nic(3, "slow", ethernet=True, speed=4)]
    xml = machine([near, [nic(4, "far", states=[1, 4])]])
    [rank] = planned(xml, "--bind-to", "network", env={"UCX_NET_DEVICES": None})
    assert (rank["nics"], rank["env"]["UCX_NET_DEVICES"]) == (["far:2"], "far:2")
    [overruled] = planned(xml, "--bind-to", "network", env={"UCX_NET_DEVICES": "lo"})
    assert overruled["env"]["UCX_NET_DEVICES"] == "lo"


NIC_VARIABLES = dict.fromkeys(["UCX_NET_DEVICES", "FI_CXI_DEVICE_NAME", "MPICH_OFI_NIC_POLICY"])


def nic_settings(ranks):
    return [(rank["nics"], {k: v for k, v in rank["env"].items() if k in NIC_VARIABLES}) for rank in ranks]


def test_slingshot_ranks_without_gpus_get_their_cxi_devices(planned):
    xml = machine([[slingshot(1, "hsn0", "cxi1")], [slingshot(2, "cxi0", "hsn1", model="1590:0371")]])
    assert nic_settings(planned(xml, "-n", 2, "--bind-to", "all", env=NIC_VARIABLES)) == [
        (["cxi1"], {"FI_CXI_DEVICE_NAME": "cxi1"}),
        (["cxi0"], {"FI_CXI_DEVICE_NAME": "cxi0"}),
    ]
    assert nic_settings(planned(xml, "-n", 2, env=NIC_VARIABLES)) == [(["cxi1"], {}), (["cxi0"], {})]
    ranks = planned(xml, "-n", 2, "--bind-to", "all", env={"FI_CXI_DEVICE_NAME": "cxi7"})
    assert [rank["env"]["FI_CXI_DEVICE_NAME"] for rank in ranks] == ["cxi7"] * 2


def test_slingshot_ranks_with_gpus_see_every_nic(planned):
    ethernet = slingshot(5, "hsn9", model="8086:1521")
    xml = machine([[gpu(1), slingshot(2, "hsn0", "cxi0"), ethernet], [gpu(3), slingshot(4, "hsn1")]])
    assert nic_settings(planned(xml, "--bind-to", "all", env=NIC_VARIABLES)) == [
        (["cxi0"], {"MPICH_OFI_NIC_POLICY": "GPU"}),
        (["hsn1"], {"MPICH_OFI_NIC_POLICY": "GPU"}),
    ]


def test_the_inherited_list_applies_and_the_cpuset_does_not(planned):
    ranks = planned(TWO_GPUS, env={"CUDA_VISIBLE_DEVICES": "1,0"})
    assert places(ranks) == [("8-15", [1]), ("0-7", [0])]
    assert [rank["env"]["CUDA_VISIBLE_DEVICES"] for rank in ranks] == ["1", "0"]


def test_unlike_gpus_are_named_in_pci_order(planned):
    [rank] = planned(
        machine([[gpu(1, "1eb8")], [gpu(2)]]), "-g", "0", env={"CUDA_DEVICE_ORDER": "FASTEST_FIRST"}
    )
    assert rank["env"]["CUDA_DEVICE_ORDER"] == "PCI_BUS_ID"


def test_the_table_is_aligned(sh, tmp_path):
    (tmp_path / "machine.xml").write_text(machine([[gpu(1), nic(2, "mlx5_0")], []]))
    table = sh.run("rankrun", "--dry-run", "--topology", "machine.xml", "--cpus-per-rank", 5, "true").out
    assert table.splitlines() == [
        "RANK  NODE  LOCAL  GPUS  PCI           CORES  CPUS  NUMA  NICS      NOTES",
        "0     0     0      0     0000:01:00.0  5      0-9   0-1   mlx5_0:1  remote",
    ]


BROKEN = {
    "empty": ("", "is empty"),
    "text": ("hello\n", "is not hwloc XML"),
    "binary": ("\0\1\2" * 100, "is not hwloc XML"),
    "other XML": ('<?xml version="1.0"?>\n<html></html>\n', "is not hwloc XML"),
    "truncated": (TWO_GPUS[: len(TWO_GPUS) // 2], "is truncated"),
    "hollow": ('<topology version="2.0">\n</topology>\n', "is not valid hwloc XML"),
    "unknown object": (TWO_GPUS.replace('"Core"', '"Corn"'), "is not valid hwloc XML"),
    "incomplete": (TWO_GPUS.replace(' complete_cpuset="0x00000002"', ""), "no complete_cpuset"),
    "newer": (TWO_GPUS.replace('topology version="2.0"', 'topology version="9.0"'), "format 9.0, newer"),
}


# hwloc has two parsers, and uses its own where the libxml plugin is not installed.
@pytest.mark.parametrize("env", [{}, {"HWLOC_LIBXML": "0"}], ids=["default parser", "built-in parser"])
@pytest.mark.parametrize("kind", BROKEN)
def test_a_broken_file_gets_a_clear_error(sh, tmp_path, kind, env):
    text, says = BROKEN[kind]
    (tmp_path / "bad.xml").write_text(text)
    for command in (
        ["rankrun", "--dry-run", "--topology", "bad.xml", "true"],
        ["rankrun-info", "topology", "--topology", "bad.xml"],
    ):
        [line] = sh.run(*command, code=125, env=env).err.splitlines()
        assert line.startswith(f"{command[0]}: the topology file bad.xml ")
        assert says in line


@pytest.mark.parametrize(
    ("path", "says"), [("absent", "No such file"), (".", "Is a directory"), ("/dev/zero", "too large")]
)
def test_a_path_that_is_no_file(sh, path, says):
    assert says in sh.run("rankrun-info", "topology", "--topology", path, code=125).err


def test_comments_are_read_by_either_parser(planned):
    commented = TWO_GPUS.replace("<topology", "<!-- a licence -->\n\n<topology")
    assert len(planned(commented)) == len(planned(commented, env={"HWLOC_LIBXML": "0"})) == 2


@pytest.mark.parametrize(("mhz", "cpus"), [(3600, ["0-1,4-5", "2-3,6-7"]), (4900, ["0-3", "4-7"])])
def test_slow_cores_are_mixed_with_fast_ones_unless_they_are_nearly_as_fast(planned, mhz, cpus):
    xml = with_kinds(machine([[]]), (range(4), 5000), (range(4, 8), mhz))
    assert [rank["cpus"] for rank in planned(xml, "-n", 2)] == cpus


@pytest.mark.parametrize(
    ("words", "cpus"),
    [
        ("--cpu-list 0-3:8,11", ["0-3", "8,11"]),
        ("--map-by packed", ["0-3", "4-7"]),
        ("--map-by spread", ["0-7", "8-15"]),
        ("--bind-to core", ["0-1", "8-9"]),
        ("--bind-to numa --map-by packed", ["0-7", "0-7"]),
    ],
)
def test_placement_can_be_steered(planned, words, cpus):
    ranks = planned(machine([[], []]), "-n", 2, *words.split())
    assert [(rank["cpus"], rank["memory_policy"]) for rank in ranks] == [(each, "preferred") for each in cpus]


@pytest.mark.parametrize(
    ("words", "code", "cause"),
    [
        ("--cpu-list 0::1", 125, "and '' is none"),
        ("--cpu-list 0:x", 125, "and 'x' is none"),
        ("--cpu-list 0:1 --cpus-per-rank 1", 125, "says all about CPUs"),
        ("--bind-to core --bind-to numa", 125, "only one of"),
        ("--cpu-list 0:1:2", 0, "to use them all, give -n 3"),
        ("--map-by packed", 0, "no effect on ranks with GPUs"),
    ],
)
def test_steering_that_cannot_be_followed_is_named(sh, words, code, cause):
    (sh.folder / "machine.xml").write_text(TWO_GPUS)
    assert cause in sh.run("rankrun", "--topology", "machine.xml", *words.split(), code=code).err


def test_idle_cores_are_mentioned(sh):
    (sh.folder / "machine.xml").write_text(machine([[], [gpu(1)]]))
    assert "4 of 8 cores are near no GPU" in sh.run("rankrun", "--topology", "machine.xml").err
    assert '"notes":["4 of 8' in sh.run("rankrun", "--topology", "machine.xml", "--json").out
