"""rankrun-info jobs, ps, tail and signal, on one host."""

import json
import os
import shutil
import signal
import socket
import sys
import tempfile
from pathlib import Path

import pytest
from fake_gpus import FakeGpus
from harness import BUILD, require, wait_until
from launching import IDLE, Report, await_output, parent_of, python, start_launchers, state_of
from looking import Watched

OTHER_USER = ["setpriv", "--reuid=4243", "--regid=4243", "--clear-groups"]


def listed(sh):
    return {job["job_id"]: job for job in json.loads(sh.run("rankrun-info", "jobs", "--json").out)["jobs"]}


def door_of(job):
    names = [row.split()[-1] for row in Path("/proc/net/unix").read_text().splitlines()]
    return next("\0" + name[1:] for name in names if name.startswith("@rankrun-look") and job.id in name)


@pytest.mark.parametrize("end", [signal.SIGTERM, signal.SIGKILL])
def test_a_job_is_listed_while_it_runs(sh, end):
    job = Watched(sh, "-n", 3, *IDLE).until("up")
    card = listed(sh)[job.id]
    assert (card["ranks"], card["nodes"], card["command"], card["slurm_job_id"]) == (3, 1, IDLE, None)
    assert card["started"] == pytest.approx(job.report.events()[0]["time"], abs=30)
    assert job.id in sh.run("rankrun-info", "jobs").out
    os.killpg(job.process.pid, end)
    sh.assert_nothing_left()
    assert job.id not in listed(sh)
    assert f"found no running job '{job.id}'" in job.info("ps", code=125).err


def test_one_of_several_jobs_must_be_named(sh):
    jobs = [Watched(sh, "-n", 1, *IDLE) for _ in range(2)]
    error = sh.run("rankrun-info", "ps", code=125).err
    assert all(job.id in error for job in jobs)


def test_ps_tells_each_ranks_state_through_a_wrapper(sh):
    program = """
import os, signal, sys
rank = int(os.environ["RANK"])
held = bytearray(b"x") * (200 << 20) if rank == 1 else b""
print("first\\nup", rank, flush=True)
while rank == 0: pass
if rank == 2: os.kill(os.getpid(), signal.SIGSTOP)
if rank < 3: signal.pause()
"""
    job = Watched(sh, "-n", 4, "sh", "-c", '"$@"; exit', "sh", *python(program)).until("up")
    expected = ["running", "sleeping", "stopped", "ended"]
    wait_until(lambda: [rank["state"] for rank in job.ranks()] == expected, "the ranks to settle")
    ranks = job.ranks()
    assert [rank["pid"] for rank in ranks] == [job.pids[0], job.pids[1], job.pids[2], None]
    assert [rank["last_line"] for rank in ranks] == [f"up {rank}" for rank in range(4)]
    assert ranks[0]["cpu_percent"] > 0 == ranks[1]["cpu_percent"]
    assert ranks[1]["rss_bytes"] > 200 << 20 > ranks[0]["rss_bytes"]
    assert job.ranks()[1]["silent_seconds"] > ranks[1]["silent_seconds"] > 0
    assert job.info("ps").out.splitlines()[0].split()[:4] == ["RANK", "HOST", "PID", "STATE"]


def test_ps_tells_the_use_of_gpus(sh):
    gpus = FakeGpus(sh.folder, 2)
    job = Watched(sh, *IDLE, env=gpus.env).until("up")
    gpus.set(1, users=f"1,{job.pids[1]}")
    seen = [(rank["gpus"], rank["gpu_percent"], rank["gpu_bytes"]) for rank in job.ranks()]
    assert seen == [("0", 12, None), ("1", 12, 1 << 30)]
    assert "GPU MEMORY" in job.info("ps").out


def test_gpus_without_a_driver_do_not_hinder_a_look(sh):
    job = Watched(sh, *IDLE, env={"CUDA_VISIBLE_DEVICES": "4,5"}).until("up")
    assert [rank["gpus"] for rank in job.ranks()] == ["4", "5"]
    assert sorted(rank for group in job.groups() for rank in group["ranks"]) == [0, 1]


def test_no_escape_sequence_gets_through(sh):
    nasty = r"\033]0;title\007\033[2J\302\233"  # the last is C1's CSI
    job = Watched(sh, "-n", 1, "sh", "-c", f"printf '{nasty}1mup\\n'; exec sleep 600", "\033[2J").until("up")
    for shown in job.info("ps"), job.info("tail"), sh.run("rankrun-info", "jobs"):
        assert not set(shown.out) & set("\033\007\x9b") and "up" in shown.out


def test_watch_and_follow_go_on_until_the_job_ends(sh):
    os.mkfifo(sh.folder / "keys")
    rank = "seq 100; [ $RANK = 0 ] || exec cat keys"
    job = Watched(sh, "-n", 2, "sh", "-c", rank).until("100\n")
    assert job.info("tail", "--ranks", 1).out == "".join(f"[1] {number}\n" for number in range(91, 101))
    follower = await_output(sh.start("rankrun-info", "tail", "-f", job.id, "--ranks", 1), "[1] 100\n")
    watcher = sh.start("rankrun-info", "ps", "--watch", job.id)
    with open(sh.folder / "keys", "w", buffering=1) as keys:
        keys.write("later\n")
        await_output(follower, "[1] later\n")
        await_output(watcher, "later")
        keys.write("last\n")
    job.process.finish()
    watcher.finish()
    assert follower.finish().out.endswith("[1] 100\n[1] later\n[1] last\n")


def test_signal_reaches_only_the_named_ranks(sh):
    rank = "trap 'echo got $RANK; exit 0' USR1; echo up; sleep 600 & wait"
    job = Watched(sh, "-n", 4, "sh", "-c", rank).until("up")
    job.info("signal", "--ranks", "0,2-3", "usr1")
    job.until("got", 3)
    wait_until(lambda: "sent SIGUSR1 to ranks 0,2-3" in job.process.err, "the launcher's line")
    assert "got 1" not in job.process.out
    assert "names no rank of this job of 4" in job.info("signal", "--ranks", 4, "USR1", code=125).err
    assert "NOPE" in job.info("signal", "NOPE", code=125).err
    job.info("signal", "KILL")
    assert "rank 1" in job.process.finish(137).err


def test_another_user_gets_nothing(sh):
    require(os.geteuid() == 0, "root, to be another user")
    job = Watched(sh, "-n", 1, *IDLE).until("up")
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o755)
        info = [*OTHER_USER, shutil.copy(BUILD / "bin/rankrun-info", folder)]
        assert job.id not in sh.run(*info, "jobs", cwd=folder).out
        for words in ["ps"], ["stacks"], ["tail"], ["signal", "KILL"]:
            assert "found no running job" in sh.run(*info, *words, job.id, code=125, cwd=folder).err
    knock = "import socket, sys; s = socket.socket(1); s.connect('\\0' + sys.argv[1]); print(s.recv(99))"
    assert sh.run(*OTHER_USER, sys.executable, "-ISc", knock, door_of(job)[1:], cwd="/").out == "b''\n"
    assert job.ranks()[0]["state"] == "sleeping"


def test_clients_that_stall_or_babble_do_not_hold_the_job_up(sh):
    os.mkfifo(sh.folder / "go")
    job = Watched(sh, "-n", 1, "sh", "-c", "echo up; cat go; seq 3000000").until("up")
    follower = await_output(sh.start("rankrun-info", "tail", "-f", job.id), "up")
    follower.send_signal(signal.SIGSTOP)
    clients = [socket.socket(socket.AF_UNIX) for _ in range(8)]
    for number, client in enumerate(clients):
        client.connect(door_of(job))
        client.sendall([b"", b"@rankrun-look-1 AAAA\n", b"@rankrun-look-9 \n", os.urandom(9999)][number % 4])
    assert job.ranks()[0]["last_line"] == "up"
    (sh.folder / "go").write_text("")
    assert job.process.finish().out.count("\n") == 3000001 and job.process.err == ""
    for client in clients:
        client.close()


def test_a_launcher_that_does_not_answer_is_named(sh):
    report = Report(sh)
    jobs = start_launchers([sh] * 3, "-n", 2, *report.option, *IDLE)
    for job in jobs:
        await_output(job, "up", 2)
    agent, job_id = parent_of(report.pids(6)[4]), report.events("job_started")[0]["job_id"]
    assert len(sh.run("rankrun-info", "ps", job_id).out.splitlines()) == 7
    os.kill(agent, signal.SIGSTOP)
    wait_until(lambda: state_of(agent) == "T", "the launcher to stop")
    shown = sh.run("rankrun-info", "ps", job_id)
    assert len(shown.out.splitlines()) == 5 and "launcher 2" in shown.err
