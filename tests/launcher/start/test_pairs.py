"""--each-pair and rankrun-bench matrix, on five nodes. RANKRUN_TEST_REPEATS repeats the measured cases."""

import contextlib
import os
import shlex
import shutil
import signal
import sys
from xml.etree import ElementTree

import pytest
from harness import Cluster, json_lines, require, wait_until
from launching import Report, bench, state_of
from terminal import Terminal

FIVE = ["-H", "node1,node2,node3,node4,node5"]
ALLOCATE = ["salloc", "--quiet", "-N5"]
# Four ranks that spin on two cores would measure the scheduler.
NETPIPE = shlex.split(
    "-x OMPI_MCA_mpi_yield_when_idle=1 -x OMPI_MCA_pml=ob1 --metric '([0-9.]+) Mbps' "
    "NPopenmpi -u 262144 -p 0 -n 1 -o /dev/null"
)
REPEATS = range(int(os.environ.get("RANKRUN_TEST_REPEATS", 1)))


@pytest.fixture(scope="module")
def five():
    with contextlib.closing(Cluster(5, SLURM_CLUSTER_SSH="1")) as cluster:
        yield cluster


@pytest.fixture
def shell(five):
    with contextlib.closing(five.shell()) as login:
        yield login


def scored(script):
    """A benchmark whose rank 0 prints what `script` does. $pair is "first-second"."""
    meet = "echo $(hostname) >$RANKRUN_JOB_ID.$RANK; [ $RANK = 0 ] || exit 0; "
    meet += "until [ -s $RANKRUN_JOB_ID.1 ]; do sleep .01; done"
    return [
        "--metric",
        r"score (\S+)",
        "sh",
        "-c",
        f"{meet}; pair=$(hostname)-$(cat $RANKRUN_JOB_ID.1); echo score 1; {script}",
    ]


@contextlib.contextmanager
def links(five, **rates):
    """Each has a rate, so low that a message takes many of the scheduler's time slices."""
    with contextlib.ExitStack() as stack:
        for host in FIVE[1].split(","):
            stack.enter_context(five.slow_sending(host, rates.get(host, "80mbit")))
        yield


def each_pair(shell, *arguments, launch=(*ALLOCATE, "rankrun"), code=1):
    report = Report(shell)
    job = shell.run(*launch, "--each-pair", *report.option, *arguments, code=code, limit=200)
    return job, report.events("pair"), report.events("pairs_ended")[0]


@pytest.mark.slow
@pytest.mark.parametrize("_repeat", REPEATS)
def test_a_slow_sender_is_named_by_an_mpi_benchmark_and_no_healthy_node_is(five, shell, _repeat):
    require(shutil.which("NPopenmpi"), "NetPIPE")
    with links(five):
        job, pairs, end = each_pair(shell, *NETPIPE, code=None)
    assert end["suspects"] == [], job.out
    assert len({frozenset(pair["hosts"]) for pair in pairs}) == 10
    with links(five, node4="20mbit"):
        job, _, end = each_pair(shell, *NETPIPE)
    assert end["suspects"] == ["node4"] and "node4 is slow" in job.err, job.out


@pytest.mark.parametrize("_repeat", REPEATS)
def test_a_slow_sender_is_named_by_the_matrix(five, shell, _repeat):
    launch = [*ALLOCATE, "rankrun", "--total", 5]
    assert shell.run(*launch, *bench("matrix")[:-1]).out.endswith("# no direction stands out\n")
    with five.slow_sending("node2", "200mbit"):
        lines = json_lines(shell.run(*launch, *bench("matrix")).out)
        assert shell.run(*launch, *bench("matrix")[:-1]).out.endswith("\n# node2 sends slowly\n")
    assert len({(line["from"], line["to"]) for line in lines}) == 20
    for line in lines:
        assert line["verified"] and line["to_host"] == f"node{line['to'] + 1}"
        assert line["outlier"] == (line["from_host"] == "node2")


@pytest.mark.parametrize("launch", [(*ALLOCATE, "rankrun"), ("rankrun", *FIVE)], ids=["slurm", "ssh"])
def test_a_node_that_is_slow_only_with_rank_0_is_named(shell, launch):
    job, pairs, end = each_pair(
        shell, *scored("case $pair in node5-*) echo score 40;; *) echo score 100;; esac"), launch=launch
    )
    assert (end["suspects"], end["links"]) == (["node5"], [])
    assert "round 5 of 5" in job.err and job.err.endswith("node5 is slow (40, against 100)\n")
    assert job.out.splitlines()[5].split() == ["node5", "40*", "100", "40*", "100", "-"]
    assert {pair["value"] for pair in pairs if pair["retest"]} == {40}


def test_one_poor_pair_is_a_link_and_the_report_draws_it(shell):
    script = "case $pair in node1-node2|node2-node1) echo score 9;; *) echo score 2;; esac # <&>"
    job, pairs, end = each_pair(shell, "--lower-is-better", "--exclude", "node5", *scored(script))
    assert (end["suspects"], end["links"]) == ([], [["node1", "node2"]])
    assert "the link between node1 and node2 is slow" in job.err
    assert not any("node5" in pair["hosts"] for pair in pairs)
    shown = shell.run("rankrun-info", "report", next(shell.folder.glob("*.jsonl")), "--svg", "map.svg").out
    assert shown.endswith(job.out)
    assert "node1 with node2: 9" in ElementTree.parse(shell.folder / "map.svg").getroot().itertext()


def test_a_pair_that_fails_or_hangs_is_a_result(shell):
    script = "case $(hostname) in node1) echo no card >&2; exit 7;; node3) sleep 600;; esac"
    job, pairs, end = each_pair(
        shell, "--timeout", 1, "--output-dir", "out", "sh", "-c", script, launch=("rankrun", *FIVE)
    )
    assert sorted(end["suspects"]) == ["node1", "node3"]
    assert {pair["code"] for pair in pairs} == {0, 7, 124}
    assert "exited with code 7" in job.err and "no card" in job.err
    assert (shell.folder / "out/node1+node2/rank-0.err").read_text() == "no card\n"


def test_a_command_that_never_works_judges_no_node(shell):
    job, _, end = each_pair(
        shell, "--metric", "x(1)", "echo", "y", launch=("rankrun", "-H", "node1,node2"), code=125
    )
    assert end["suspects"] == [] and "--metric matched no number; the last line was 'y'" in job.err


def test_a_signal_ends_every_pair(shell):
    job = shell.start("rankrun", *FIVE, "--each-pair", "sh", "-c", "touch up-$(hostname); sleep 600")
    wait_until(lambda: len(list(shell.folder.glob("up-*"))) == 4, "two pairs")
    job.send_signal(signal.SIGINT)
    assert "got SIGINT" in job.finish(130).err
    shell.assert_nothing_left()


def test_ctrl_z_stops_every_pair_and_what_it_interrupted_is_not_judged(shell):
    report = Report(shell)
    rank = "import os, time\nopen(f'up-{os.uname().nodename}', 'w').close()\n"
    rank += "slow = not os.path.exists('go')\nwhile not os.path.exists('go'): time.sleep(0.01)\n"
    (shell.folder / "rank.py").write_text(rank + "print('score', 1 if slow else 100)\n")

    def ranks():
        """As this process numbers them."""
        found = []
        for pid in shell.pids():
            with contextlib.suppress(OSError), open(f"/proc/{pid}/cmdline") as words:
                found += [pid] if words.read().split("\0")[1:3] == ["-IS", "rank.py"] else []
        return found

    with contextlib.closing(Terminal(shell)) as terminal:
        line = f"rankrun -H node1,node2,node3,node4 --each-pair --report {report.path} --metric 'score (.*)'"
        terminal.type(f"{line} {sys.executable} -IS rank.py\n")
        wait_until(lambda: len(list(shell.folder.glob("up-*"))) == 4, "two pairs")
        terminal.type("\x1a")
        terminal.expect(r"(?s)Stopped.*ready> ")
        wait_until(lambda: [state_of(pid) for pid in ranks()] == ["T"] * 4, "the ranks to stop")
        (shell.folder / "go").touch()
        terminal.type("fg\n")
        assert terminal.exit_code() == 0
    assert [pair["value"] for pair in report.events("pair")] == [100] * 6


@pytest.mark.parametrize("way", ["ssh", "srun"])
def test_ctrl_z_holds_a_job_whose_launchers_have_yet_to_start(shell, way):
    """Each round of --each-pair passes through this moment."""
    late = shell.folder / "late" / way
    late.parent.mkdir()
    # It does not hold up rankrun's questions about srun's version and plugins.
    wait = "case $* in *rankrun*) touch waiting; until [ -e go ]; do sleep .01; done;; esac"
    late.write_text(f'#!/bin/sh\n{wait}\nexec {shutil.which(way)} "$@"\n')
    late.chmod(0o755)
    with contextlib.closing(Terminal(shell)) as terminal:
        if way == "srun":
            terminal.type("salloc --quiet -N2 env PS1='ready> ' bash --norc --noediting -i\n")
            terminal.expect(r"\nready> ")
        hosts = "-H node1,node2" if way == "ssh" else ""
        terminal.type(f"PATH={late.parent}:$PATH rankrun {hosts} touch started\n")
        wait_until((shell.folder / "waiting").exists, way)
        terminal.type("\x1a")
        terminal.expect(r"(?s)Stopped.*ready> ")
        shell.run("rankrun", "--timeout", "1s", "sleep", 600, code=124)
        (shell.folder / "go").touch()
        shell.run("rankrun", "--timeout", "3s", "sleep", 600, code=124)
        assert not (shell.folder / "started").exists()
        terminal.type("fg\n")
        assert terminal.exit_code() == 0 and (shell.folder / "started").exists()
    shell.run("scancel", "--user=root")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--each-pair"], "needs from 2 to 1024 nodes"),
        (["--metric", "x"], "need --each-pair"),
        (["-H", "a,b", "--each-pair", "--metric", "("], "is no regular expression"),
    ],
)
def test_bad_usage(sh, words, cause):
    assert cause in sh.run("rankrun", *words, "true", code=125).err


def test_a_dry_run_lists_the_rounds(sh):
    assert sh.run("rankrun", "-H", "a,b,c", "--each-pair", "--dry-run").out.splitlines() == [
        "round 1: b with c",
        "round 2: a with b",
        "round 3: c with a",
    ]


def test_a_pattern_that_backtracks_gives_its_result(shell):
    program = ["sh", "-c", "echo 7 GB/s; yes 1.5 | head -n 900 | tr '\\n' ' '; echo"]
    report = Report(shell)
    shell.run(
        "rankrun",
        "-H",
        "node1,node2",
        "--each-pair",
        *report.option,
        "--metric",
        r".*([\d.]+).*GB/s",
        *program,
    )
    assert {event["value"] for event in report.events("pair")} == {7}


def test_a_line_that_is_too_long_gives_no_earlier_number(shell):
    program = ["sh", "-c", "echo 7 GB/s; printf '%20000s GB/s\\n' 8"]
    job = shell.run(
        "rankrun", "-H", "node1,node2", "--each-pair", "--metric", r"(\d+) GB/s", *program, code=None
    )
    assert job.returncode != 0 and "too long for it" in job.out + job.err
