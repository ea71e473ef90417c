"""Final exit codes, the delay, a budget that refills, and the rules for unhealthy GPUs."""

import os
import signal

import pytest
from fake_gpus import FakeGpus
from harness import wait_until
from launching import IDLE, Report, await_output

RESTART = ["--on-failure", "restart"]
SHOW = ["sh", "-c", "echo up $RANKRUN_ATTEMPT $WORLD_SIZE $CUDA_VISIBLE_DEVICES; exec sleep 600"]


def test_a_final_code_lets_the_others_finish_saving(sh):
    script = "[ $RANK = 0 ] || { sleep .3; echo saved; }; exit 75"
    job = sh.run("rankrun", "-n", 2, *RESTART, "--no-restart-on", "2,64-78", "sh", "-c", script, code=75)
    assert job.out == "saved\n" and "code 75 is final" in job.err and "restarting" not in job.err


@pytest.mark.parametrize(("budget", "code"), [("1/100ms", 0), ("1/1h", 3)])
def test_the_budget_refills_during_the_delay(sh, budget, code):
    report = Report(sh)
    options = [*RESTART, "--max-failures", budget, "--restart-delay", "150ms", *report.option]
    sh.run("rankrun", *options, "sh", "-c", "[ $RANKRUN_ATTEMPT = 3 ] || exit 3", code=code)
    assert report.events("job_restarted")[0]["time"] - report.events("rank_failed")[0]["time"] >= 0.14


def test_a_signal_ends_the_delay(sh):
    job = sh.start("rankrun", *RESTART, "--restart-delay", "1h", "false")
    wait_until(lambda: "restarting with 1 rank in" in job.err, "the failure")
    job.terminate()
    job.finish(143)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--failover", "needs --on-failure restart"),
        ("--spare-nodes 1 --on-failure restart", "leaves none"),
        ("--max-failures 3/0", "more than 0"),
        ("--no-restart-on 0", "from 1 to 255"),
        ("-N 1:2", "is for launchers that you start"),
        ("--node-check false", "no node is left"),
        ("--node-check no-such-check", "cannot run 'no-such-check'"),
        ("--startup-timeout 200ms --node-check yes", "did not end within 200 ms"),
    ],
)
def test_mistakes_are_named(sh, words, cause):
    assert cause in sh.run("rankrun", *words.split(), "true", code=125).err
    sh.assert_nothing_left()


def test_a_draining_gpu_finishes_its_work_and_is_then_left_out(sh, tmp_path):
    gpus, report = FakeGpus(tmp_path, 2), Report(sh)
    options = [*RESTART, "--min-ranks", 1, *report.option]
    job = await_output(sh.start("rankrun", *options, *SHOW, env=gpus.env), "up", 2)
    gpus.set(0, recovery=5)
    gpus.set(1, recovery=4, ecc=1)
    wait_until(lambda: "will be left out at the next restart" in job.err and "IMEX" in job.err, "both signs")
    assert report.failures() == []
    os.kill(report.pids(2)[0], signal.SIGKILL)
    await_output(job, "up 1 1 0\n")
    wait_until(lambda: "the job now has 1 of its 2 ranks, since no healthy GPU" in job.err, "the notice")


@pytest.mark.parametrize("rule", ["warn", "off"])
def test_health_need_not_be_enforced(sh, tmp_path, rule):
    gpus = FakeGpus(tmp_path, 2)
    gpus.set(1, recovery=1)
    job = sh.run("rankrun", "--gpu-health", rule, "printenv", "CUDA_VISIBLE_DEVICES", env=gpus.env)
    assert sorted(job.out.split()) == ["0", "1"] and ("although it is unhealthy" in job.err) == (
        rule == "warn"
    )


def test_a_gpu_that_heals_is_dealt_again(sh, tmp_path):
    gpus, report = FakeGpus(tmp_path, 2), Report(sh)
    gpus.set(1, recovery=1)
    job = await_output(sh.start("rankrun", *RESTART, *report.option, *SHOW, env=gpus.env), "up 0 1 0")
    gpus.heal(1)
    report.wait("gpu_healed")
    os.kill(report.pids(1)[0], signal.SIGKILL)
    await_output(job, "up 1 2 1")


def test_a_spare_stands_in_for_a_node_that_is_short_of_gpus(sh, tmp_path):
    (tmp_path / "other").mkdir()
    gpus, report = [FakeGpus(tmp_path, 2), FakeGpus(tmp_path / "other", 2)], Report(sh)
    meet = ["-N", 2, "-d", "meet", "--interface", "lo", *RESTART, "--spare-nodes", 1, *report.option]
    jobs = [
        sh.start("rankrun", "--node-rank", index, *meet, *SHOW, env=each.env)
        for index, each in enumerate(gpus)
    ]
    await_output(jobs[0], "up", 2)
    gpus[0].lose(1)
    assert sorted(await_output(jobs[1], "up", 2).out.splitlines()) == ["up 1 2 0", "up 1 2 1"]


def test_a_restart_waits_for_the_gpus_memory(sh, tmp_path):
    gpus, report = FakeGpus(tmp_path, 1), Report(sh)
    job = await_output(
        sh.start("rankrun", *RESTART, "--report", report.path, *IDLE, env=gpus.logging_env), "up"
    )
    pid = report.pids(1)[0]
    gpus.set(0, users=pid)
    os.kill(pid, signal.SIGKILL)
    report.wait("rank_failed")
    looks = gpus.calls()["nvmlDeviceGetComputeRunningProcesses_v3"]
    wait_until(lambda: gpus.calls()["nvmlDeviceGetComputeRunningProcesses_v3"] > looks + 4, "several looks")
    assert report.events("job_restarted") == []
    gpus.set(0, users=None)
    await_output(job, "up", 2)
