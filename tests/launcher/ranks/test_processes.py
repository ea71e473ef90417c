"""However a job ends, nothing of it is left, and nothing else is touched."""

import fcntl
import os
import re
import resource
import signal
from pathlib import Path

import pytest
from harness import require, wait_until
from launching import IDLE, Report, await_output, parent_of, python, state_of

DAEMONIZING = ["sh", "-c", "(setsid sleep 600 >/dev/null 2>&1 &); sleep 600 & echo up; wait"]
HOPPING = python("""
import fcntl, os, time
fcntl.flock(os.open("alive", os.O_CREAT), fcntl.LOCK_SH)
end = time.monotonic() + 20
while time.monotonic() < end and not os.fork():
    os.setsid()
os._exit(0)
""")
ADOPTING = python("""
import contextlib, ctypes, os, sys
PR_SET_CHILD_SUBREAPER = 36
ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
os.spawnvp(os.P_NOWAIT, sys.argv[1], sys.argv[1:])
with contextlib.suppress(ChildProcessError):
    while os.wait():
        pass
""")
COUNTING = python("""
import os, signal
wanted = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
os.write(1, b"up\\n")
while True:
    os.write(1, signal.Signals(signal.sigwait(wanted)).name.encode() + b"\\n")
""")


@pytest.mark.parametrize("victim", ["front", "agent", "group"])
def test_a_killed_launcher_leaves_nothing(sh, victim):
    report = Report(sh)
    job = await_output(sh.start("rankrun", "-n", 3, *report.option, *DAEMONIZING), "up", 3)
    os.kill({"front": job.pid, "agent": parent_of(report.pids(3)[0]), "group": -job.pid}[victim], 9)
    job.finish(125 if victim == "agent" else -9)
    assert victim != "agent" or "killed by SIGKILL" in job.err
    sh.assert_nothing_left()


def test_a_stopped_agent_still_cleans_up_after_its_front(sh):
    """Its new parent is in its own session, as a container's init is, so the kernel does not wake it."""
    report = Report(sh)
    job = await_output(sh.start(*ADOPTING, "rankrun", "-n", 2, *report.option, *DAEMONIZING), "up", 2)
    agent = parent_of(report.pids(2)[0])
    os.kill(agent, signal.SIGSTOP)
    wait_until(lambda: state_of(agent) == "T", "the agent to stop")
    os.kill(parent_of(agent), signal.SIGKILL)
    sh.assert_nothing_left()
    job.finish()


def test_children_handed_on_by_a_shell_are_spared(sh):
    report = Report(sh)
    script = 'sleep 600 & echo $! >stranger; exec rankrun -n 2 "$@"'
    job = await_output(sh.start("sh", "-c", script, "sh", *report.option, *DAEMONIZING), "up", 2)
    os.kill(parent_of(report.pids(2)[0]), signal.SIGKILL)
    job.finish(125)
    assert sh.pids() == [int((sh.folder / "stranger").read_text())]


def test_a_rank_that_forks_without_end_is_stopped(sh):
    """No scan of /proc is sure to see it, least of all a long scan. Its lock shows whether it lives."""
    crowd = sh.start("sh", "-c", "for _ in $(seq 500); do sleep 600 & done; echo up; wait")
    await_output(crowd, "up", 1)
    job = sh.run("rankrun", "-n", 2, "--grace", "100ms", *HOPPING)
    with open(sh.folder / "alive") as alive:
        fcntl.flock(alive, fcntl.LOCK_EX | fcntl.LOCK_NB)
    assert "did not end" not in job.err
    os.killpg(crowd.pid, signal.SIGKILL)
    sh.assert_nothing_left()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_stop_signal_arrives_once_and_then_sigkill(sh, number):
    job = await_output(sh.start("rankrun", "-n", 2, "--grace", "1s", *COUNTING), "up", 2)
    job.send_signal(number)
    assert job.finish(128 + number).out.split() == ["up", "up", number.name, number.name]
    assert sorted(job.err.splitlines()) == [
        f"rankrun: got {number.name}; stopped 2 ranks",
        "rankrun: killed the ranks that still ran after the --grace of 1 s",
    ]
    sh.assert_nothing_left()


def test_a_second_interrupt_skips_the_grace(sh):
    job = await_output(sh.start("rankrun", "-n", 2, "--grace", "10m", *COUNTING), "up", 2)
    job.send_signal(signal.SIGINT)
    await_output(job, "SIGINT", 2).send_signal(signal.SIGINT)
    job.finish(130)


def test_an_interrupt_does_not_wait_for_background_jobs_that_ignore_it(sh):
    job = await_output(sh.start("rankrun", "-n", 2, "--grace", "10m", *DAEMONIZING), "up", 2)
    wait_until(lambda: len(sh.pids()) == 8, "both sleeps of both ranks")
    job.send_signal(signal.SIGINT)
    job.finish(130)


def test_user_signals_pass_through(sh):
    job = await_output(sh.start("rankrun", "-n", 2, *COUNTING), "up", 2)
    for number in signal.SIGUSR1, signal.SIGUSR2:
        job.send_signal(number)
        await_output(job, number.name, 2)
    assert job.poll() is None


def test_nohup_is_respected(sh):
    job = await_output(sh.start("nohup", "rankrun", "-n", 1, *COUNTING), "up")
    job.send_signal(signal.SIGHUP)
    job.send_signal(signal.SIGUSR1)
    assert await_output(job, "SIGUSR1").out.split() == ["up", "SIGUSR1"]


def test_a_stopped_rank_still_gets_its_sigterm(sh):
    report = Report(sh)
    job = await_output(sh.start("rankrun", "-n", 1, "--grace", "10m", *report.option, *IDLE), "up")
    os.kill(report.pids(1)[0], signal.SIGSTOP)
    wait_until(lambda: state_of(report.pids(1)[0]) == "T", "the rank to stop")
    job.terminate()
    job.finish(143)


def test_timeout(sh):
    assert "--timeout of 200 ms" in sh.run("rankrun", "-n", 2, "--timeout", "200ms", *IDLE, code=124).err
    sh.assert_nothing_left()


def test_the_first_failure_is_reported_once_and_last(sh):
    script = """
        if [ $RANK != 1 ]; then trap 'echo stopping >&2; exit 9' TERM; touch up$RANK; sleep 600 & wait; fi
        until [ -e up0 -a -e up2 ]; do sleep 0.01; done
        seq 20 >&2; printf 'loading\\rloading shard 5' >&2; echo invalid device ordinal >&2; kill -SEGV $$"""
    job = sh.run("rankrun", "-n", 3, "sh", "-c", script, code=139, env={"CUDA_VISIBLE_DEVICES": "4,5,6"})
    said = job.err[job.err.index("rankrun: ") :].splitlines()
    pattern = r"rankrun: rank 1 on \S+ \(pid \d+, GPU 5\) was killed by SIGSEGV.* after .*"
    pattern += "; stopped the other 2 ranks"
    assert re.fullmatch(pattern, said[0]) and said[1] == "rankrun: its last lines on stderr:"
    assert said[5:7] == ["    20", "    loading shard 5invalid device ordinal"]
    assert "--gpu-visibility all" in said[7] and job.err.count("rankrun: rank") == 1


def test_a_caller_that_left_everything_odd(sh):
    def prepare():
        for number in signal.SIGCHLD, signal.SIGTERM, signal.SIGPIPE, signal.SIGALRM:
            signal.signal(number, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
        os.umask(0o077)
        os.dup2(1, 7)
        os.close(0)

    script = "grep -E '^Sig(Blk|Ign)' /proc/self/status; ulimit -n; cat; test -e /proc/self/fd/7 || exit 3"
    options = {"preexec_fn": prepare, "close_fds": False, "env": {"TMPDIR": "/no/such/folder"}}
    job = sh.run("rankrun", "-n", 1, "bash", "-c", script, code=3, **options)
    assert job.out.split() == ["SigBlk:", "0" * 16, "SigIgn:", "0" * 16, "64"]


def test_a_tmpdir_too_long_for_a_socket_address(sh):
    folder = sh.tmpdir / ("long name " * 20)
    folder.mkdir()
    assert sh.run("rankrun", "-n", 3, "pmix-client", env={"TMPDIR": folder}).out == "size 3 sum 6\n"
    assert not any(folder.iterdir())


def test_2048_ranks(sh):
    require(resource.getrlimit(resource.RLIMIT_NOFILE)[1] >= 8192, "a hard limit of 8,192 open files")
    report = Report(sh)
    sh.run("prlimit", "--nofile=1024:", "rankrun", "-n", 2048, *report.option, "/bin/sleep", 1, limit=180)
    assert [event["code"] for event in report.events("rank_exited")] == [0] * 2048


def test_too_few_open_files_names_the_limit(sh):
    job = sh.run("prlimit", "--nofile=1024:1024", "rankrun", "-n", 2048, "/bin/sleep", 1, code=125)
    assert "ulimit -Hn) is 1024" in job.err and len(job.err.splitlines()) == 1
    job = sh.run("prlimit", "--nofile=128:128", "rankrun", "-n", 20, "pmix-client", code=125)
    assert "ulimit -Hn) is 128" in job.err
    sh.assert_nothing_left()


def test_too_few_processes_names_the_limit(sh):
    require(os.geteuid() == 0, "root, to become a user who has no other processes")
    # The capability lets that user reach the build, wherever it is.
    become = ["setpriv", "--reuid=54321", "--inh-caps=+dac_override", "--ambient-caps=+dac_override"]
    job = sh.run(*become, "prlimit", "--nproc=20", "rankrun", "-n", 64, "/bin/sleep", 600, code=125)
    assert "ulimit -u) is 20" in job.err


def test_the_hint_at_a_bad_device_number_does_not_advise_what_was_given(sh):
    rank = ["sh", "-c", "echo invalid device ordinal >&2; exit 1"]
    said = sh.run(
        "rankrun", "--gpu-visibility", "all", *rank, code=1, env={"CUDA_VISIBLE_DEVICES": "0,1"}
    ).err
    assert "asks for a device beyond those" in said and "--gpu-visibility" not in said


def test_under_gpus_per_task_that_hint_names_slurms_option(login):
    rank = ["sh", "-c", "echo invalid device ordinal >&2; exit 1"]
    said = login.run("srun", "-N1", "-n2", "--gpus-per-task=1", "rankrun", *rank, code=1).err
    assert "ask Slurm for --gpus-per-node instead" in said and "--gpu-visibility" not in said


def test_the_file_of_a_killed_openmp_process_is_removed(sh):
    """LLVM's and Intel's OpenMP make it. That of a live process stays."""
    live = Path(f"/dev/shm/__KMP_REGISTERED_LIB_{os.getpid()}_0")
    rank = f"file=/dev/shm/__KMP_REGISTERED_LIB_$$_0; touch $file {live}; echo $file; kill -9 $$"
    left = Path(sh.run("rankrun", "sh", "-c", rank, code=137).out.strip())
    assert live.exists() and not left.exists()
    live.unlink()
