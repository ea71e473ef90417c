"""A requeued batch job keeps its history, and does not get its bad nodes again."""

import os
import re
import time

import pytest
from harness import SOURCE, wait_until
from launching import Report

# It saves on the warning, and exits 75. After a requeue it ends well.
PROGRAM = """
echo run ${SLURM_RESTART_COUNT:-0}
[ -z "$SLURM_RESTART_COUNT" ] || exit 0
trap 'sleep .$RANK; echo saved; exit 75' USR1
touch up-$RANK
while :; do sleep .1; done
"""


def hurry(login, job, has_begun):
    """Slurm would hold a requeued job back for two minutes. A node refuses it within the second in which it
    ended there, and only an update makes the scheduler look before its next minute."""
    ended = int(time.time())
    wait_until(lambda: time.time() > ended + 1, "the next second")
    update = ["scontrol", "update", f"job={job}", "StartTime=now"]
    wait_until(lambda: login.run(*update, code=None) and has_begun(), "the second run")


@pytest.mark.parametrize("how", ["warning", "scontrol"])
def test_the_report_and_the_output_go_on(login, how):
    report = Report(login)
    (login.folder / "program").write_text(PROGRAM)
    line = f"exec rankrun --on-failure restart --requeue-on 75 --report {report.path}"
    line += " --output-dir out sh program"
    job = login.run("sbatch", "--parsable", "--requeue", "-N2", "--wrap", line).out.strip()
    wait_until(lambda: len(list(login.folder.glob("up-*"))) == 2, "the ranks")
    login.run(
        *(["scancel", "--batch", "--signal=USR1"] if how == "warning" else ["scontrol", "requeue"]), job
    )
    wait_until(lambda: login.run("squeue", "-h", "-j", job, "-o", "%T").out == "PENDING\n", "the requeue")
    hurry(login, job, lambda: len(report.events("job_started")) == 2)
    assert [end["code"] for end in report.wait("job_ended", 2)] == [75 if how == "warning" else 143, 0]
    assert [start["requeues"] for start in report.events("job_started")] == [0, 1]
    assert report.events("job_restarted") == []
    saved = "saved\n" if how == "warning" else ""
    assert (login.folder / "out/rank-1.out").read_text() == f"run 0\n{saved}rankrun: requeue 1\nrun 1\n"
    assert "requeue 1" in login.run("rankrun-info", "report", report.path).out


def test_a_job_that_cannot_be_requeued_says_why(login):
    job = login.run("salloc", "-N2", "rankrun", "--requeue-on", 1, "false", code=1)
    assert "is not requeued, since it is no batch job" in job.err


def requeued(login, nodes, options, rank):
    """Returns the job's excluded nodes and its log, once it waits again."""
    line = f"hostname >first; rankrun --requeue-on 75,125 {options} sh -c '{rank}'"
    job = login.run("sbatch", "--parsable", "--requeue", "-o", "log", *nodes, "--wrap", line).out.strip()
    wait_until(lambda: "Restarts=1" in login.run("scontrol", "show", "job", job).out, "the requeue")
    wait_until(lambda: login.run("squeue", "-h", "-j", job, "-o", "%T").out == "PENDING\n", "the job to wait")
    return login.run("squeue", "-h", "-j", job, "-o", "%x").out.strip(), (login.folder / "log").read_text()


SECOND_IS_BAD = """--node-check 'sh -c "[ $SLURM_NODEID != 1 ] || ! hostname >bad"'"""


@pytest.mark.namespaces
@pytest.mark.parametrize("repeat", range(int(os.environ.get("RANKRUN_TEST_REPEATS", 1))))
@pytest.mark.parametrize(
    ("options", "rank"),
    [
        (SECOND_IS_BAD, "true"),
        (f"{SECOND_IS_BAD} --spare-nodes 1", "exit 75"),
        ("--on-failure restart --drop-node-after 1", "[ $RANK = 0 ] || ! hostname >bad"),
        ("", "[ $RANK = 0 ] || { hostname >bad; kill -9 $PPID; }; sleep 600"),
        ("--each-node --requeue-on 1", "[ $(hostname) = $(cat first) ] || ! hostname >bad"),
    ],
    ids=["checked", "replaced", "blamed", "lost", "suspect"],
)
def test_a_dropped_node_is_excluded(login, options, rank, repeat):
    excluded, log = requeued(login, ["-N2"], options, rank)
    assert excluded == (login.folder / "bad").read_text().strip() and f"excluding {excluded} " in log


@pytest.mark.namespaces
def test_the_users_own_exclusions_stay_and_no_good_node_joins_them(login):
    assert requeued(login, ["-N2", "-x", "node1"], "", "exit 75")[0] == "node1"
    login.run("scancel", "--me")
    assert requeued(login, ["-N1", "-x", "node1"], "--node-check false", "true")[0] in (
        "node[1-2]",
        "node[1,3]",
        "node1,node2",
        "node1,node3",
    )


@pytest.mark.namespaces
@pytest.mark.parametrize(
    ("nodes", "why"), [(["-N3"], "would have too few nodes"), (["-w", "node1,node2"], "--nodelist names it")]
)
def test_a_node_is_not_excluded_if_the_job_could_then_never_start(login, nodes, why):
    excluded, log = requeued(login, nodes, SECOND_IS_BAD, "true")
    assert excluded == "" and why in log


@pytest.mark.namespaces
@pytest.mark.parametrize(
    "rank", ["false", "[ $(hostname) != node2 ]"], ids=["none-judged", "whole-partition"]
)
def test_a_comparison_is_not_requeued_to_the_same_nodes(login, rank):
    line = f"rankrun --each-node --requeue-on 1 sh -c '{rank}'"
    login.run("sbatch", "--wait", "--requeue", "-o", "log", "-N3", "--wrap", line, code=1)
    assert "is not requeued, since it has no node to exclude" in (login.folder / "log").read_text()


@pytest.mark.namespaces
def test_a_requeued_comparison_keeps_its_first_verdict(login):
    report = Report(login)
    line = f"rankrun --each-node --requeue-on 1 --report {report.path} sh -c '[ $(hostname) != node2 ]'"
    job = login.run("sbatch", "--parsable", "--requeue", "-N2", "--wrap", line).out.strip()
    wait_until(
        lambda: login.run("squeue", "-h", "-j", job, "-o", "%T %x").out == "PENDING node2\n", "the requeue"
    )
    hurry(login, job, lambda: len(report.events("nodes_started")) == 2)
    assert [end["suspects"] for end in report.wait("nodes_ended", 2)] == [["node2"], []]
    shown = login.run("rankrun-info", "report", report.path).out
    assert "before the requeue: node2 fails" in shown and "no node stands out" in shown


@pytest.mark.namespaces
def test_the_manuals_job_moves_to_good_nodes(login):
    (block,) = re.findall(
        r"test_requeue.py -->\n```sh\n(.*?)```", (SOURCE / "docs/slurm.md").read_text(), re.S
    )
    scripts = {"check": "[ $(hostname) != node2 ]", "app": "hostname >>ran"}
    for name, text in scripts.items():
        (login.folder / name).write_text(f"#!/bin/sh\n{text}\n")
        (login.folder / name).chmod(0o755)
    job = login.run("sh", "-c", block).out.split()[-1]
    wait_until(
        lambda: login.run("squeue", "-h", "-j", job, "-o", "%T %x").out == "PENDING node2\n", "the requeue"
    )
    hurry(login, job, lambda: (login.folder / "ran").exists())
    wait_until(lambda: sorted((login.folder / "ran").read_text().split()) == ["node1", "node3"], "both ranks")
