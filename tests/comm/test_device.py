"""Device memory, through the stand-in for libcuda: any touch of its memory by the host is a crash."""

import os
import sys

import pytest
from harness import BUILD, SOURCE, json_lines, require

STAND_IN = BUILD / "tests/lib/cuda-stand-in"


@pytest.fixture
def stand_in(sh):
    require(STAND_IN.is_dir(), "a build with the CUDA Toolkit")
    # A UCX that has CUDA support would ask the stand-in for more than it has.
    sh.env["UCX_MODULES"] = "^cuda"
    sh.env["LD_LIBRARY_PATH"] = ":".join(filter(None, [str(STAND_IN), sh.env.get("LD_LIBRARY_PATH")]))


def test_messages_are_staged(stand_in, run_case):
    run_case(2, "device_messages")


@pytest.mark.parametrize("ranks", [1, 2, 7])
def test_collectives_take_any_mix_of_host_and_device_memory(stand_in, run_case, ranks):
    run_case(ranks, "collectives", ranks, "sysv", "device")


@pytest.mark.parametrize(
    "test", ["wireup", "latency", "bandwidth", "putget", "allreduce", "alltoall", "recovery"]
)
def test_the_benchmarks_run_on_device_memory(stand_in, sh, test):
    bench = ["rankrun-bench", test, "--memory", "cuda", "--bytes", 40000, "--seconds", 0.01, "--json"]
    job = sh.run("rankrun", "-n", 2, *bench)
    assert [(r["memory"], r["verified"]) for r in json_lines(job.out)] == [("cuda", True)]
    assert job.err == ""


def test_a_rank_opens_the_device_that_it_is_given(stand_in, sh):
    env = {"STAND_IN_DEVICES": 3, "RANKRUN_DEVICE": 2}
    [opened] = json_lines(sh.run("rankrun-bench", "devices", "--json", env=env).out)
    assert (opened["device"], opened["pci"]) == (2, "0000:1c:00.0")
    assert opened["uuid"] == "GPU-a2a2a2a2-a2a2-a2a2-a2a2-a2a2a2a2a2a2"


@pytest.mark.parametrize(
    ("device", "message"),
    [(3, "no CUDA device 3"), ("x", "RANKRUN_DEVICE=x is not"), (None, "set RANKRUN_DEVICE")],
)
def test_a_wrong_or_missing_device_is_named(stand_in, sh, device, message):
    env = {"STAND_IN_DEVICES": 3, "RANKRUN_DEVICE": device}
    assert message in sh.run("rankrun-bench", "wireup", "--memory", "cuda", env=env, code=1).err


def test_a_driver_without_devices_is_no_obstacle(stand_in, run_case):
    run_case(2, "no_device", env={"STAND_IN_DEVICES": 0})


def test_without_a_gpu_only_cuda_memory_is_refused(sh, run_case):
    sh.env["CUDA_VISIBLE_DEVICES"] = ""
    run_case(2, "no_device")
    job = sh.run("rankrun-bench", "allreduce", "--memory", "cuda", code=125)
    assert job.err.startswith("rankrun-bench: --memory cuda needs a GPU, but ")


@pytest.mark.slow
def test_gpu_check_gives_a_verdict_for_each_check(stand_in, sh):
    uuids = [f"GPU-{b * 4}-{b * 2}-{b * 2}-{b * 2}-{b * 6}" for b in ("a0", "a1")]
    cpus = ",".join(map(str, os.sched_getaffinity(0)))
    (sh.folder / "nvml").write_text(
        f"gpu uuid={uuids[0]} pci=0000:1a:00.0 name=A fabric=3 cpus={cpus}\n"
        f"gpu uuid={uuids[1]} pci=0000:1b:00.0 name=A fabric=3 cpus={cpus}\n"
    )
    programs = sh.folder / "bin"  # apart from the examples, since NCCL needs the real driver
    programs.mkdir()
    for name in ("rankrun", "rankrun-info", "rankrun-bench"):
        (programs / name).symlink_to(BUILD / "bin" / name)
    smi = programs / "nvidia-smi"
    smi.write_text(f"#!/bin/sh\necho 0, {uuids[0]}, 00000000:1A:00.0; echo 1, GPU-other, 00000000:1B:00.0\n")
    smi.chmod(0o755)
    sh.env["LD_LIBRARY_PATH"] += f":{BUILD}/tests/lib"
    env = {"FAKE_NVML": sh.folder / "nvml", "STAND_IN_DEVICES": 2}

    heading, _, table = sh.run(
        sys.executable, SOURCE / "scripts/gpu-check", programs, env=env, code=1, limit=120
    ).out.partition("\n\n")
    verdicts = {line[6:31].strip(): line[:4] for line in table.splitlines()}
    assert "GPUs: A, A" in heading and "GPU-other" in table.splitlines()[0]
    assert [name for name, verdict in verdicts.items() if verdict == "FAIL"] == ["discovery"], table
    passed = {name for name, verdict in verdicts.items() if verdict == "PASS"}
    assert {
        "health",
        "NVLink fabric",
        "NVML's helper",
        "start",
        "cost of health checks",
        "near cores",
        "device, as mpirun",
        "device, as torchrun",
        "a rank on each GPU",
        "restart",
    } <= passed
    assert len(passed) >= 12 and verdicts["torch with NCCL"] == "SKIP", table


def test_gpu_check_needs_a_gpu(sh):
    job = sh.run(SOURCE / "scripts/gpu-check", BUILD / "bin", env={"CUDA_VISIBLE_DEVICES": ""}, code=2)
    assert "there is no GPU to check" in job.err
