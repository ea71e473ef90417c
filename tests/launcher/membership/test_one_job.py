"""Whatever happens to the network or to node 0, a job runs once, and two jobs never become one."""

import contextlib
import signal
import time

import pytest
from faults import PATIENT, attempt, await_starts, finish_all, processes_on, signal_all, starts, struck
from harness import free_port, wait_until
from launching import Report, start_launchers

FAILOVER = ["-n", 1, "--on-failure", "restart", "--failover"]
TOKEN = {"RANKRUN_TOKEN": "a-long-enough-secret"}


@pytest.fixture
def nodes(cluster, login):
    with contextlib.ExitStack() as stack:
        yield [
            stack.enter_context(contextlib.closing(cluster.shell(f"node{i}", like=login))) for i in (1, 2, 3)
        ]


def links_of(node):
    """The ends of its connections to the two first nodes."""
    peers = "( dst 10.77.0.11 or dst 10.77.0.12 )"
    return {
        tuple(line.split()[-2:])
        for line in node.run("ss", "-Htn", "state", "established", peers).out.splitlines()
    }


@pytest.mark.parametrize("where", [0, 1])
def test_after_a_reset_they_reconnect_and_nothing_restarts(login, nodes, where):
    jobs = await_starts(start_launchers(nodes[:2], *FAILOVER, "--min-ranks", 1, *PATIENT), 2)
    for _ in range(3):
        before = links_of(nodes[where])
        nodes[where].run("ss", "-K", "( dst 10.77.0.11 or dst 10.77.0.12 )")
        wait_until(lambda old=before: links_of(nodes[where]) - old or len(starts(jobs)) > 2, "a new link")
    finish_all(login, jobs)
    assert starts(jobs) == attempt(0, 2)
    assert [job.err for job in jobs] == ["", ""]


def test_a_firewall_that_refuses_is_no_proof_of_death(cluster, login, nodes):
    jobs = await_starts(start_launchers(nodes[:2], *FAILOVER, "--min-ranks", 1, *PATIENT), 2)
    with struck(cluster, login, "node1", "rejected"):
        time.sleep(5)
    finish_all(login, jobs)
    assert starts(jobs) == attempt(0, 2)


@pytest.mark.parametrize("meet", [["-d", "meet"], ["--coord-addr", "node1:29400"]], ids=["folder", "address"])
@pytest.mark.parametrize("comes_back", ["cut off", "connected"])
def test_node_0_that_is_started_again_joins_its_successor(cluster, login, nodes, meet, comes_back):
    report = Report(login)

    def start(index, link_timeout="2s"):
        line = ["rankrun", "-N", "1:3", "--node-rank", index, *meet, *FAILOVER, *report.option, *PATIENT]
        return nodes[index].start(*line, env=TOKEN | {"RANKRUN_LINK_TIMEOUT": link_timeout})

    jobs = await_starts([start(index) for index in range(3)], 3)
    with cluster.partition("node1"):
        signal_all(processes_on(cluster, login, "node1"), signal.SIGKILL)
        if comes_back == "cut off":
            jobs[0] = start(0, "1s")  # several of those pass before it says that it waits
            wait_until(lambda: jobs[0].err or jobs[0].out, "it to say that it waits, or to run")
        await_starts(jobs[1:], 4)
    if comes_back == "connected":
        jobs[0] = start(0)
    wait_until(lambda: report.events("node_joined") or jobs[0].out, "it to join, or to run")
    finish_all(login, jobs)
    assert jobs[0].out == "" and [each[0] for each in starts(jobs)] == [0, 0, 1, 1]
    assert [len(report.events(kind)) for kind in ("job_started", "job_restarted", "job_ended")] == [1, 1, 1]


def test_node_0_that_cannot_tell_whether_its_job_runs_stops(cluster, login, nodes):
    def start(index, *options):
        return nodes[index].start(
            "rankrun", "-N", "1:3", "--node-rank", index, "-d", "meet", *FAILOVER, *options, *PATIENT
        )

    jobs = await_starts([start(index) for index in range(3)], 3)
    with cluster.partition("node1"):
        signal_all(processes_on(cluster, login, "node1"), signal.SIGKILL)
        again = start(0, "--startup-timeout", "3s").finish(125)
    assert again.out == "" and "may still be running" in again.err
    assert jobs[1].poll() is None


@pytest.fixture(params=["folder", "address"])
def launcher(request, sh):
    meet = ["-d", "meet"] if request.param == "folder" else ["--coord-addr", f"127.0.0.1:{free_port()}"]

    def start(index, *program, **env):
        options = ["-N", "1:2", "--node-rank", index, *meet, "--interface", "lo", "-n", 1]
        return sh.start("rankrun", *options, "--on-failure", "restart", *program, env=TOKEN | env)

    return start


@pytest.mark.parametrize("program", [PATIENT, ["echo", "up 9 9"]], ids=["the same program", "another"])
def test_a_second_job_at_the_same_place_is_refused(sh, launcher, program):
    first = await_starts([launcher(index, *PATIENT) for index in (0, 1)], 2)
    for job in [launcher(index, *program) for index in (1, 0)]:
        job.finish(125)
        assert job.out == "" and ("own -d" in job.err or "in use" in job.err)
    finish_all(sh, first)
    assert starts(first) == attempt(0, 2)


def test_a_launcher_of_another_job_does_not_fill_a_free_place(sh, launcher):
    first = launcher(0, *PATIENT)
    assert "another job meets there" in launcher(1, "echo", "up 9 9").finish(125).err
    jobs = await_starts([first, launcher(1, *PATIENT)], 2)
    finish_all(sh, jobs)


def test_a_name_for_the_job_tells_equal_lines_apart_and_unites_unequal_ones(sh, launcher):
    first = launcher(0, *PATIENT, RANKRUN_JOB_ID="a")
    assert "RANKRUN_JOB_ID" in launcher(1, *PATIENT, RANKRUN_JOB_ID="b").finish(125).err
    jobs = await_starts([first, launcher(1, *PATIENT, "another-argument", RANKRUN_JOB_ID="a")], 2)
    finish_all(sh, jobs)


def test_a_job_whose_launchers_were_all_killed_does_not_block_its_rerun(sh, launcher):
    options = ["--failover", *PATIENT]
    home = {"HOME": sh.folder}
    await_starts([launcher(index, *options, **home) for index in (0, 1)], 2)
    pids = sh.pids()
    for number in signal.SIGSTOP, signal.SIGKILL:
        signal_all(pids, number)
    jobs = await_starts([launcher(index, *options, **home) for index in (0, 1)], 2)
    finish_all(sh, jobs)
    assert starts(jobs) == attempt(0, 2)


def test_torchruns_rdzv_id_unites_unequal_lines(sh):
    line = ["rankrun-torchrun", "--nnodes=1:2", "--rdzv-backend=c10d", "--rdzv-id=7", "--no-python"]
    line += [f"--rdzv-endpoint=localhost:{free_port()}", *PATIENT]
    finish_all(sh, await_starts([sh.start(*line, word, env=TOKEN) for word in ("a", "b")], 2))


def test_a_name_tells_jobs_of_a_fixed_size_apart_too(sh, launcher):
    for job in [launcher(index, "-N", 2, *PATIENT, RANKRUN_JOB_ID=name) for index, name in enumerate("ab")]:
        assert "is of another job" in job.finish(125).err and job.out == ""
