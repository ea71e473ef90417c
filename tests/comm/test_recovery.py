"""The library's side of shrink and respawn; cases/recovery.cpp has the expectations."""

import json
import os
import signal
from pathlib import Path

import pytest
from harness import json_lines, wait_until

pytestmark = pytest.mark.usefixtures("stuck_workers")

SHRINK = ["--on-failure", "shrink"]
RESPAWN = ["--on-failure", "respawn"]


def test_blocked_and_later_calls_throw(run_case, transport):
    run_case(6, "every_call_is_revoked", options=SHRINK, lost=1)


def test_old_messages_never_match(run_case, transport):
    run_case(3, "old_messages_never_match", options=SHRINK, lost=1)


@pytest.mark.parametrize("callback", ["before", "after"])
def test_the_leader_dies_during_recovery(run_case, callback):
    run_case(4, "death_during_recovery", callback, options=SHRINK, lost=2)


@pytest.mark.parametrize("backend", ["pmix", "file", "env"])
def test_connect_survives_a_death(run_case, backend):
    run_case(
        3, "death_before_connect", 0, 1, 2, options=[*SHRINK, "-x", f"RANKRUN_BACKEND={backend}"], lost=1
    )


def test_connect_waits_for_a_replacement(run_case):
    run_case(3, "death_before_connect", 1, 0, 1, 2, options=RESPAWN)


def test_a_replacement_gets_new_links(run_case, transport):
    run_case(3, "replacement_joins", options=RESPAWN)


def test_all_survivors_get_a_verdict_or_none(run_case):
    run_case(8, "verdict_outlives_the_epoch", options=[*SHRINK, "--max-failures", 6], lost=6)


def test_recover_mends_a_communicator_that_timed_out(run_case, transport):
    run_case(3, "recover_without_a_failure", options=SHRINK)


def test_recover_can_be_called_again_after_its_deadline(run_case):
    run_case(3, "recover_times_out", options=SHRINK, lost=1)


def test_the_progress_deadline_catches_the_rank_that_is_stuck(run_case, sh):
    run_case(3, "progress_deadline", options=[*SHRINK, "--report", "report"], lost=1)
    failures = [e for e in json_lines((sh.folder / "report").read_text()) if e["event"] == "rank_failed"]
    assert [(e["rank"], e["reason"]) for e in failures] == [(1, "hang")]


@pytest.mark.parametrize("size", [64, 1 << 20])
def test_kills_in_the_middle_of_transfers_are_survived_quietly(sh, transport, size):
    bench = ["rankrun-bench", "recovery", "--bytes", size, "--seconds", 1000, "--json"]
    job = sh.start("rankrun", "-n", 6, *SHRINK, "--max-failures", 4, "--report", "report", *bench)
    wait_until(lambda: job.out.endswith("\n"), "the first sum")
    events = json_lines((sh.folder / "report").read_text())
    pids = {e["rank"]: e["pid"] for e in events if e["event"] == "rank_started"}
    for epoch, victim in enumerate([3, 0, 5, 1], start=1):
        os.kill(pids[victim], signal.SIGKILL)
        wait_until(lambda epoch=epoch: job.out.count("\n") > epoch, f"a sum in epoch {epoch}")
    job.terminate()
    job.finish(143)

    results = [json.loads(line) for line in job.out.splitlines()]
    assert [(r["epoch"], r["ranks"], r["verified"]) for r in results] == [(e, 6 - e, True) for e in range(5)]
    assert results[-1]["members"] == [2, 4]
    assert "UCX" not in job.err
    creators = {int(line.split()[4]) for line in Path("/proc/sysvipc/shm").read_text().splitlines()[1:]}
    assert not creators & {pids[victim] for victim in (3, 0, 5, 1)}
    sh.assert_nothing_left()
