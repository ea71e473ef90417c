"""The NVML path from end to end, against the stand-in."""

import json

import pytest
from harness import BUILD, require, wait_until

SHOW = ["sh", "-c", 'echo "$RANKRUN_RANK $CUDA_VISIBLE_DEVICES"']
HEALTH_CALLS = {
    "nvmlDeviceGetFieldValues",
    "nvmlDeviceGetTotalEccErrors",
    "nvmlDeviceGetRemappedRows",
    "nvmlDeviceGetGpuFabricInfo",
    "nvmlDeviceGetSupportedEventTypes",
    "nvmlDeviceRegisterEvents",
}


def seen(done):
    return [line.split()[1] for line in sorted(done.out.splitlines())]


def test_the_declarations_match_nvidias_header(sh):
    require((BUILD / "tests/bin/nvml-header-check").exists(), "nvml.h; configure with RANKRUN_NVML_INCLUDE")
    assert sh.run("nvml-header-check").out.endswith(" checked, 0 differ\n")


def test_one_rank_for_each_gpu(sh, gpus):
    done = sh.run("rankrun", *SHOW, env=gpus.env)
    assert (seen(done), done.err) == (["0", "1", "2", "3"], "")


def test_uuids_and_prefixes(sh, gpus):
    env = gpus.env | {"CUDA_VISIBLE_DEVICES": f"{gpus.uuid(3)},{gpus.uuid(1)[:12]}"}
    assert seen(sh.run("rankrun", *SHOW, env=env)) == [gpus.uuid(3), gpus.uuid(1)]
    assert seen(sh.run("rankrun", "-g", gpus.uuid(2)[:12], *SHOW, env=gpus.env)) == [gpus.uuid(2)]
    assert "is not in CUDA_VISIBLE_DEVICES" in sh.run("rankrun", "-g", 0, *SHOW, env=env, code=125).err


def test_mig_instances(sh, gpus, dry_run):
    instances = gpus.mig(1, 3)
    assert seen(sh.run("rankrun", "-g", 1, *SHOW, env=gpus.env)) == instances
    [rank] = dry_run(env=gpus.env | {"CUDA_VISIBLE_DEVICES": instances[2]})
    assert rank["gpus"] == [{"index": 1, "pci": gpus.pci(1), "uuid": instances[2]}]


@pytest.mark.parametrize("inherited", [False, True])
def test_a_lost_gpu_does_not_hide_the_rest(sh, gpus, inherited):
    gpus.lose(1)
    env = gpus.env | {"CUDA_VISIBLE_DEVICES": ",".join(map(gpus.uuid, range(4))) if inherited else None}
    done = sh.run("rankrun", *SHOW, env=env)
    assert sorted(seen(done)) == sorted(map(gpus.uuid, [0, 2, 3]))
    [warning] = done.err.splitlines()
    assert warning.startswith("rankrun: ") and "GPU 1 is left out: it is lost" in warning


def test_a_job_with_no_healthy_gpu_does_not_start(sh, gpus):
    gpus.set(2, recovery=1)
    done = sh.run("rankrun", "-g", 2, *SHOW, env=gpus.env, code=125)
    assert done.out == "" and "GPU 2: it needs a reset" in done.err


def test_unlike_gpus_are_noticed(sh, gpus):
    gpus.set(0, name="Another_Model")
    done = sh.run("rankrun", *SHOW, env=gpus.env | {"CUDA_VISIBLE_DEVICES": "2,0"})
    assert seen(done) == ["2", "0"] and "set CUDA_DEVICE_ORDER=PCI_BUS_ID" in done.err


def test_sets_follow_nvlink(gpus, dry_run):
    gpus.nvlink(0, 3, links=2)
    gpus.nvlink(1, 2, links=2)
    ranks = dry_run("--gpus-per-rank", 2, env=gpus.env)
    assert [rank["env"]["CUDA_VISIBLE_DEVICES"] for rank in ranks] == ["0,3", "1,2"]


@pytest.mark.parametrize(("error", "says"), [(9, None), (18, "differ in version")])
def test_only_a_broken_driver_is_worth_a_word(sh, gpus, error, says):
    gpus.fail_init(error)
    done = sh.run("rankrun", "-n", 1, "echo", "ran", env=gpus.env)
    assert done.out == "ran\n"
    assert says in done.err if says else done.err == ""


def test_a_launch_asks_only_what_it_needs(sh, gpus):
    sh.run("rankrun", "-g", "0,1", "true", env=gpus.logging_env)
    calls = gpus.calls()
    # The stand-in's GPUs are not in sysfs, so NVML is asked for their CPUs as well.
    each = ["HandleByIndex_v2", "PciInfo_v3", "UUID", "MigMode", "CpuAffinity"]
    expected = {"nvmlInit_v2": 1, "nvmlDeviceGetCount_v2": 1} | {f"nvmlDeviceGet{name}": 4 for name in each}
    expected |= {f"open:{gpu}": 1 for gpu in range(4)}
    watching = HEALTH_CALLS | {
        "nvmlEventSetCreate",
        "nvmlEventSetWait_v2",
        "nvmlEventSetFree",
        "nvmlShutdown",
    }
    assert {name: count for name, count in calls.items() if name not in watching} == expected
    assert calls["nvmlDeviceRegisterEvents"] == 2


def test_nvml_is_not_opened_when_every_gpu_is_hidden(sh, gpus):
    sh.run("rankrun", "true", env=gpus.logging_env | {"CUDA_VISIBLE_DEVICES": ""})
    assert not gpus.calls()


def test_gpus_shows_what_is_known_and_says_what_is_not(sh, gpus):
    gpus.set(1, bare=1)
    gpus.lose(2)
    [instance] = gpus.mig(3, 1)
    good, bare, lost, split = json.loads(sh.run("rankrun-info", "gpus", "--json", env=gpus.env).out)["gpus"]
    facts = ["model", "memory_total", "memory_used", "utilization", "temperature", "healthy"]
    assert [good[key] for key in facts] == ["Stand-in GPU", 16 << 30, 1 << 30, 12, 41, True]
    assert [bare[key] for key in facts] == [None] * 6
    assert (lost["healthy"], split["mig"]) == (False, [instance])
    lines = sh.run("rankrun-info", "gpus", env=gpus.env).out.splitlines()
    assert lines[1].endswith("ok") and "16384 MiB" in lines[1]
    assert lines[2].count("unknown") == 6
    assert "unhealthy: it is lost" in lines[3]


def test_topology_shows_the_links_and_the_ring(sh, gpus):
    for a, b in (0, 2), (2, 1), (1, 3), (3, 0):
        gpus.nvlink(a, b, links=2)
    lines = sh.run("rankrun-info", "topology", env=gpus.env).out.splitlines()
    assert ["0", "-", "system", "NV50", "NV50"] in [line.split() for line in lines]
    assert lines[-1] == "Best ring: 0 2 1 3"


def test_a_job_that_must_expect_a_gpu_does_not_run_without_one(sh, gpus):
    hidden = gpus.env | {"CUDA_VISIBLE_DEVICES": ""}
    assert "-n gpu was given, but no GPU" in sh.run("rankrun", "-n", "gpu", *SHOW, env=hidden, code=125).err
    for gpu in range(4):
        gpus.mig(gpu, 0)
    assert "in MIG mode and have no instances" in sh.run("rankrun", *SHOW, env=gpus.env, code=125).err
    assert sh.run("rankrun", "echo", "ran", env=hidden).out == "ran\n"


def test_torchrun_starts_no_rank_for_a_gpu_that_is_left_out(sh, gpus):
    gpus.set(1, recovery=1)
    done = sh.run("rankrun-torchrun", "--nproc-per-node", 4, "--no-python", *SHOW, env=gpus.env, code=125)
    assert done.out == "" and "unhealthy GPU 1" in done.err


def test_a_broken_driver_does_not_turn_a_rank_for_each_gpu_into_one_rank(sh, gpus):
    gpus.fail_init(18)
    done = sh.run("rankrun", "echo", "ran", env=gpus.env, code=125)
    assert done.out == "" and "differ in version" in done.err and "give -n" in done.err


@pytest.mark.parametrize("kind", ["index", "uuid", "mig"])
def test_only_the_jobs_gpus_are_opened(sh, gpus, kind):
    name = {"index": "2", "uuid": gpus.uuid(2)}.get(kind) or gpus.mig(2, 3)[1]
    for other in 0, 1, 3:
        gpus.set(other, hang="all")
    done = sh.run("rankrun", *SHOW, env=gpus.logging_env | {"CUDA_VISIBLE_DEVICES": name})
    assert (seen(done), done.err, gpus.opened()) == ([name], "", [2])


def test_indices_keep_cudas_order_where_the_other_models_are_unknown(gpus, dry_run):
    gpus.set(0, name="Another_Model")
    [rank] = dry_run(env=gpus.env | {"CUDA_VISIBLE_DEVICES": "2"})
    assert rank["env"]["CUDA_VISIBLE_DEVICES"] == "2" and "CUDA_DEVICE_ORDER" not in rank["env"]


def test_the_start_waits_for_the_nvlink_fabric(sh, gpus):
    gpus.set(0, fabric=2)
    job = sh.start("rankrun", "-g", 0, *SHOW, env=gpus.logging_env | {"RANKRUN_NVML_TIMEOUT": "1h"})
    wait_until(lambda: gpus.calls()["nvmlDeviceGetGpuFabricInfo"] > 1, "the wait")
    gpus.set(0, fabric=3)
    assert seen(job.finish()) == ["0"]


def test_no_rank_starts_where_the_fabric_stays_down(sh, gpus):
    gpus.set(0, fabric=2)
    done = sh.run("rankrun", "-g", 0, *SHOW, env=gpus.env | {"RANKRUN_NVML_TIMEOUT": "2s"}, code=125)
    assert done.out == "" and "waits for the NVLink fabric manager" in done.err


def test_the_drop_ins_hide_only_the_unhealthy_gpu(sh, gpus):
    gpus.set(1, remap_failed=1)
    assert seen(sh.run("rankrun-mpirun", "-np", 1, *SHOW, env=gpus.env)) == ["0,2,3"]


@pytest.mark.parametrize("health", ["warn", "off"])
def test_a_gpu_that_cannot_be_opened_is_named_under_every_setting(sh, gpus, health):
    gpus.lose(1)
    said = sh.run("rankrun", "--gpu-health", health, "-n", 4, *SHOW, env=gpus.env, code=125).err
    assert "cannot open GPU 1" in said and "is used although" not in said


def test_the_shortest_job_hears_what_the_first_check_has_found(sh, gpus):
    gpus.set(0, fabric=3, fabric_error=999)
    gpus.mig(3, 0)
    said = sh.run("rankrun", "true", env=gpus.env).err
    assert "failed to join its NVLink fabric" in said and "GPU 3 is left out: it is in MIG mode" in said


def test_a_uuid_may_be_that_of_the_lost_gpu(sh, gpus):
    gpus.lose(0)
    assert "GPU 0 gave no UUID" in sh.run("rankrun", "-g", gpus.uuid(0), "true", env=gpus.env, code=125).err
