"""Launchers that leave a job, or die at an awkward moment, and the job that goes on without them."""

import json
import os
import shutil
import signal
import time
from pathlib import Path

import pytest
from faults import (
    PATIENT,
    attempt,
    await_starts,
    finish_all,
    processes_on,
    signal_all,
    starts,
    struck,
    tree_of,
)
from harness import free_port, require, wait_until
from launching import Report, start_launchers

# Any failure would end the job.
SPARE = ["-n", 1, "--on-failure", "restart", "--max-failures", 0, "--spare-nodes", 1]
SLOW_TO_STOP = ["sh", "-c", f"[ $RANK != 0 ] || trap 'sleep 1; exit' TERM; {PATIENT[2]}"]
QUICK = {"RANKRUN_LINK_TIMEOUT": "2s"}


@pytest.mark.parametrize("whom", ["launcher", "launcher and ranks"])
@pytest.mark.parametrize(("victim", "options"), [(1, []), (0, ["--failover"])], ids=["node 1", "node 0"])
def test_a_node_that_alone_gets_term_leaves(sh, victim, options, whom):
    report = Report(sh)
    jobs = await_starts(start_launchers([sh] * 3, *SPARE, *options, *report.option, *SLOW_TO_STOP), 2)
    pids = tree_of(jobs[victim].pid)
    signal_all(pids[:1] if whom == "launcher" else reversed(pids), signal.SIGTERM)
    assert "left the job" in jobs[victim].finish(143).err
    await_starts(jobs, 4)
    finish_all(sh, jobs[:victim] + jobs[victim + 1 :])
    assert starts(jobs) == attempt(0, 2) + attempt(1, 2) and not report.failures()
    sh.assert_nothing_left()


def test_a_spare_that_gets_term_disturbs_nobody(sh):
    jobs = await_starts(start_launchers([sh] * 3, *SPARE, *PATIENT), 2)
    jobs[2].terminate()
    jobs[2].finish(143)
    finish_all(sh, jobs[:2])
    assert starts(jobs) == attempt(0, 2)


def test_a_node_that_leaves_with_no_spare_ends_the_job(sh):
    jobs = await_starts(start_launchers([sh] * 2, "-n", 1, "--on-failure", "restart", *PATIENT), 2)
    jobs[1].terminate()
    assert "--min-ranks" in jobs[0].finish(125).err
    assert starts(jobs) == attempt(0, 2)


@pytest.mark.parametrize(("victims", "options"), [([0], []), ([2, 1, 0], []), ([0, 1, 2], ["--failover"])])
def test_term_to_node_0_or_to_all_ends_the_job(sh, victims, options):
    jobs = await_starts(start_launchers([sh] * 3, *SPARE, *options, *PATIENT), 2)
    for victim in victims:
        jobs[victim].terminate()
    for job in jobs:
        job.finish(143)
    assert starts(jobs) == attempt(0, 2)
    sh.assert_nothing_left()


@pytest.mark.parametrize("way", [["salloc", "-N3", "rankrun"], ["rankrun", "-H", "node1,node2,node3"]])
def test_term_to_the_rankrun_that_started_the_others_ends_the_job(ssh_login, way):
    [job] = await_starts([ssh_login.start(*way, *SPARE, "--failover", *PATIENT)], 2)
    first = next(pid for pid in tree_of(job.pid) if Path(f"/proc/{pid}/comm").read_text() == "rankrun\n")
    os.kill(first, signal.SIGTERM)
    job.finish(143)
    assert starts([job]) == attempt(0, 2)


@pytest.mark.parametrize("way", [["salloc", "-N3", "rankrun"], ["rankrun", "-H", "node1,node2,node3"]])
def test_a_node_that_shuts_down_leaves_whoever_started_it(ssh_cluster, ssh_login, way):
    [job] = await_starts([ssh_login.start(*way, *SPARE, *PATIENT)], 2)
    signal_all(processes_on(ssh_cluster, ssh_login, "node2"), signal.SIGTERM)
    wait_until(lambda: len(starts([job])) == 4 or job.poll(), "the restart")
    finish_all(ssh_login, [job])


def test_term_to_one_of_torchruns_launchers_is_no_failure(sh):
    line = [
        "rankrun-torchrun",
        "--nnodes=1:2",
        "--rdzv-backend=c10d",
        f"--rdzv-endpoint=localhost:{free_port()}",
    ]
    line += ["--rdzv-conf=last_call_timeout=0.01", "--no-python", *SLOW_TO_STOP]
    token = {"RANKRUN_TOKEN": "a-long-enough-secret"}
    jobs = await_starts([sh.start(*line, env=token)], 1)
    await_starts(jobs := [*jobs, sh.start(*line, env=token)], 3)
    jobs[1].terminate()
    wait_until(lambda: len(starts(jobs)) == 4 or jobs[0].poll(), "the restart")
    finish_all(sh, jobs[:1])


def test_all_have_the_code_at_whichever_of_its_last_writes_node_0_dies(sh):
    require(shutil.which("strace"), "strace")
    for write in range(1, 100):
        (sh.folder / "done").unlink(missing_ok=True)
        options = ["-n", 1, "--on-failure", "restart", "--failover", "--spare-nodes", 1]
        jobs = await_starts(start_launchers([sh] * 3, *options, *PATIENT, env=QUICK), 2)
        agent = tree_of(jobs[0].pid)[1]
        inject = f"inject=writev:signal=KILL:when={write}"
        tracer = sh.start("strace", "-o", "/dev/null", "-e", "trace=writev", "-e", inject, "-p", agent)
        wait_until(lambda tracer=tracer: "attached" in tracer.err, "strace to attach")
        finish_all(sh, jobs[1:])
        if jobs[0].finish(None).returncode == 0:
            break
    assert 3 < write < 99


@pytest.mark.parametrize("turn", range(6))  # the failed write races with the news of the relay's death
def test_a_killed_relay_is_a_lost_node_however_much_the_ranks_write(ssh_cluster, ssh_login, turn):
    rank = '[ $RANKRUN_ATTEMPT = 0 ] || exec touch "again-$RANK"; touch "up-$RANK"; exec yes'
    line = ["rankrun", "-H", "node1,node2,node3", "-n", 1, "--on-failure", "restart", "--spare-nodes", 1]
    with open(os.devnull, "w") as nowhere:
        job = ssh_login.start(*line, "sh", "-c", rank, stdout=nowhere)
    wait_until(lambda: len(list(ssh_login.folder.glob("up-*"))) == 2, "the ranks")
    pids = map(int, ssh_login.run("pgrep", "-f", "[-]-ssh-relay").out.split())
    network = (ssh_cluster.folder / "ns/node2").stat().st_ino
    signal_all([pid for pid in pids if os.stat(f"/proc/{pid}/ns/net").st_ino == network], signal.SIGKILL)
    assert "Broken pipe" not in job.finish().err
    assert len(list(ssh_login.folder.glob("again-*"))) == 2


def test_failover_outlasts_the_launchers_that_the_job_began_with(sh):
    report = Report(sh)

    def start(index):
        line = ["rankrun", "-N", "1:2", "--node-rank", index, "-d", "meet", "--interface", "lo", "-n", 1]
        line += ["--on-failure", "restart", "--failover", "--max-failures", 9, *report.option]
        return sh.start(*line, *PATIENT, env=QUICK)

    jobs = await_starts([start(0), start(1)], 2)
    for turn in range(4):
        jobs.pop(0).kill()
        report.wait("job_restarted", turn + 1)
        jobs.append(start(turn % 2))
        wait_until(lambda: "has come" in jobs[0].err or jobs[0].poll(), "it to join")
        time.sleep(0.3)  # nothing shows when the new launcher has the replicated state
    finish_all(sh, jobs)
    assert len(report.events("job_started")) == 1


def test_rankrun_info_finds_a_slurm_job_after_a_failover(ssh_cluster, ssh_login):
    options = ["-n", 1, "--on-failure", "restart", "--failover", "--spare-nodes", 1]
    job = ssh_login.start("salloc", "--quiet", "--no-kill", "-N3", "rankrun", *options, *PATIENT)
    await_starts([job], 2)
    with struck(ssh_cluster, ssh_login, "node1", "killed"):
        await_starts([job], 4)
    assert len(json.loads(ssh_login.run("rankrun-info", "jobs", "--json").out)["jobs"]) == 1
    ranks = json.loads(ssh_login.run("rankrun-info", "ps", "--json").out)["ranks"]
    assert [rank["host"] for rank in ranks] == ["node3", "node2"]
    finish_all(ssh_login, [job])


@pytest.mark.parametrize("nodes", [[], ["-N", "1:1", "--node-rank", 0, "-d", "meet"]])
def test_failover_does_no_harm_to_a_job_of_one_launcher(sh, nodes):
    line = ["rankrun", *nodes, "-n", 1, "--on-failure", "restart", "--failover"]
    assert sh.run(*line, "echo", "ran").out == "ran\n"
    [job] = await_starts([sh.start(*line, *PATIENT)], 1)
    job.terminate()
    job.finish(143)


@pytest.mark.parametrize(
    ("first", "others", "code"),
    [(["--timeout", "3s", "--min-ranks", 1], [], 124), ([], ["--min-ranks", 1], 125)],
    ids=["its time-out", "its size"],
)
def test_a_successor_keeps_node_0s_options(sh, first, others, code):
    report = Report(sh)
    line = [
        "rankrun",
        "-N",
        3,
        "-d",
        "meet",
        "--interface",
        "lo",
        "-n",
        1,
        "--on-failure",
        "restart",
        "--failover",
    ]
    options = [[*first, *report.option], others, others]
    jobs = await_starts([sh.start(*line, "--node-rank", i, *options[i], *PATIENT) for i in range(3)], 3)
    jobs.pop(0).kill()
    for job in jobs:
        job.finish(code)
    assert report.events("job_ended")[0]["code"] == code
