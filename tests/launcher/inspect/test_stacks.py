"""rankrun-info stacks on one host, with and without what it needs."""

import os
import shutil
import signal
import sys
from pathlib import Path

import pytest
from harness import require, wait_until
from launching import IDLE, parent_of, python, state_of
from looking import Watched, functions, hanging

WRAPPER = ["sh", "-c", 'timeout 600 "$@" | cat', "sh"]
SCRIPT = """
import os, time
def think():
    while True:
        sum(range(50000))
        for _ in range(20000): pass
def rest():
    time.sleep(600)
print("up", flush=True)
think() if os.environ["RANK"] == "1" else rest()
"""


def settled(job, holds):
    """The groups, once the ranks have got to where they stay."""
    return wait_until(lambda: (groups := job.groups()) and holds(groups) and groups, "the ranks to settle")


def test_through_wrappers_to_the_process_that_works(sh):
    job = Watched(sh, "-n", 3, *WRAPPER, *hanging("openmpi"), "block", 1).until("at step 2")
    late, others = settled(job, lambda groups: len(groups) == 2)
    assert (late["ranks"], late["moving"], others["ranks"], others["moving"]) == ([1], False, [0, 2], False)
    assert functions(late) == ["read", "load_shard", "step", "main"] and "mpi_hang.c:" in late["frames"][1]
    assert functions(others) == ["MPI_Allreduce", "step", "main"]
    assert job.info("stacks").out.startswith("rank 1 (")


def test_pythons_frames_come_from_py_spy(sh):
    require(shutil.which("py-spy"), "py-spy")
    job = Watched(sh, "-n", 3, *python(SCRIPT)).until("up")
    busy, others = settled(job, lambda groups: len(groups) == 2 and groups[0]["moving"])
    assert busy["ranks"] == [1] and "think" in functions(busy)
    assert not others["moving"] and "rest" in functions(others)


def test_without_py_spy_it_says_how_to_get_it(sh):
    path = [each for each in sh.env["PATH"].split(":") if not Path(each, "py-spy").exists()]
    require(not Path(sys.executable).with_name("py-spy").exists(), "a Python without py-spy")
    job = Watched(sh, "-n", 1, *python(SCRIPT), env={"PATH": ":".join(path)}).until("up")
    shown = job.info("stacks")
    assert "python" in shown.out and "pip install py-spy" in shown.err


def test_where_tracing_is_forbidden_the_fences_tell(sh):
    rank = "echo up; [ $RANK = 1 ] && exec sleep 600; exec pmix-client"
    job = Watched(sh, "-n", 3, "sh", "-c", rank, launcher=["refuse-syscall", "ptrace", "rankrun"]).until("up")
    late, others = settled(job, lambda groups: len(groups) == 2 and "fence" in groups[1]["frames"][0])
    assert (late["ranks"], others["ranks"]) == ([1], [0, 2]) and "sleep" in late["frames"]
    assert "tracing is forbidden" in job.info("stacks").err


def test_a_stopped_rank_is_shown_so_and_stays_stopped(sh):
    job = Watched(sh, "-n", 3, *IDLE).until("up")
    settled(job, lambda groups: len(groups) == 1 and "sleep" in groups[0]["frames"][0])
    job.info("signal", "--ranks", 2, "STOP")
    wait_until(lambda: state_of(job.pids[2]) == "T", "the rank to stop")
    assert [(group["ranks"], group["frames"][0]) for group in job.groups()][0] == ([2], "stopped by a signal")
    wait_until(lambda: state_of(job.pids[2]) == "T", "the rank to be stopped still")


def test_a_look_interrupts_no_system_call(sh):
    program = """
import ctypes, select, signal
signal.signal(signal.SIGUSR1, lambda *_: None)
poller = select.epoll()
print("up", flush=True)
ctypes.CDLL(None).epoll_wait(poller.fileno(), ctypes.create_string_buffer(99), 1, -1)
print("woken")
"""
    job = Watched(sh, "-n", 1, *python(program)).until("up")
    for _ in range(2):
        settled(job, lambda groups: "epoll" in groups[0]["frames"][0])
    assert "woken" not in job.process.out
    job.info("signal", "USR1")
    assert "woken" in job.process.finish().out


def test_a_look_that_is_killed_leaves_no_rank_stopped(sh):
    job = Watched(sh, "-n", 4, *hanging("mpich")).until("at step 2")
    agent = parent_of(job.pids[0])
    threads = set(os.listdir(f"/proc/{agent}/task"))
    for _ in range(5):
        look = sh.start("rankrun-info", "stacks", job.id)
        wait_until(
            lambda look=look: set(os.listdir(f"/proc/{agent}/task")) - threads or look.poll() is not None,
            "the sampling to begin",
        )
        look.send_signal(signal.SIGKILL)
    (sh.folder / "stop").touch()
    assert "all sums were right" in job.process.finish().out


@pytest.mark.parametrize("end", ["TERM", "KILL"])
def test_a_rank_that_ends_during_looks_is_reported_once(sh, end):
    job = Watched(sh, "-n", 4, *IDLE).until("up")
    looks = [sh.start("rankrun-info", "stacks", job.id) for _ in range(3)]
    job.info("signal", "--ranks", 3, end)
    job.process.finish(128 + signal.Signals[f"SIG{end}"])
    assert job.report.failures() == [(3, "signal")]
    assert {look.finish(None).returncode for look in looks} <= {0, 125}
    sh.assert_nothing_left()
