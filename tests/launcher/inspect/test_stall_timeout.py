"""--stall-timeout and --stacks."""

import os
import shutil

import pytest
from harness import require
from launching import IDLE, Report, start_launchers
from looking import TORCH_HANG, functions, hanging


def test_a_stall_shows_the_stacks_before_any_rank_is_stopped(sh):
    report = Report(sh)
    # The silence of MPI_Init counts too, which a busy machine draws out.
    command = ["-n", 3, "--stall-timeout", "5s", *report.option, *hanging("mpich"), "block", 2]
    error = sh.run("rankrun", *command, code=124).err
    assert error.index("load_shard") < error.index("MPI_Allreduce")
    kinds = [event["event"] for event in report.events()]
    assert kinds.index("stacks") < kinds.index("rank_exited") and report.failures() == [(2, "hang")]
    assert [group["ranks"] for group in report.events("stacks")[0]["groups"]] == [[2], [0, 1]]
    sh.assert_nothing_left()


@pytest.mark.slow
def test_a_hung_torch_job_restarts_and_ends(sh):
    require(shutil.which("py-spy"), "py-spy")
    report = Report(sh)
    options = ["-n", 3, "--stall-timeout", "2s", "--on-failure", "restart", *report.option]
    assert "all sums were right" in sh.run("rankrun", *options, *TORCH_HANG, "once", 1, limit=180).out
    assert report.failures() == [(1, "hang")]
    assert "load_shard" in functions(report.events("stacks")[0]["groups"][0])


@pytest.mark.parametrize("life", ['touch "$RANKRUN_HEARTBEAT"', "printf . >&2"])
def test_one_rank_that_shows_life_keeps_the_job_alive(sh, life):
    rank = f"if [ $RANK = 3 ]; then for i in $(seq 50); do {life}; sleep 0.1; done; else sleep 5; fi"
    jobs = start_launchers([sh] * 2, "-n", 2, "--stall-timeout", "2s", "sh", "-c", rank)
    assert all("rankrun" not in job.finish().err for job in jobs)


def test_a_policy_that_goes_on_loses_only_the_rank_that_stands_out(sh):
    os.mkfifo(sh.folder / "held")
    report = Report(sh)
    rank = "[ $RANK = 1 ] && exec sleep 600 >held; exec tail held"
    options = ["-n", 3, "--stall-timeout", "1s", "--on-failure", "continue", *report.option]
    sh.run("rankrun", *options, "sh", "-c", rank, code=None)
    assert report.failures() == [(1, "hang")]
    assert sorted(event["code"] for event in report.events("rank_exited")) == [0, 0, 137]


def test_stacks_at_the_timeout(sh):
    report = Report(sh)
    job = sh.run("rankrun", "-n", 2, "--timeout", "1s", "--stacks", *report.option, *IDLE, code=124)
    assert job.err.index("ranks 0-1") < job.err.index("reached its --timeout") and report.events("stacks")
    assert (
        "ranks 0-1"
        in sh.run(
            "rankrun-mpirun",
            "-np",
            2,
            "--oversubscribe",
            "--timeout",
            1,
            "--get-stack-traces",
            *IDLE,
            code=None,
        ).err
    )
    assert "there is none" in sh.run("rankrun", "-n", 1, "--stacks", "true").err


def test_hang_timeout_says_when_it_can_see_nothing(sh):
    assert "--stall-timeout works with any" in sh.run("rankrun", "-n", 2, "--hang-timeout", "9s", "true").err


def test_once_a_rank_touches_the_heartbeat_output_no_longer_counts(sh):
    rank = '[ $RANK = 1 ] && sleep 0.1 && touch "$RANKRUN_HEARTBEAT"; while sleep 0.1; do echo alive; done'
    jobs = start_launchers([sh] * 2, "-n", 1, "--stall-timeout", "1s", "sh", "-c", rank)
    assert "no rank touched $RANKRUN_HEARTBEAT for 1 s" in jobs[0].finish(124).err
