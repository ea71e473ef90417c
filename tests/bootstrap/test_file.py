"""What is special to the file backend: a folder that outlives jobs, and that others use too."""

import os
import signal
import stat

import pytest
from bootstrap.jobs import ERROR, INTERRUPTED, TIMEOUT, ByHand
from harness import require, wait_until


@pytest.fixture
def job(sh):
    return ByHand(sh, "file")


def files_in(folder):
    return sorted(folder.rglob("*"))


def crash_while_meeting(job):
    """Leaves the files of ranks 0 and 1 of 3."""
    ranks = [job.start(rank, 3, "salt=1", "gather") for rank in range(2)]
    wait_until(lambda: len(job.seats()) == 2, "two ranks to sit down")
    for rank in ranks:
        rank.kill()
        rank.wait()


def test_a_crashed_runs_files_are_neither_believed_nor_removed(job):
    crash_while_meeting(job)
    (room,) = job.folder.glob("*/")
    stale = files_in(room)
    # Rank 2 would complete the dead job, and first sits down with it.
    last = job.start(2, 3, "gather")
    wait_until(lambda: len(job.seats()) == 3, "rank 2 to follow the stale call")
    job.succeed([job.start(0, 3, "gather"), job.start(1, 3, "gather"), last])
    assert files_in(job.folder) == [room, *stale]


def test_a_dead_rank_0_is_not_taken_for_present(job):
    crash_while_meeting(job)
    before = files_in(job.folder)
    assert "rank 0 never arrived" in job.start(2, 3, "timeout=100").finish(TIMEOUT).err
    assert files_in(job.folder) == before


def test_a_damaged_call_is_replaced(job):
    job.folder.mkdir()
    (job.folder / "rankrun-rank.call").write_bytes(b"\xff" * 40)
    assert "damaged or from another version" in job.start(1, 2, "timeout=100").finish(TIMEOUT).err
    job.succeed(job.start_all(2, "gather"))


def test_kept_files_are_private_and_do_not_mislead_the_next_run(job):
    job.succeed(job.start_all(2, "keep=1", "salt=1", "gather", "gather"))
    kept = files_in(job.folder)
    assert {"1.1", "1.all", "2.1", "2.all"} <= {path.name for path in kept}
    for path in [job.folder, *kept]:
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600)
    job.succeed(job.start_all(2, "salt=2", "gather", "gather"))
    assert files_in(job.folder) == kept


def test_only_what_the_job_made_is_removed(job):
    job.folder.mkdir()
    job.succeed(job.start_all(2, "gather", env={"RANKRUN_COORD_DIR": f"{job.folder}/a/b/"}))
    assert job.folder.exists() and files_in(job.folder) == []
    (job.folder / "rankrun-notes").write_text("mine")
    job.succeed(job.start_all(2, "gather"))
    assert files_in(job.folder) == [job.folder / "rankrun-notes"]


def test_jobs_with_their_own_ids_share_a_folder(job):
    def start(name, rank):
        return job.start(rank, 2, f"salt={name}", "gather", "rounds", env={"RANKRUN_JOB_ID": name})

    first, second = [start(1, 0)], [start(2, 0)]
    wait_until(lambda: len(job.seats()) == 2, "both jobs to call")
    job.succeed([*second, start(2, 1)])
    job.succeed([*first, start(1, 1)])


def test_jobs_that_cannot_be_told_apart_both_fail(job):
    first = job.start(0, 2)
    wait_until((job.folder / "rankrun-rank.call").exists, "the first job to call")
    for process in (job.start(0, 2), first):
        assert "two processes are rank 0" in process.finish(ERROR).err


def test_a_rank_0_that_is_interrupted_tells_the_others_and_cleans_up(job):
    ranks = [job.start(rank, 3) for rank in range(2)]
    wait_until(lambda: len(job.seats()) == 2, "two ranks to sit down")
    ranks[0].send_signal(signal.SIGUSR1)
    ranks[0].finish(INTERRUPTED)
    assert "rank 0 left" in ranks[1].finish(ERROR).err
    assert not job.folder.exists()


def test_another_users_call_is_refused(job):
    require(os.geteuid() == 0, "root, to give a file away")
    crash_while_meeting(job)
    os.chown(job.folder / "rankrun-rank.call", 1, 1)
    assert "was not written by a job of this user" in job.start(1, 3).finish(ERROR).err


def test_a_folder_that_cannot_be_made_is_named(job, sh):
    (sh.folder / "meet").touch()
    for rank in job.start_all(2):
        assert f"{job.folder}/" in rank.finish(ERROR).err and "Not a directory" in rank.err


def test_a_round_takes_one_file_a_rank(job):
    job.succeed(job.start_all(16, "keep=1", "gather"))
    (room,) = job.folder.iterdir()
    assert {path.name for path in room.iterdir()} == {
        "seats",
        "0.all",
        "1.all",
        *(f"1.{n}" for n in range(1, 16)),
    }
