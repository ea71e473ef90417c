"""What stalls holds up only those who need it: not the link, signals or time limits."""

import contextlib
import ctypes
import fcntl
import os
import shutil
import signal

import pytest
from harness import json_lines, require, wait_until
from launching import Report, await_output, parent_of, start_launchers, state_of

QUICK_LINK = {"RANKRUN_LINK_TIMEOUT": "1s"}
# Rank 1 says when the link's time-out has passed three times over.
OUTLAST = "if [ $RANK = 1 ]; then sleep 3; echo outlasted; else {}; fi"
LINES = 1_000_000  # more than the pipes and rankrun hold


@pytest.fixture
def stalled_log(sh):
    """logs/rank-0.out, open, and not read unless the test does."""
    (sh.folder / "logs").mkdir()
    os.mkfifo(sh.folder / "logs/rank-0.out")
    with open(os.open(sh.folder / "logs/rank-0.out", os.O_RDONLY | os.O_NONBLOCK), "rb") as log:
        os.set_blocking(log.fileno(), True)
        yield log


def test_a_stalled_output_file_slows_only_its_rank(sh, stalled_log):
    rank = OUTLAST.format(f"seq {LINES}; touch written")
    jobs = start_launchers([sh] * 2, "-n", 1, "--output-dir", "logs", "sh", "-c", rank, env=QUICK_LINK)
    await_output(jobs[1], "outlasted")
    assert not (sh.folder / "written").exists()
    assert len(stalled_log.read().splitlines()) == LINES
    assert [job.finish().err for job in jobs] == ["", ""]


@pytest.mark.parametrize(("limit", "code"), [([], 143), (["--timeout", "5s"], 124)])
def test_a_stalled_output_file_does_not_hold_the_end_up(sh, stalled_log, limit, code):
    options = ["-n", 2, "--grace", 1, "--output-dir", "logs", *limit]
    job = await_output(sh.start("rankrun", *options, "sh", "-c", OUTLAST.format("exec yes")), "outlasted")
    if not limit:
        job.terminate()
    assert "dropped output" in job.finish(code).err
    sh.assert_nothing_left()


def test_a_stalled_reader_of_the_report_loses_nothing(sh):
    reader, writer = os.pipe()
    os.write(writer, b"\n" * fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ))
    command = ["--report", "/dev/stdout", "sh", "-c", OUTLAST.format("true") + " >&2"]
    jobs = start_launchers([sh] * 2, "-n", 1, *command, env=QUICK_LINK, stdout=writer)
    os.close(writer)
    wait_until(lambda: "outlasted" in jobs[1].err or jobs[1].poll() is not None, "rank 1")
    with open(reader) as pipe:
        events = json_lines(pipe.read())
    assert [event["event"] for event in events].count("rank_exited") == 2 and events[-1]["code"] == 0
    assert [job.finish().err for job in jobs] == ["", "outlasted\n"]


def test_a_program_that_is_slow_to_load_does_not_hold_its_launcher_up(sh):
    shutil.copy("/bin/true", sh.folder / "slow")
    report = Report(sh)
    meet = ["-N", 2, "-d", "meet", "--interface", "lo", "-n", 1]
    before = signal.signal(signal.SIGIO, signal.SIG_IGN)
    try:
        with open(sh.folder / "slow") as held:  # an exec waits for the lease, as for a file server
            fcntl.fcntl(held, fcntl.F_SETLEASE, fcntl.F_WRLCK)
            jobs = [
                sh.start("rankrun", *meet, "--node-rank", index, *command, env=QUICK_LINK)
                for index, command in enumerate(
                    [[*report.option, "./slow"], ["sh", "-c", OUTLAST.format(":")]]
                )
            ]
            await_output(jobs[1], "outlasted")
            assert 0 not in [event["rank"] for event in report.events("rank_exited")]
    finally:
        signal.signal(signal.SIGIO, before)
    assert [job.finish().err for job in jobs] == ["", ""]


def outlast_the_link(sh, jobs):
    sh.run("rankrun", "--timeout", "3s", "sleep", 600, code=124)
    assert [job.poll() for job in jobs] == [None, None], jobs[0].err


@contextlib.contextmanager
def traced(tasks):
    """Stops these threads. If one is killed meanwhile, it stays, since its tracer does not collect it."""
    seize, interrupt, detach, any_task = 0x4206, 0x4207, 17, 0x40000000
    ptrace = ctypes.CDLL(None).ptrace
    ptrace.argtypes = [ctypes.c_long] * 4
    for task in tasks:
        require(ptrace(seize, task, 0, 0) == 0, "the right to trace a process")
        ptrace(interrupt, task, 0, 0)
        os.waitpid(task, any_task)
    try:
        yield
    finally:
        for task in tasks:
            if ptrace(detach, task, 0, 0) != 0:
                os.waitpid(task, any_task)


def start_restarting_job(sh, report, first_attempt):
    rank = f"[ $RANKRUN_ATTEMPT = 0 ] || exec touch again-$RANK; {first_attempt}; exec sleep 600"
    options = ["-n", 1, "--on-failure", "restart", "--grace", "100ms", *report.option]
    return start_launchers([sh] * 2, *options, "sh", "-c", rank, env=QUICK_LINK)


def test_a_process_that_outlasts_sigkill_does_not_hold_its_launcher_up(sh):
    report, path = Report(sh), sh.folder / "child-1"
    jobs = start_restarting_job(sh, report, "sleep 600 & echo $! >child-$RANK")
    child = int(wait_until(lambda: path.exists() and path.read_text(), "the child"))
    with traced([child]):
        os.kill(report.pids(2)[0], signal.SIGKILL)
        wait_until(lambda: state_of(child) == "Z", "the child to be killed")
        outlast_the_link(sh, jobs)
    assert [job.finish().returncode for job in jobs] == [0, 0] and report.failures() == [(0, "signal")]


def test_a_stuck_pmix_library_does_not_hold_its_launcher_up(sh):
    report = Report(sh)
    jobs = start_restarting_job(sh, report, "pmix-client >/dev/null; touch served-$RANK")
    wait_until(lambda: len(list(sh.folder.glob("served-*"))) == 2, "the clients")
    pids = report.pids(2)
    agent = parent_of(pids[1])
    threads = [int(task) for task in os.listdir(f"/proc/{agent}/task") if int(task) != agent]
    with traced(threads):
        os.kill(pids[0], signal.SIGKILL)
        report.wait("job_ended")
    assert [job.finish().returncode for job in jobs] == [0, 0] and report.failures() == [(0, "signal")]


def test_a_node_check_that_is_slow_to_load_does_not_hold_its_launcher_up(sh):
    shutil.copy("/bin/true", sh.folder / "slow")
    meet = ["-N", 2, "-d", "meet", "--interface", "lo", "-n", 1]
    before = signal.signal(signal.SIGIO, signal.SIG_IGN)
    try:
        with open(sh.folder / "slow") as held:
            fcntl.fcntl(held, fcntl.F_SETLEASE, fcntl.F_WRLCK)
            jobs = [
                sh.start(
                    "rankrun", *meet, "--node-rank", index, "--node-check", check, "true", env=QUICK_LINK
                )
                for index, check in enumerate(["touch checked", "./slow"])
            ]
            wait_until((sh.folder / "checked").exists, "the checks")
            outlast_the_link(sh, jobs)
    finally:
        signal.signal(signal.SIGIO, before)
    assert [job.finish().err for job in jobs] == ["", ""]
