"""--topology, on generated machines that are awkward in one way each, and on broken files."""

import pytest
from placement.hwloc_xml import gpu, machine, nic, nvswitch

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
