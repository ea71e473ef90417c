"""What ranks really get on this machine, as rankrun-info reads it back."""

import os

import pytest
from harness import json_lines, require
from placement.hwloc_xml import cpu_set

BINDING = ["rankrun-info", "binding", "--json"]
CPUS = os.sched_getaffinity(0)
UNHIDE = {"CUDA_VISIBLE_DEVICES": None}


@pytest.fixture(autouse=True)
def hide_real_gpus(sh):
    sh.env["CUDA_VISIBLE_DEVICES"] = ""


def bindings(done):
    return sorted(json_lines(done.out), key=lambda report: report["rank"])


def test_ranks_have_what_the_plan_says(sh, dry_run, info):
    planned = dry_run("-n", 2)
    actual = bindings(sh.run("rankrun", "-n", 2, *BINDING))
    assert [report["cpus"] for report in actual] == [rank["cpus"] for rank in planned]
    first, second = (cpu_set(report["cpus"]) for report in actual)
    assert first | second == CPUS
    assert first.isdisjoint(second) == (info("binding")["cores"] > 1)


def test_an_inherited_cpuset_is_never_left(sh, gpus):
    inside, near = max(CPUS), max(CPUS) + 4096
    gpus.set(0, cpus=near)
    gpus.set(1, cpus=inside)
    done = sh.run("taskset", "-c", inside, "rankrun", "-g", "0,1", *BINDING, env=gpus.env | UNHIDE)
    assert [(report["cpus"], report["remote"]) for report in bindings(done)] == [
        (str(inside), True),
        (str(inside), False),
    ]
    assert done.err == ""


@pytest.mark.parametrize(
    ("choice", "policy"),
    [
        ([], "preferred"),
        (["--bind-to", "memory"], "bind"),
        (["--bind-to", "cpu"], "default"),
        (["--bind-to", "none"], "default"),
    ],
)
def test_memory_policies(sh, info, choice, policy):
    if info("binding")["memory_policy"] != "default":
        pytest.skip("this container refuses memory policies, or sets one")
    [report] = bindings(sh.run("rankrun", "-n", 1, "--cpus-per-rank", 1, *choice, *BINDING))
    assert report["memory_policy"] == policy
    unbound = choice[1:] in (["memory"], ["none"])
    assert cpu_set(report["cpus"]) == CPUS if unbound else report["cores"] == 1


@pytest.mark.parametrize(("call", "name"), [("set_mempolicy", "memory"), ("sched_setaffinity", "cpu")])
def test_a_refused_binding_is_skipped_warned_of_or_fatal(sh, call, name):
    launch = ["refuse-syscall", call, "rankrun", "-n", 2]
    default = sh.run(*launch, "echo", "ran")
    assert (default.out, default.err) == ("ran\n" * 2, "")

    named = sh.run(*launch, "--bind-to", name, "echo", "ran")
    [warning] = named.err.splitlines()
    assert named.out == "ran\n" * 2
    assert warning.startswith("rankrun: ") and f"{call}: Operation not permitted" in warning

    for choice in ["--cpus-per-rank", 1], ["--bind-to", name]:
        strict = sh.run(*launch, *choice, "--bind-strict", "echo", "ran", code=125)
        assert strict.out == "" and call in strict.err


def test_discovery_loads_no_plugin_and_scans_no_pci(sh, tmp_path):
    require(sh.run("sh", "-c", "command -v strace", code=None).out, "strace")
    # LeakSanitizer cannot run under a tracer.
    sh.run(
        "strace",
        "-f",
        "-o",
        "trace",
        "-e",
        "trace=file",
        "rankrun",
        "true",
        env={"ASAN_OPTIONS": "detect_leaks=0"},
    )
    trace = (tmp_path / "trace").read_text()
    assert "sys/devices/system/cpu" in trace
    for path in "/hwloc/hwloc_", "sys/bus/pci", "sys/class/infiniband":
        assert path not in trace


def test_binding_is_one_line_for_each_rank(sh, gpus):
    lines = sorted(
        sh.run("rankrun", "-g", "3,1", "rankrun-info", "binding", env=gpus.env | UNHIDE).out.splitlines()
    )
    assert [line.split(" on ")[0] for line in lines] == ["rank 0", "rank 1"]
    assert f"GPU 3 at {gpus.pci(3)}" in lines[0]


@pytest.mark.parametrize("arguments", [[], ["nonsense"], ["gpus", "--nonsense"], ["topology", "--topology"]])
def test_usage_errors_of_rankrun_info(sh, arguments):
    [line] = sh.run("rankrun-info", *arguments, code=125).err.splitlines()
    assert line.startswith("rankrun-info: ") and line.endswith("see rankrun-info --help")


def test_rankrun_info_gives_its_version_and_notices_a_full_disk(sh):
    assert sh.run("rankrun-info", "--version").out.startswith("rankrun-info 0.")
    with open("/dev/full", "w") as full:
        assert "cannot write" in sh.run("rankrun-info", "binding", stdout=full, code=125).err
