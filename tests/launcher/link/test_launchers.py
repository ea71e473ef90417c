"""Several launchers, started by hand on one host, as one job."""

import contextlib
import fcntl
import os
import re
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, free_port, json_lines, wait_until
from launching import (
    IDLE,
    Report,
    await_output,
    bench,
    mpi_job,
    parent_of,
    start_launchers,
    state_of,
)


def finish(jobs, code=0):
    return "".join(job.finish(code).out for job in jobs)


def launcher(sh, index, count, *arguments, **options):
    meet = ["-d", sh.folder / "meet", "--interface", "lo"]
    return sh.start("rankrun", "-N", count, "--node-rank", index, *meet, *arguments, **options)


@pytest.mark.parametrize("backend", ["file", "env"])
def test_they_meet(sh, backend):
    meet = ["--coord-addr", f"127.0.0.1:{free_port()}"] if backend == "env" else None
    (result,) = json_lines(finish(start_launchers([sh] * 3, "-n", 2, *bench("wireup"), meet=meet)))
    assert (result["ranks"], result["backend"], result["verified"]) == (6, "pmix", True)
    assert not list(sh.folder.glob("meet/*"))
    sh.assert_nothing_left()


@pytest.mark.parametrize("program", ["collect", "direct", "pairs", "openmpi", "mpich"])
def test_fences_and_modex_cross_launchers(sh, program):
    command = [mpi_job(program)] if "mpi" in program else ["pmix-client", program]
    assert finish(start_launchers([sh] * 2, "--total", 5, *command)) == "size 5 sum 15\n"


def test_launchers_on_a_host_split_its_gpus(sh):
    show = ["sh", "-c", "echo $RANK $LOCAL_RANK/$LOCAL_WORLD_SIZE $RANKRUN_NODE_RANK $CUDA_VISIBLE_DEVICES"]
    jobs = start_launchers([sh] * 2, *show, env={"CUDA_VISIBLE_DEVICES": "7,5,3"})
    assert sorted(finish(jobs).splitlines()) == ["0 0/3 0 7", "1 1/3 0 5", "2 2/3 0 3"]


def test_a_launcher_may_get_no_ranks(sh):
    assert finish(start_launchers([sh] * 3, "--total", 2, "pmix-client")) == "size 2 sum 3\n"


def test_a_failure_ends_every_launcher_with_its_code(sh):
    jobs = start_launchers([sh] * 3, "-n", 2, "sh", "-c", "[ $RANK = 3 ] && exit 7; exec sleep 600")
    finish(jobs, 7)
    assert all("rank 3 on" in job.err for job in jobs)
    sh.assert_nothing_left()


def test_a_deserter_is_noticed_from_another_launcher(sh):
    jobs = start_launchers([sh] * 2, "-n", 1, "pmix-client", "desert")
    finish(jobs, 125)
    assert "without joining a fence" in jobs[0].err


def test_one_launchers_error_ends_them_all(sh):
    jobs = [launcher(sh, 0, 2, "-n", 1, *IDLE), launcher(sh, 1, 2, "./missing")]
    finish(jobs, 127)
    assert "./missing" in jobs[0].err


def test_a_signal_to_one_stops_them_all(sh):
    jobs = [await_output(job, "up") for job in start_launchers([sh] * 2, "-n", 1, *IDLE)]
    jobs[1].terminate()
    finish(jobs, 143)
    sh.assert_nothing_left()


@pytest.mark.parametrize("victim", [0, 2])
def test_a_killed_launcher_ends_the_rest(sh, victim):
    jobs = [await_output(job, "up") for job in start_launchers([sh] * 3, "-n", 1, *IDLE)]
    jobs.pop(victim).kill()
    finish(jobs, 125)
    assert all(f"lost launcher {victim} on" in job.err for job in jobs)
    sh.assert_nothing_left()


def test_a_frozen_launcher_is_lost(sh):
    report = Report(sh)
    jobs = start_launchers([sh] * 2, "-n", 1, *report.option, *IDLE, env={"RANKRUN_LINK_TIMEOUT": "2s"})
    agent = parent_of(report.pids(2)[1])
    os.kill(agent, signal.SIGSTOP)
    assert "silent for 2 s" in jobs[0].finish(125).err and report.failures() == [(1, "node")]
    os.kill(agent, signal.SIGCONT)
    jobs[1].finish(125)
    sh.assert_nothing_left()


def test_killing_a_frozen_launcher_is_no_hang_up_for_the_job(sh):
    report = Report(sh)
    jobs = start_launchers(
        [sh] * 2, "-n", 1, "--on-failure", "restart", "--min-ranks", 1, *report.option, *IDLE
    )
    await_output(jobs[1], "up")
    rank = report.pids(2)[1]
    # With the rank's SIGCHLD waiting, the agent reads its signals before it sees that its front is gone.
    for pid in (parent_of(rank), rank):
        os.kill(pid, signal.SIGSTOP)
        wait_until(lambda pid=pid: state_of(pid) == "T", "it to stop")
    jobs[1].kill()
    wait_until(lambda: report.events("job_restarted") or jobs[0].poll(), "the job to go on or end")
    assert report.failures() == [(1, "node")], jobs[0].err
    jobs[0].terminate()
    jobs[0].finish(143)
    sh.assert_nothing_left()


def test_a_launcher_that_never_arrives_is_named(sh):
    jobs = [launcher(sh, index, 3, "--startup-timeout", "1s", *IDLE) for index in (0, 2)]
    finish(jobs, 125)
    assert "launcher 1" in jobs[0].err
    sh.assert_nothing_left()


def test_waiting_for_the_others_can_be_interrupted(sh):
    job = launcher(sh, 0, 2, *IDLE)
    wait_until(lambda: any(sh.tmpdir.iterdir()), "the agent to start")
    job.send_signal(signal.SIGINT)
    job.finish(130)
    sh.assert_nothing_left()


def test_a_crashed_runs_files_are_not_believed(sh):
    crashed = launcher(sh, 0, 2, *IDLE)
    wait_until(lambda: list(sh.folder.glob("meet/*")), "its files")
    crashed.kill()
    jobs = [launcher(sh, index, 2, "-n", 1, "pmix-client") for index in (1, 0)]
    assert finish(jobs) == "size 2 sum 3\n"


def test_strangers_at_the_hub_are_shrugged_off(sh):
    first = launcher(sh, 0, 2, "-n", 1, "pmix-client")

    def hub_port():
        sockets = subprocess.run(["ss", "-Hltnp"], capture_output=True, text=True, check=True).stdout
        found = [re.search(rf"127\.0\.0\.1:(\d+) .*pid={pid},", sockets) for pid in sh.pids()]
        return next((int(match[1]) for match in found if match), None)

    port = wait_until(hub_port, "the hub to listen")
    with contextlib.ExitStack() as stack:
        for garbage in [b"GET / HTTP/1.0\r\n\r\n", b"\xff" * 64, b"\x08\0\0\0garbage!", b"\x40\0"] + [
            b""
        ] * 200:
            stack.enter_context(socket.create_connection(("127.0.0.1", port))).sendall(garbage)
        assert finish([first, launcher(sh, 1, 2, "-n", 1, "pmix-client")]) == "size 2 sum 3\n"
    assert first.err == ""


def test_another_version_is_a_clear_error(sh):
    other = sh.folder / "rankrun"
    shutil.copy(BUILD / "bin/rankrun", other)
    other.write_bytes(
        re.sub(rb"(?<= \(link )\d+(?=\))", lambda number: b"0" * len(number[0]), other.read_bytes())
    )
    jobs = [launcher(sh, 0, 2, *IDLE), launcher(sh, 1, 2, *IDLE, executable=other)]
    finish(jobs, 125)
    assert all("(link 00)" in job.err and "use one version everywhere" in job.err for job in jobs)


def test_a_thawed_launchers_ranks_do_not_get_to_save(sh):
    report = Report(sh)
    rank = 'trap "touch saved-$RANKRUN_ATTEMPT-$RANK" USR1 TERM; echo up; while :; do sleep 600 & wait; done'
    options = ["-n", 1, "--on-failure", "restart", "--save-signal", "USR1", "--grace", 1, *report.option]
    options += ["--min-ranks", 1]
    jobs = start_launchers([sh] * 2, *options, "sh", "-c", rank, env={"RANKRUN_LINK_TIMEOUT": "2s"})
    await_output(jobs[1], "up")
    agent = parent_of(report.pids(2)[1])
    os.kill(agent, signal.SIGSTOP)
    report.wait("job_restarted")
    os.kill(agent, signal.SIGCONT)
    report.wait("node_joined")  # so its ranks are gone
    assert jobs[0].poll() is None and not (sh.folder / "saved-0-1").exists()


def test_a_launcher_that_comes_after_node_0_gave_up_gets_the_verdict(sh):
    def agent_of(job):
        children = Path(f"/proc/{job.pid}/task/{job.pid}/children")
        return int(wait_until(children.read_text, "the agent"))

    late = launcher(sh, 1, 2, *IDLE)
    frozen = agent_of(late)
    os.kill(frozen, signal.SIGSTOP)
    # Node 0 is still there when it comes, since its last words wait for their reader.
    reader, writer = os.pipe()
    os.write(writer, b"." * fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ))
    first = launcher(sh, 0, 2, "--startup-timeout", "3s", "--grace", "10m", *IDLE, stderr=writer)
    os.close(writer)
    threads = Path(f"/proc/{agent_of(first)}/task")
    wait_until(
        lambda: any("pipe_write" in path.read_text() for path in threads.glob("*/wchan")), "its verdict"
    )
    os.kill(frozen, signal.SIGCONT)
    assert "never connected" in late.finish(125).err and late.out == ""
    with open(reader) as said:
        assert "never connected" in said.read()
    first.finish(125)


def test_the_trace_has_every_event_and_order(sh):
    jobs = start_launchers([sh] * 2, "-vv", "-n", 1, "pmix-client")
    assert finish(jobs) == "size 2 sum 3\n"
    traced = re.findall(r"^rankrun: \d+\.\d{3} (?:from 1|to 0-1): (\w+)", jobs[0].err, re.M)
    assert " ".join(name for name in traced if name not in ("FenceReached", "TellRanks")) == (
        "Arrival Offer Launch RankStarted Fence Fence RankEnded StopRanks Idle Finish"
    )
    assert (
        "rankrun-" not in jobs[0].err.partition("Launch")[2].partition("\n")[0]
    )  # the namespace admits ranks


def test_a_launcher_says_that_it_waits(sh):
    first = launcher(sh, 0, 2, "-n", 1, "true")
    wait_until(lambda: "launcher 0 of 2 is waiting for the others" in first.err, "the notice")
    finish([first, launcher(sh, 1, 2, "-n", 1, "true")])
    assert len(first.err.splitlines()) == 1
