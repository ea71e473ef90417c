"""Launchers that come and go within -N MIN:MAX, or torchrun's --nnodes."""

import os
import signal

import pytest
from harness import free_port, wait_until
from launching import Report, parent_of, state_of

RANK = ["sh", "-c", "until [ -e done ]; do sleep .02; done"]


@pytest.fixture(params=["folder", "address"])
def launcher(request, sh):
    """Starts the one with that --node-rank."""
    meet = ["-d", "meet"] if request.param == "folder" else ["--coord-addr", f"127.0.0.1:{free_port()}"]

    def start(index, *words):
        options = [
            "-N",
            "2:3",
            "--node-rank",
            index,
            *meet,
            "--interface",
            "lo",
            "-n",
            2,
            "--on-failure",
            "restart",
        ]
        return sh.start(
            "rankrun",
            *options,
            *words,
            *RANK,
            env={
                "RANKRUN_TOKEN": "a-long-enough-secret",
                "RANKRUN_LINK_TIMEOUT": "3s",
                "RANKRUN_JOB_ID": "ours",
            },
        )

    return start


def sizes(report):
    return [event["ranks"] for event in report.events() if event["event"] in ("job_started", "job_restarted")]


def finish(sh, jobs):
    (sh.folder / "done").touch()
    for job in jobs:
        job.finish()
    sh.assert_nothing_left()
    assert not (sh.folder / "meet/rankrun-roll").exists()


def test_a_launcher_that_returns_joins_at_the_next_restart_and_one_too_many_is_a_spare(sh, launcher):
    report = Report(sh)
    jobs = [launcher(index, *report.option) for index in range(3)]
    report.wait("rank_started", 6)
    jobs[2].terminate()
    assert "left the job" in jobs[2].finish(143).err
    pids = report.pids(10)
    jobs[2] = launcher(2)
    report.wait("node_joined")
    os.kill(pids[0], signal.SIGKILL)
    report.wait("rank_started", 16)
    jobs.append(launcher(3))
    wait_until(lambda: "it waits as a spare" in jobs[0].err, "the spare")
    jobs.pop(1).kill()
    report.wait("rank_started", 22)
    assert sizes(report) == [6, 4, 6, 6]
    assert "has grown from 4 to 6 ranks" in jobs[0].err
    finish(sh, jobs)


def test_below_the_least_it_waits_for_a_launcher(sh, launcher):
    report = Report(sh)
    jobs = [launcher(index, *report.option) for index in range(3)]
    report.wait("rank_started", 6)
    while len(jobs) > 1:
        jobs.pop().kill()
    wait_until(lambda: "1 node with 2 ranks is too few; waiting" in jobs[0].err, "it to wait")
    assert "cannot run 'no-such-program'" in launcher(1, "no-such-program").finish(127).err + jobs[0].err
    started = len(report.events("rank_started"))
    jobs.append(launcher(1))
    report.wait("rank_started", started + 4)
    assert sizes(report)[-1] == 4
    finish(sh, jobs)


@pytest.mark.parametrize("launcher", ["folder"], indirect=True)
def test_node_0_returns_to_its_successor(sh, launcher):
    report = Report(sh)
    jobs = [launcher(index, "--failover", *report.option) for index in range(3)]
    agent = parent_of(report.pids(6)[0])
    jobs[0].kill()
    wait_until(lambda: state_of(agent) in (None, "Z"), "the end of node 0's agent")
    assert not report.events("job_ended")
    jobs[0] = launcher(0, "--failover", *report.option)
    report.wait("job_restarted")
    report.wait("node_joined")
    wait_until(lambda: "takes over from launcher 0" in jobs[1].err, "the successor to say so")
    assert len(report.events("job_started")) == 1
    finish(sh, jobs)


def test_under_torchruns_line_a_latecomer_restarts_the_job_at_no_cost(sh):
    line = [
        "rankrun-torchrun",
        "--nnodes=1:2",
        "--rdzv-backend=c10d",
        f"--rdzv-endpoint=localhost:{free_port()}",
    ]
    report = Report(sh)
    line += ["--rdzv-conf=last_call_timeout=0.01", *report.option, "--no-python", *RANK]
    jobs = [sh.start(*line, env={"RANKRUN_TOKEN": "a-long-enough-secret"})]
    report.wait("rank_started")
    jobs.append(sh.start(*line, env={"RANKRUN_TOKEN": "a-long-enough-secret"}))
    report.wait("rank_started", 3)
    assert sizes(report) == [1, 2]
    finish(sh, jobs)
