"""The verdict names the cause, also where that is not the first rank to exit."""

import fcntl
import re
import shutil
import sys

import pytest
from harness import require, wait_until
from launching import PROGRAMS, Report

ECHO = 'echo "RuntimeError: Connection closed by peer [127.0.0.1]:$$" >&2; exit 1'
# $0 is the report, which also quotes this command.
AFTER_TWO = 'until [ $(grep -c "rank_[e]xited" "$0") = 2 ]; do sleep 0.01; done'


def run(sh, rank_1, others, *options, code):
    report = Report(sh)
    script = f"if [ $RANK = 1 ]; then {rank_1}; else {others}; fi"
    return sh.run(
        "rankrun", "-n", 3, *options, *report.option, "sh", "-c", script, report.path, code=code
    ), report


def test_ranks_that_lost_a_peer_are_not_blamed_for_it(sh):
    job, report = run(sh, f"{AFTER_TWO}; echo 'ValueError: bad batch' >&2; exit 9", ECHO, code=9)
    verdict = job.err[job.err.index("rankrun: ") :]
    assert verdict.startswith("rankrun: rank 1 ") and "ValueError: bad batch" in verdict
    assert verdict.count("Connection closed") == 1 and "ranks 0,2 exited with code 1: RuntimeError" in verdict
    assert report.failures() == [(1, "exit")]


def test_they_are_if_no_cause_shows(sh):
    job, report = run(sh, "exec sleep 600", ECHO, code=1)
    assert len(report.failures()) == 1 and "other ranks that failed:" in job.err and "rank 1 " not in job.err


def test_an_error_that_was_recorded_earlier_is_named(sh):
    def record(text):
        return f"""echo '{{"message": {{"message": "{text}"}}}}' >$TORCHELASTIC_ERROR_FILE"""

    later = "[ $RANK = 0 ] || exec sleep 600; until [ -e first ]; do sleep 0.01; done; "
    later += f"{record('KeyError: 3')}; exit 2"
    job, _ = run(
        sh, f"{record('OSError: disk full')}; sleep 0.02; touch first; exec sleep 600", later, code=2
    )
    assert "the error that it recorded:\n    KeyError: 3" in job.err
    assert job.err.endswith("    before that, rank 1 recorded an error: OSError: disk full\n")


def test_ranks_that_fail_as_they_are_stopped_are_not_listed(sh):
    stopped = "trap 'exit 5' TERM; touch up$RANK; sleep 600 & wait"
    job, _ = run(
        sh, "until [ -e up0 ] && [ -e up2 ]; do sleep 0.01; done; exit 3", stopped, "--grace", 1, code=3
    )
    assert "other ranks that failed" not in job.err


@pytest.mark.slow
@pytest.mark.parametrize("how", [["slow"], ["slow", "record"]], ids=["plain", "recorded"])
def test_torch(sh, how):
    job = sh.run("rankrun", "-n", 3, sys.executable, PROGRAMS / "torch_blame.py", *how, code=1, limit=180)
    verdict = job.err[job.err.index("rankrun: ") :]
    assert verdict.startswith("rankrun: rank 1 ") and "ValueError: bad batch" in verdict


def test_a_rank_that_ignores_term_and_then_fails_is_listed(sh):
    rank_1 = f"trap '' TERM; touch up; {AFTER_TWO}; echo the cause; exit 3"
    job, _ = run(
        sh, rank_1, "[ $RANK = 2 ] && exec sleep 600; until [ -e up ]; do sleep 0.01; done; exit 1", code=1
    )
    assert job.err.endswith("other ranks that failed:\n    rank 1 exited with code 3\n")


def test_an_error_that_a_rank_prints_as_it_is_stopped_is_listed(sh):
    rank_1 = "trap 'echo OSError: disk full >&2; exit 3' TERM; touch up; sleep 600 & wait"
    job, _ = run(
        sh, rank_1, "[ $RANK = 2 ] && exec sleep 600; until [ -e up ]; do sleep 0.01; done; exit 1", code=1
    )
    assert job.err.endswith("rank 1 exited with code 3 after the order to stop: OSError: disk full\n")


@pytest.mark.slow
def test_1024_ranks_with_one_traceback_fit_on_a_screen(sh):
    trace = (
        "printf 'Traceback (most recent call last):\\n  File x.py, line 3\\nKeyError: shard %s\\n' $RANK >&2"
    )
    rank = f"trap '' TERM; echo >>up; flock -s gate true; {trace}; exit 1"
    with open(sh.folder / "gate", "w") as gate:
        fcntl.flock(gate, fcntl.LOCK_EX)
        job = sh.start("rankrun", "-n", 1024, "--grace", "1m", "sh", "-c", rank)
        wait_until(
            lambda: (sh.folder / "up").exists() and (sh.folder / "up").stat().st_size == 1024, "the ranks"
        )
    said = job.finish(1).err
    verdict = re.findall(r"(?m)^(?:rankrun: |    ).*", said)
    assert "".join(verdict).count("KeyError") == 1 and len(verdict) < 24
    assert said.count("rankrun: ") <= 3


def test_an_error_that_other_ranks_share_is_not_repeated(sh):
    rank = "trap '' TERM; touch up$RANK; until [ -e up0 -a -e up1 -a -e up2 ]; do sleep 0.01; done; "
    rank += "echo KeyError: $RANK >&2; exit 1"
    assert run(sh, rank, rank, code=1)[0].err.endswith(" exited with code 1, with the same error\n")


def absent(sh, how, *options, **more):
    report = Report(sh)
    job = sh.run(
        "rankrun",
        "-n",
        3,
        *options,
        *report.option,
        sys.executable,
        PROGRAMS / "torch_absent.py",
        how,
        code=1,
        limit=180,
        **more,
    )
    return job.err[job.err.index("rankrun: ") :], report


@pytest.mark.slow
def test_a_time_out_is_charged_to_the_rank_that_hangs(sh):
    require(shutil.which("py-spy"), "py-spy")
    verdict, report = absent(sh, "hang")
    assert re.match(
        r"rankrun: rank 1 \(.*\) hangs in load_shard \(torch_absent.py:\d+\), and .* timed out", verdict
    )
    assert report.failures() == [(1, "hang")]


@pytest.mark.slow
def test_a_time_out_in_an_earlier_attempt_excuses_nobody(sh):
    report = Report(sh)
    program = [sys.executable, PROGRAMS / "torch_absent.py", "hang", "twice"]
    sh.run("rankrun", "-n", 3, "--on-failure", "restart", *report.option, *program, limit=240)
    assert report.failures() == [(1, "hang"), (0, "hang")]


@pytest.mark.slow
def test_a_lost_connection_is_charged_to_the_rank_that_left(sh):
    verdict, report = absent(sh, "leave")
    assert re.match(r"rankrun: rank 1 .* exited with code 0 after .* still waited for it", verdict)
    assert report.failures() == [(1, "exit")]


@pytest.mark.slow
def test_the_node_that_is_dropped_is_that_of_the_hang(login):
    options = ["-n", 1, "--on-failure", "restart", "--spare-nodes", 1, "--drop-node-after", 1]
    report = Report(login)
    program = [sys.executable, PROGRAMS / "torch_absent.py", "hang"]
    login.run("salloc", "--quiet", "-N3", "rankrun", *options, *report.option, *program, limit=180)
    assert [event["host"] for event in report.events("node_dropped")] == ["node2"]


@pytest.mark.slow
def test_under_srun_the_rank_that_hangs_is_named(login):
    program = [sys.executable, PROGRAMS / "torch_absent.py", "hang"]
    job = login.run("srun", "-N2", "-n2", "--kill-on-bad-exit", "rankrun", *program, code=None, limit=180)
    assert "rankrun: rank 1 (node2) hangs in " in job.err


@pytest.mark.slow
def test_a_rank_that_still_works_is_mentioned_but_not_charged(sh):
    verdict, report = absent(sh, "work")
    assert "still working, and not waiting:\n    rank 1 " in verdict and report.failures()[0][1] == "exit"
