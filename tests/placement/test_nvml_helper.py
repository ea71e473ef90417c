"""NVML runs in a helper process, so that a driver which blocks or crashes spares the launcher."""

import json
import os
import signal
from pathlib import Path

import pytest
from harness import wait_until
from launching import IDLE, Report, await_output

SHOW = ["sh", "-c", 'echo "$CUDA_VISIBLE_DEVICES"']
SOON = {"RANKRUN_NVML_TIMEOUT": "2s"}
NEVER = {"RANKRUN_NVML_TIMEOUT": "1h"}


def helpers_of(sh, job):
    return [int(pid) for pid in sh.run("pgrep", "-P", job.pid, "rankrun-nvml", code=None).out.split()]


@pytest.mark.parametrize(
    ("key", "call", "says"),
    [
        ("hang", "all", "NVML did not answer within 2"),
        ("hang", "nvmlDeviceGetRemappedRows", "NVML did not answer within 2"),
        ("hang", "nvmlDeviceRegisterEvents", "NVML did not answer within 2"),
        ("crash", "all", "NVML crashed"),
    ],
)
def test_a_gpu_that_gives_no_answer_is_left_out(sh, gpus, key, call, says):
    gpus.set(1, **{key: call})
    done = sh.run("rankrun", *SHOW, env=gpus.env | SOON)
    assert sorted(gpus.indices(",".join(done.out.split()))) == [0, 2, 3]
    assert f"GPU 1 is left out: {says}" in done.err


def test_a_driver_that_is_stuck_as_a_whole_is_waited_for_once(sh, gpus):
    gpus.add_line("stuck")
    done = sh.run("rankrun", *SHOW, env=gpus.logging_env | SOON, code=125)
    assert (
        "waiting for NVIDIA's driver" in done.err
        and "does not work (NVML did not answer within 2" in done.err
    )
    assert gpus.calls()["blocked"] == 1


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_the_wait(sh, gpus, number):
    gpus.set(0, hang="all")
    report = Report(sh)
    job = sh.start("rankrun", *report.option, *SHOW, env=gpus.logging_env | NEVER)
    wait_until(lambda: gpus.calls()["blocked"], "the call")
    [helper] = wait_until(lambda: helpers_of(sh, job), "the helper")
    job.send_signal(number)
    assert f"got {number.name}" in job.finish(128 + number).err
    assert not Path(f"/proc/{helper}").exists()
    assert report.events()[-1]["code"] == 128 + number


def test_nothing_waits_on_after_a_kill(sh, gpus):
    gpus.set(0, hang="all")
    job = sh.start("rankrun", *SHOW, env=gpus.logging_env | NEVER)
    wait_until(lambda: gpus.calls()["blocked"], "the call")
    job.kill()
    sh.assert_nothing_left()


def test_the_jobs_time_limit_ends_the_wait(sh, gpus):
    gpus.set(0, hang="all")
    report = Report(sh)
    for _ in range(5):
        sh.run("rankrun", *report.option, "true")
        done = sh.run("rankrun", "--timeout", "100ms", *report.option, *SHOW, env=gpus.env | NEVER, code=124)
        assert "while waiting for NVIDIA's driver" in done.err and report.events()[-1]["code"] == 124


def test_a_malformed_limit_is_refused(sh, gpus):
    done = sh.run("rankrun", *SHOW, env=gpus.env | {"RANKRUN_NVML_TIMEOUT": "soon"}, code=125)
    assert "RANKRUN_NVML_TIMEOUT" in done.err


def test_a_thread_of_nvml_takes_none_of_the_launchers_signals(sh, gpus):
    gpus.add_line("thread")
    assert len(sh.run("rankrun", *SHOW, env=gpus.env).out.split()) == 4


def test_the_other_gpus_are_still_watched_after_a_call_has_blocked(sh, gpus):
    job = await_output(sh.start("rankrun", *IDLE, env=gpus.env | SOON), "up", 4)
    gpus.set(1, hang="all", recovery=1)
    wait_until(lambda: "NVML did not answer within" in job.err and "gone unseen" in job.err, "the sign")
    assert job.poll() is None, "the GPU's rank may be unharmed"
    gpus.lose(3)
    assert "lost GPU 3" in job.finish(125).err


@pytest.mark.slow
def test_a_restart_waits_for_the_verdict_on_a_gpu_that_blocks(sh, gpus):
    report = Report(sh)
    rank = "[ $RANKRUN_ATTEMPT = 1 ] || { echo up; until [ -e fail ]; do sleep 0.01; done; exit 1; }"
    line = ["rankrun", "-n", 1, "--on-failure", "restart", *report.option, "sh", "-c", rank]
    job = await_output(sh.start(*line, env=gpus.env | {"RANKRUN_NVML_TIMEOUT": "4s"}), "up", 1)
    [first] = report.wait("rank_started")[0]["gpu_uuids"]
    gpus.set(gpus.indices(first)[0], hang="nvmlDeviceGetFieldValues")
    (sh.folder / "fail").touch()
    job.finish(0, limit=120)
    assert report.events("rank_started")[1]["gpu_uuids"] != [first]


def test_a_helper_that_is_killed_is_replaced_and_none_outlives_the_job(sh, gpus):
    job = await_output(sh.start("rankrun", *IDLE, env=gpus.env), "up", 4)
    [first] = helpers_of(sh, job)
    os.kill(first, signal.SIGKILL)
    [second] = wait_until(lambda: set(helpers_of(sh, job)) - {first}, "another helper")
    gpus.lose(2)
    done = job.finish(125)
    assert "lost GPU 2" in done.err and "NVML" not in done.err
    assert not Path(f"/proc/{second}").exists()


def test_without_a_driver_there_is_no_helper(sh):
    if json.loads(sh.run("rankrun-info", "gpus", "--json").out)["gpus"]:
        pytest.skip("this machine has a GPU")
    sh.run(
        "strace",
        "-f",
        "-e",
        "trace=execve",
        "-o",
        "calls",
        "rankrun",
        "true",
        env={"ASAN_OPTIONS": "detect_leaks=0"},
    )
    calls = (sh.folder / "calls").read_text()
    assert '["true"]' in calls and "--nvml-helper" not in calls


def test_rankrun_info_shows_a_gpu_that_blocks(sh, gpus):
    gpus.set(2, hang="nvmlDeviceGetTemperature")
    shown = json.loads(sh.run("rankrun-info", "gpus", "--json", env=gpus.env | SOON).out)["gpus"]
    assert [gpu["healthy"] for gpu in shown] == [True, True, False, True]


def test_a_short_stall_of_the_driver_does_not_end_a_job_that_restarts(sh, gpus):
    rank = "[ $RANKRUN_ATTEMPT = 1 ] || { echo up; until [ -e fail ]; do sleep 0.01; done; exit 1; }"
    job = await_output(
        sh.start("rankrun", "--on-failure", "restart", "sh", "-c", rank, env=gpus.env | SOON), "up", 4
    )
    gpus.set(1, hang="all")
    (sh.folder / "fail").touch()
    wait_until(lambda: "NVML did not answer" in job.err, "the sign")
    gpus.set(1, hang=None)
    job.finish(0)
