"""Every backend, under every way of starting it, is held to the same steps of bootstrap-participant."""

import shutil
import signal

import pytest
from bootstrap.jobs import (
    CONFORMANCE,
    ERROR,
    INTERRUPTED,
    PARTICIPANT,
    TIMEOUT,
    ByHand,
    assert_one_job,
    mpirun,
)
from harness import free_port, require, wait_until


@pytest.fixture(params=["file", "env"])
def job(request, sh):
    return ByHand(sh, request.param)


def test_alone(sh):
    assert_one_job(sh.run(PARTICIPANT, *CONFORMANCE).out, "single", 1)


@pytest.mark.parametrize("size", [1, 2, 7])
def test_by_hand(job, size):
    job.succeed(job.start_all(size, *CONFORMANCE))
    assert not list(job.folder.glob("*"))


def test_many_ranks(job):
    job.succeed(job.start_all(64, "gather", "again", "gather"))


# Above eight ranks, rank 0 reads for everyone; "large" is too much for that.
@pytest.mark.parametrize("size", [3, 9])
def test_under_mpirun(sh, size):
    assert_one_job(sh.run(*mpirun(), "-n", size, PARTICIPANT, *CONFORMANCE).out, "pmix", size)


@pytest.mark.parametrize(("backend", "size"), [("pmix", 3), ("pmix", 9), ("file", 3), ("env", 3)])
def test_under_rankrun(sh, backend, size):
    run = sh.run("rankrun", "-n", size, "-x", f"RANKRUN_BACKEND={backend}", PARTICIPANT, *CONFORMANCE)
    assert_one_job(run.out, backend, size)
    sh.assert_nothing_left()


def test_under_torchrun(sh):
    torchrun = require(shutil.which("torchrun"), "torchrun")
    # Debian's torchrun fails on its own defaults for --redirects and --tee.
    options = [
        "--nproc_per_node=3",
        f"--master_port={free_port()}",
        "--redirects=1",
        "--tee=1",
        "--no_python",
    ]
    output = sh.run(torchrun, *options, "--monitor_interval=0.1", PARTICIPANT, *CONFORMANCE).out
    assert_one_job("\n".join(line.partition("]:")[2] for line in output.splitlines()), "env", 3)


def test_peers_with_no_way_to_reach_them_are_an_error(sh):
    hydra = require(shutil.which("mpiexec.hydra"), "MPICH")
    run = sh.run(hydra, "-iface", "lo", "-n", 2, PARTICIPANT, code=ERROR)
    assert "PMI_RANK and PMI_SIZE make this rank" in run.err and "RANKRUN_COORD_DIR" in run.err
    assert "single" not in run.out


@pytest.mark.parametrize("impatient", [0, 1])
def test_who_never_came_is_named_to_everyone(job, impatient):
    patient = job.start(1 - impatient, 6, "member=launcher")
    # The first deadline to pass ends the meeting, whoever's it is.
    hurried = job.start(impatient, 6, "member=launcher", "timeout=1500")
    for process in (hurried, patient):
        assert "launchers 2-5 never arrived within 1.5 s" in process.finish(TIMEOUT).err
    assert not job.folder.exists()


def test_a_missing_rank_0_is_named(job):
    assert "rank 0 never arrived within 0.2 s" in job.start(1, 2, "timeout=200").finish(TIMEOUT).err


@pytest.mark.parametrize(("who", "impatient"), [(2, 0), (2, 1), (0, 1)])
def test_who_is_late_for_a_barrier_is_named(job, who, impatient):
    ranks = job.start_all(3, f"who={who}", f"impatient={impatient}", "patience=500", "stall", "barrier")
    assert f"rank {who} never arrived within 0.5 s" in ranks[impatient].finish(TIMEOUT).err


@pytest.mark.parametrize("who", [0, 1])
def test_a_rank_that_leaves_fails_the_others_at_once(job, who):
    ranks = job.start_all(3, f"who={who}", "gather", "leave", "barrier")
    ranks.pop(who).finish()
    for rank in ranks:
        assert f"rank {who} left while others waited" in rank.finish(ERROR).err
    assert not job.folder.exists()


def test_calls_in_another_order_are_an_error(job):
    for rank in job.start_all(2, "who=1", "mismatch"):
        assert "rank 1 called barrier() where rank 0 called allgather()" in rank.finish(ERROR).err


@pytest.mark.parametrize("waiter", [0, 1])
def test_a_wait_can_be_interrupted(job, sh, waiter):
    ranks = job.start_all(2, f"who={1 - waiter}", "ready", "stall", "barrier")
    wait_until((sh.folder / f"ready.{waiter}").exists, "the job to meet")
    ranks[waiter].send_signal(signal.SIGUSR1)
    ranks[waiter].finish(INTERRUPTED)


def test_sizes_that_differ_are_an_error(job):
    job.start(0, 2)
    assert "rank 0 expects 2" in job.start(1, 3).finish(ERROR).err


def test_two_processes_with_one_rank_fail_the_job(job):
    for process in [job.start(0, 3), job.start(1, 3), job.start(1, 3)]:
        assert "two processes are rank 1" in process.finish(ERROR).err


def test_options_override_the_variables(job):
    place = {"file": f"directory={job.folder}", "env": f"address=localhost:{job.port}"}[job.backend]
    wrong = {"RANKRUN_BACKEND": "pmix", "RANKRUN_COORD_DIR": "/dev/null", "RANKRUN_ADDR": "nowhere"}
    words = [f"backend={job.backend}", place, "size=2", "gather"]
    job.succeed([job.start(5, 9, f"rank={rank}", *words, env=wrong) for rank in range(2)])
