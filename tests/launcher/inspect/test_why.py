"""rankrun-info why, on one host. scripts/chaos tries many more combinations."""

import os
import shutil
from pathlib import Path

import pytest
from fake_gpus import FakeGpus
from harness import require, wait_until
from launching import IDLE, await_output, python
from looking import SOON, Watched, faulty, functions

HANGS = [
    ("openmpi", "read", "rank 1 (HOST) hangs in read_shard (mpi_faults.c:"),
    (
        "torch",
        "worker",
        "(torch_faults.py:22), in a DataLoader worker; the other 2 ranks wait for it in backward",
    ),
    ("mpich", "spin", "hangs in converge"),
    ("mpich", "thread", "hangs in read_shard (mpi_faults.c:20), in thread"),
    ("openmpi", "mismatch", "is in another call, MPI_Barrier in go_wrong"),
    ("mpich", "exit", "has left early, and is in MPI_Finalize"),
    ("mpich", "stop", "is stopped by a signal"),
    ("torch", "thread", "in thread prefetch"),
    ("torch", "gil", "hangs in hold_gil (torch_faults.py:32), in thread tokenizer, which holds the GIL"),
]


def started(sh, kind, *arguments, size=3, options=(), **more):
    require(kind != "torch" or shutil.which("py-spy"), "py-spy")
    return Watched(sh, "-n", size, *options, *faulty(kind, *arguments), **more).until("at step 3")


@pytest.mark.sampled(5)
@pytest.mark.parametrize(
    ("kind", "fault", "text"), HANGS, ids=[f"{kind}-{fault}" for kind, fault, _ in HANGS]
)
def test_a_hang(sh, kind, fault, text):
    verdict = started(sh, kind, fault, 1).why(*SOON)
    assert verdict[:2] == ("hang", [1]) and text.replace("HOST", os.uname().nodename) in verdict.evidence


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "step"), [("openmpi", 0), ("mpich", 1), ("torch", 1)])
def test_a_healthy_job_goes_on_unharmed(sh, kind, step):
    job = started(sh, kind, "none", env={"STEP_SECONDS": step})
    assert job.why("--for", "4s").kind != "hang"
    assert all(group["moving"] for group in job.json("stacks", "--for", "3s")["groups"])
    (sh.folder / "stop").touch()
    assert job.process.finish().out.count("done") == 3


@pytest.mark.slow
def test_a_long_checkpoint_is_no_hang(sh):
    job = started(sh, "mpich", "saving", 0)
    assert job.why("--for", "6s", *SOON).kind != "hang"


@pytest.mark.slow
def test_a_slow_rank_and_its_causes(sh):
    gpus = FakeGpus(sh.folder, 2)
    program = """
import os, time, torch, torch.distributed as dist
dist.init_process_group("gloo")
print("up", flush=True)
while True:
    time.sleep(0.3 if dist.get_rank() == 1 else 0.05)
    dist.barrier()
"""
    job = Watched(sh, faulty("torch")[0], "-c", program, env=gpus.env).until("up")
    gpus.set(1, throttle=0x20, users=f"{job.pids[1]},{os.getpid()}")
    gpus.set(0, throttle=0x4)  # the power cap
    verdict = job.why("--for", "8s")
    assert verdict[:2] == ("slow", [1])
    assert f"its GPU is throttled by heat; its GPU is also used by pid {os.getpid()}" in verdict.evidence


def test_ranks_that_only_sleep_are_not_called_hung(sh):
    job = Watched(sh, "-n", 2, *IDLE)
    stats = [Path(f"/proc/{pid}/stat") for pid in job.pids.values()]
    wait_until(lambda: all("(sleep) S" in stat.read_text() for stat in stats), "the ranks to fall asleep")
    verdict = job.why("--for", "2s")
    assert verdict[:2] == ("unknown", []) and "all ranks are idle" in verdict.evidence


def test_without_tracing_nobody_is_named_on_a_guess(sh):
    job = started(sh, "openmpi", "read", 1, launcher=["refuse-syscall", "ptrace", "rankrun"])
    verdict = job.why("--for", "2s")
    assert verdict[:2] == ("unknown", []) and "tracing is forbidden" in verdict.evidence


@pytest.mark.slow
def test_two_looks_at_once_do_not_take_each_other_for_progress(sh):
    job = started(sh, "torch", "read", 2)
    looks = [
        sh.start("rankrun-info", command, job.id, *more)
        for command, more in [("why", SOON), ("stacks", [])] * 2
    ]
    assert all(look.finish(None).out.startswith("rank 2 ") for look in looks)


@pytest.mark.slow
def test_watch_is_silent_until_the_hang_or_the_end(sh):
    job = started(sh, "mpich", "none")
    assert sh.run("rankrun-info", "why", "--watch", "--for", "2s", job.id).out == ""
    ended = sh.start("rankrun-info", "why", "--watch", job.id)
    hung = sh.start("rankrun-info", "why", "--watch", *SOON, job.id)
    job.info("signal", "STOP", "--ranks", 2)
    assert hung.finish(1).out.startswith("rank 2 ")
    (sh.folder / "stop").touch()
    job.info("signal", "CONT", "--ranks", 2)
    job.process.finish()
    assert (ended.finish().out, ended.err) == ("", "")


def test_stacks_of_all_threads_and_children(sh):
    require(shutil.which("py-spy"), "py-spy")
    program = """
import subprocess, threading, time
def listen(): time.sleep(600)
threading.Thread(target=listen, name="listener").start()
subprocess.Popen(["sleep", "600"])
print("up", flush=True)
while True: pass
"""
    job = Watched(sh, "-n", 2, *python(program), env={"RUST_LOG": "info"}).until("up")
    groups = {group.get("thread"): group for group in job.json("stacks", "--all")["groups"]}
    assert groups.keys() == {None, "thread listener", "child sleep"}
    assert groups["thread listener"]["ranks"] == [0, 1] and "listen" in functions(groups["thread listener"])


def test_a_look_does_not_cut_a_write_short(sh):
    program = """
import os
os.mkfifo("pipe")
end = os.open("pipe", os.O_RDWR)
print("up", flush=True)
print(os.write(end, bytes(1 << 20)))
"""
    job = Watched(sh, "-n", 1, *python(program)).until("up")
    wait_until(lambda: "write" in job.groups()[0]["frames"][0], "the rank to block")
    sh.run("head", "-c", 1 << 20, "pipe")
    assert await_output(job.process, "\n", 2).out.split() == ["up", str(1 << 20)]


@pytest.mark.parametrize("call", ["select.epoll().poll(4)", "signal.sigtimedwait([10], 4)"])
def test_looks_do_not_put_a_time_limit_off(sh, call):
    job = Watched(sh, "-n", 1, *python(f"import select, signal; print('up', flush=True); {call}")).until("up")
    wait_until(
        lambda: sh.run("rankrun-info", "stacks", "--for", "1s", job.id, code=None).returncode,
        "the call to end",
    )
    job.process.finish()


def gloo_job(sh, code):
    require(shutil.which("py-spy"), "py-spy")
    start = (
        "import os, time, torch, torch.distributed as dist; dist.init_process_group('gloo'); print('up')\n"
    )
    return Watched(
        sh, "-n", 3, faulty("torch")[0], "-c", start + "rank, x = dist.get_rank(), torch.ones(1)\n" + code
    ).until("up")


@pytest.mark.slow
@pytest.mark.parametrize(
    "wait",
    [
        "dist.all_reduce(x, async_op=True).get_future().wait()",
        "ThreadPoolExecutor().submit(dist.all_reduce, x).result()",
    ],
    ids=["future", "thread"],
)
def test_a_rank_that_waits_indirectly_is_innocent(sh, wait):
    code = f"""
from concurrent.futures import ThreadPoolExecutor
if rank == 2: time.sleep(600)
{wait} if rank == 0 else dist.all_reduce(x)
"""
    assert gloo_job(sh, code).why(*SOON)[:2] == ("hang", [2])


@pytest.mark.slow
def test_a_rank_that_reports_its_progress_does_not_hang(sh):
    job = gloo_job(sh, "while rank == 0: time.sleep(0.2); print('another item is done')\ndist.barrier()")
    assert job.why("--for", "5s", *SOON)[:2] == ("slow", [0])


def test_a_job_with_a_rank_that_never_moves_is_not_called_healthy(sh):
    program = """
import os, time
print("up", flush=True)
while True: time.sleep(600 if os.environ["RANK"] == "1" else 0.1)
"""
    verdict = Watched(sh, "-n", 3, *python(program)).until("up").why("--for", "3s")
    assert verdict[:2] == ("unknown", []) and verdict.evidence.startswith("rank 1 (")


@pytest.mark.parametrize(
    ("words", "text"),
    [
        ("why --for soon", "--for"),
        ("why --for 0", "at least 1s"),
        ("why --for 2s --hang-after 5s", "longer than --for"),
        ("stacks --for 1h", "at most 60 s"),
        ("why 5 --pid 5", "not both"),
        ("why --pid 4194303", "no process of yours"),
    ],
)
def test_bad_arguments(sh, words, text):
    assert text in sh.run("rankrun-info", *words.split(), code=125).err
