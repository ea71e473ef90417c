"""The verdict names the cause, also where that is not the first rank to exit."""

import sys

import pytest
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
