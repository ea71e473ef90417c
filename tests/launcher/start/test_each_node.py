"""--each-node runs a program on every node at once, and names those that stand out."""

import re
from xml.etree import ElementTree

import pytest
from fake_gpus import FakeGpus
from harness import SOURCE, json_lines
from launching import Report

ALLOCATE = ["salloc", "--quiet", "-N3", "rankrun"]
OVER_SSH = ["rankrun", "-H", "node1,node2,node3"]


def each_node(shell, script, *options, launch=OVER_SSH, code=1, **more):
    report = Report(shell)
    metric = ["--metric", r"^score (\S+)"]
    job = shell.run(
        *launch, "--each-node", *metric, *report.option, *options, "sh", "-c", script, code=code, **more
    )
    return job, report


@pytest.mark.parametrize("launch", [ALLOCATE, OVER_SSH], ids=["slurm", "ssh"])
def test_a_slow_node_is_retested_named_and_drawn(ssh_login, launch):
    together = "touch up-$(hostname); until [ $(ls up-* | wc -l) = 3 ]; do sleep .01; done"
    script = f"{together}; [ $(hostname) = node2 ] && echo score 40 || echo score 100"
    job, report = each_node(ssh_login, script, "--notify", "sh -c 'cat >>told'", launch=launch)
    assert job.err.endswith("node2 is slow (40, against 100)\n")
    assert [line.split() for line in job.out.splitlines()[1:4]] == [
        ["node1", "100", "-"],
        ["node2", "40*", "40,", "40,", "40"],
        ["node3", "100", "-"],
    ]
    runs = sorted((run["host"], run["code"], run["value"], run["retest"]) for run in report.events("node"))
    slow = [("node2", 0, 40, retest) for retest in (False, True, True)]
    assert runs == [("node1", 0, 100, False), *slow, ("node3", 0, 100, False)]
    first, *_, last = report.events()
    assert (first["event"], first["hosts"]) == ("nodes_started", ["node1", "node2", "node3"])
    assert (last["event"], last["suspects"]) == ("nodes_ended", ["node2"])
    assert json_lines((ssh_login.folder / "told").read_text()) == [last]
    assert ssh_login.run("rankrun-info", "report", report.path, "--svg", "nodes.svg").out.endswith(job.out)
    assert "node2: 40, 40, 40" in ElementTree.parse(ssh_login.folder / "nodes.svg").getroot().itertext()
    ssh_login.run("rankrun", *report.option, "true")


def test_a_node_that_was_slow_once_is_not_named(ssh_login):
    script = "[ $(hostname) = node1 ] && mkdir once 2>/dev/null && echo score 9 || echo score 2"
    job, report = each_node(ssh_login, script, "--lower-is-better", "--output-dir", "out", code=0)
    tries = [(ssh_login.folder / f"out/{name}/rank-0.out").read_text() for name in ("node1", "node1.try2")]
    assert tries == ["score 9\n", "score 2\n"]
    assert job.err.endswith("no node stands out\n") and len(report.events("node")) == 4
    assert job.out.splitlines()[1].split() == ["node1", "2", "9,", "2"]
    each_node(ssh_login, script, "--lower-is-better", "--output-dir", "out", code=0)
    assert not (ssh_login.folder / "out/node1.try2").exists()


FEWER = "node2 prints fewer results than the other nodes"
TRY = "echo >>tries-$(hostname); try=$(hostname)-$(wc -l <tries-$(hostname))"


@pytest.mark.parametrize(
    ("cases", "verdict", "tries"),
    [
        ("node2-1) exit 9", "node2 is unsteady (failed in 1 of 2 tries)", "failed, 100"),
        ("node2-[12]) echo score 10; exit", "node2 is unsteady (slow in 2 of 3 tries)", "10, 10, 100"),
    ],
)
def test_an_unsteady_node_is_named(ssh_login, cases, verdict, tries):
    job, report = each_node(ssh_login, f"{TRY}; case $try in {cases};; esac; echo score 100")
    assert job.err.endswith(verdict + "\n") and job.out.splitlines()[2].endswith(tries)
    assert report.events("nodes_ended")[0]["suspects"] == ["node2"]


def test_several_unsteady_nodes_are_all_named(ssh_login):
    _, report = each_node(ssh_login, f"{TRY}; case $try in node[12]-1) exit 9;; esac; echo score 100")
    assert report.events("nodes_ended")[0]["suspects"] == ["node1", "node2"]


@pytest.mark.parametrize("metric", [r"score ([\d.]+)", r"([\d.]+) MB"])
def test_a_number_with_an_exponent_is_read_whole(ssh_login, metric):
    script = "[ $(hostname) = node2 ] && echo score 9.0e+02 MB || echo score 1.5e+03 MB"
    job, _ = each_node(ssh_login, script, "--metric", metric)
    assert job.err.endswith("node2 is slow (900, against 1500)\n")


@pytest.mark.parametrize(
    ("script", "options", "verdict"),
    [
        ("echo score 1; echo score $([ $(hostname) = node2 ] && echo -nan || echo 1)", [], "node2 fails"),
        ("echo score 1; [ $(hostname) = node2 ] || echo score 1", [], FEWER),
        ("[ $(hostname)$RANK = node21 ] || yes score 1 | head -n 2$(hostname | tr -d a-z)", ["-n", 2], FEWER),
    ],
)
def test_a_node_does_not_pass_on_a_part_of_its_results(ssh_login, script, options, verdict):
    job, report = each_node(ssh_login, script, *options)
    assert job.err.endswith(verdict + "\n") and report.events("nodes_ended")[0]["suspects"] == ["node2"]


def test_a_line_of_progress_more_or_less_is_no_fault(ssh_login):
    each_node(ssh_login, "yes score 1 | head -n $([ $(hostname) = node2 ] && echo 34 || echo 40)", code=0)


def test_the_worst_figure_of_a_line_counts(ssh_login):
    script = "echo 50 Gflop/s - $([ $(hostname) = node2 ] && echo 20 || echo 51) Gflop/s - 52 Gflop/s"
    job, _ = each_node(ssh_login, script, "--metric", r"(\d+) Gflop/s")
    assert job.err.endswith("node2 is slow (20, against 50)\n")


def test_most_nodes_are_slow(ssh_login):
    job, _ = each_node(ssh_login, "[ $(hostname) = node1 ] && echo score 21 || echo score 10")
    assert job.err.endswith("most nodes are far behind node1 (10, against 21)\n")
    each_node(ssh_login, f"{TRY}; [ $try = node1-1 ] && echo score 21 || echo score 10", code=0)


def test_a_failed_node_check_gives_its_reason(ssh_login):
    check = "sh -c '[ $(hostname) != node2 ] || ! echo bad ecc'"
    job, _ = each_node(ssh_login, "echo score 1", "--node-check", check)
    assert "node2: its --node-check exited with code 1: bad ecc" in job.err


def test_a_node_that_fails_or_hangs_is_named(ssh_login):
    script = "case $(hostname) in node1) echo no card >&2; exit 7;; node3) sleep 600;; esac; echo score 1"
    job, report = each_node(ssh_login, script, "--timeout", 2, "--output-dir", "out")
    assert report.events("nodes_ended")[0]["suspects"] == ["node1", "node3"]
    assert {run["code"] for run in report.events("node")} == {0, 7, 124} and "code 7" in job.err
    assert (ssh_login.folder / "out/node1/rank-0.err").read_text() == "no card\n"


def test_a_node_is_as_good_as_its_worst_rank(ssh_login):
    script = "echo score 1; [ $(hostname)$RANK = node30 ] && echo score 40 || { sleep .2; echo score 100; }"
    job, _ = each_node(ssh_login, script, "-n", 2, "--output-ranks", 1)
    assert job.err.endswith("node3 is slow (40, against 100)\n")


def test_the_only_rank_has_all_gpus_of_its_node(ssh_login):
    gpus = FakeGpus(ssh_login.folder, 4)
    script = "echo score $WORLD_SIZE$(echo $CUDA_VISIBLE_DEVICES | tr , ' ' | wc -w)"
    _, report = each_node(ssh_login, script, code=0, env=gpus.env)
    assert [run["value"] for run in report.events("node")] == [14] * 3


def test_a_node_does_not_pass_on_its_healthy_gpus(ssh_login):
    gpus = FakeGpus(ssh_login.folder, 4)
    gpus.set(2, recovery=1)
    _, report = each_node(ssh_login, "echo score 1", code=125, env=gpus.env)
    assert ["unhealthy GPU 2" in run["detail"] for run in report.events("node")] == [True] * 3


def test_a_command_that_never_works_judges_no_node(ssh_login):
    job, report = each_node(ssh_login, "echo y", code=125)
    assert report.events("nodes_ended")[0]["suspects"] == [] and "no node worked" in job.err


def test_what_cannot_be_compared_is_refused(sh):
    assert "--each-node needs from 2" in sh.run("rankrun", "--each-node", "true", code=125).err
    assert "cannot go together" in sh.run("rankrun", "--each-node", "--each-pair", "true", code=125).err
    plan = sh.run("rankrun", "-H", "a.invalid,b.invalid", "--each-node", "--dry-run", "true")
    assert plan.out == "round 1: a.invalid, b.invalid\n"


def test_the_manuals_example(login):
    """With --each-node, a stand-in for STREAM."""
    page = (SOURCE / "docs/benchmarking.md").read_text()
    (block,) = re.findall(r"test_each_node.py -->\n```console\n(.*?)```", page, re.S)
    rates = "case $(hostname) in node1) r=181204.6;; node2) r=98317.2;; *) r=179850.3;; esac"
    (login.folder / "stream").write_text(f'#!/bin/sh\n{rates}\necho "Triad:   $r   0.013   0.013   0.014"\n')
    (login.folder / "stream").chmod(0o755)
    command, *shown = block.splitlines()
    job = login.run("bash", "-c", command.removeprefix("$ "), code=1)
    assert all(line in job.out + job.err for line in shown if not re.search(r" in [\d.]+ s|\.\.\.", line))
