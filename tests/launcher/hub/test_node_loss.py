"""A job of four nodes, one of them spare, keeps its size through the loss of any.

The simulator tries every kind of loss. Here one is tried for each way to start, and one of those with a
training. RANKRUN_TEST_ALL_FAULTS has it train after every loss, under every way.
"""

import contextlib
import os
import sys

import pytest
from faults import struck
from harness import Cluster, wait_until
from launching import PROGRAMS, Report, bench

QUICK = {"RANKRUN_LINK_TIMEOUT": "3s", "GLOO_SOCKET_IFNAME": "eth0"}
KEEP = ["--spare-nodes", 1, "--on-failure", "restart", "-n", 1]
TRAIN = [sys.executable, PROGRAMS / "torch_training.py"]
# It stands for the training where only the launchers are in question.
WAIT = [
    "sh",
    "-c",
    "echo paused; until [ -e go-4 ]; do sleep .02; done; [ $RANK != 0 ] || echo trained $WORLD_SIZE",
    "-",
]
HOSTS = ["node1", "node2", "node3", "node4"]
CASES = [
    (way, host, fault)
    for way in ("slurm", "ssh", "by hand")
    for host in ("node2", "node1")
    for fault in ("killed", "frozen", "cut off")
]
ALL_FAULTS = "RANKRUN_TEST_ALL_FAULTS" in os.environ
TRAINED = ("slurm", "node2", "killed")
USUAL = [
    pytest.param(*TRAINED, marks=pytest.mark.slow),
    ("ssh", "node1", "cut off"),
    ("by hand", "node2", "frozen"),
]


@pytest.fixture(scope="module")
def four():
    with contextlib.closing(Cluster(4, SLURM_CLUSTER_SSH="1")) as cluster:
        yield cluster


@pytest.fixture
def shell(four):
    with contextlib.closing(four.shell()) as login:
        login.env |= QUICK
        yield login
        login.run("scancel", "--user=root")


@pytest.fixture(scope="module")
def undisturbed(four):
    with contextlib.closing(four.shell()) as login:
        return login.run("salloc", "-N4", "rankrun", *KEEP, *TRAIN, env=QUICK).out


def start(cluster, shell, way, *words):
    if way == "slurm":
        return [shell.start("salloc", "--quiet", "--no-kill", "-N4", "rankrun", *words)]
    if way == "ssh":
        return [shell.start("rankrun", "-H", ",".join(HOSTS), *words)]
    meet = ["rankrun", "-N", 4, "-d", "meet", "--node-rank"]
    return [
        cluster.shell(host, like=shell).start(*meet, index, *words, env=QUICK)
        for index, host in enumerate(HOSTS)
    ]


def output_of(jobs):
    return "".join(job.out for job in jobs)


@pytest.mark.parametrize(("way", "host", "fault"), CASES if ALL_FAULTS else USUAL)
def test_the_job_goes_on_at_full_size(request, four, shell, way, host, fault):
    trains = (way, host, fault) == TRAINED or ALL_FAULTS
    expected = request.getfixturevalue("undisturbed") if trains else "trained 3\n"
    report = Report(shell)
    jobs = start(
        four,
        shell,
        way,
        *KEEP,
        *(["--failover"] if host == "node1" else []),
        *report.option,
        *(TRAIN if trains else WAIT),
        4,
    )
    wait_until(lambda: output_of(jobs).count("paused") == 3, "the ranks to pause")
    with struck(four, shell, host, fault):
        report.wait("job_restarted")
        (shell.folder / "go-4").touch()
        report.wait("job_ended")
    for name, job in zip(HOSTS, jobs, strict=False):
        job.finish(None if way == "by hand" and name == host else 0)
    assert expected in output_of(jobs).replace("paused\n", "")
    again = {event["rank"]: event["host"] for event in report.events("rank_started") if event["attempt"] == 1}
    assert again == {rank: "node4" if name == host else name for rank, name in enumerate(HOSTS[:3])}
    assert [event["host"] for event in report.events("node_dropped")] == [host]
    assert (len(report.events("job_started")), report.events()[-1]["code"]) == (1, 0)
    wait_until(lambda: not shell.pids(), "every launcher to end")


@pytest.mark.slow
def test_a_node_on_which_every_attempt_fails_is_dropped(shell, undisturbed):
    job = shell.run("salloc", "-N4", "rankrun", *KEEP, "--drop-node-after", 2, *TRAIN, env={"BAD": "node1"})
    assert job.out == undisturbed
    assert "dropped node1: 2 attempts failed there first" in job.err and "node4 now runs rank 0" in job.err


@pytest.mark.slow
def test_the_smaller_side_stops_and_the_larger_carries_on_the_budget(four, shell):
    report = Report(shell)
    script = (
        "[ $RANKRUN_ATTEMPT$RANK = 02 -o $RANKRUN_ATTEMPT$RANK = 22 ] && exit 9; echo paused; exec sleep 600"
    )
    jobs = start(
        four, shell, "by hand", *KEEP, "--failover", "--max-failures", 2, *report.option, "sh", "-c", script
    )
    # The first attempt may end before every node has started its rank.
    wait_until(lambda: sum(e["attempt"] for e in report.events("rank_started")) == 3, "the second attempt")
    with four.partition("node1"):
        assert "in touch with too few" in jobs[0].finish(125).err
        assert "3 failures is more than --max-failures 2" in jobs[1].finish(9).err
    assert [event["attempt"] for event in report.events("job_restarted")] == [1, 2]


def test_a_spare_respawns_a_lost_nodes_ranks(four, shell):
    options = ["--spare-nodes", 1, "--on-failure", "respawn", "-n", 2]
    [job] = start(four, shell, "slurm", *options, *bench("recovery", "--seconds", 3))
    wait_until(lambda: '"epoch":0' in job.out, "the first epoch")
    with struck(four, shell, "node2", "killed"):
        assert "node4 now runs ranks 2-3" in job.finish().err
    last = job.out.splitlines()[-1]
    assert '"members":[0,1,2,3,4,5]' in last and '"epoch":0' not in last and '"verified":true' in last


def test_a_node_check_runs_before_each_attempt(shell):
    check = "sh -c 'case $(hostname)$RANKRUN_ATTEMPT in node20|node31) echo no link; exit 3;; esac'"
    script = "echo $RANKRUN_ATTEMPT $RANK $(hostname) >>log; "
    script += "[ $RANKRUN_ATTEMPT = 1 ] || { until [ $(wc -l <log) = 3 ]; do sleep .01; done; exit 1; }"
    job = shell.run(
        "salloc", "-N4", "rankrun", *KEEP, "--min-ranks", 2, "--node-check", check, "sh", "-c", script
    )
    ran = sorted((shell.folder / "log").read_text().splitlines())
    assert ran == ["0 0 node1", "0 1 node4", "0 2 node3", "1 0 node1", "1 1 node4"]
    assert "dropped node2: its --node-check exited with code 3: no link" in job.err
    assert "the job now has 2 of its 3 ranks" in job.err
