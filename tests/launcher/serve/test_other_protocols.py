"""PMI-2, PMI on a port, rrun's socket, and other launchers inside a rank."""

import os
import shutil
import sys

import pytest
from harness import require
from launching import RRUN_CLIENT, TORCH_JOB, mpi_job, pmi2_client, python, start_launchers

CLOSING = python("import subprocess, sys; subprocess.call(sys.argv[1:])")


@pytest.mark.parametrize("way", [[], ["--pmi-port"]], ids=["descriptor", "port"])
def test_pmi_2(sh, way):
    jobs = start_launchers([sh] * 2, *way, "--app-line", f"-n 2 {pmi2_client()}", "--app-line", pmi2_client())
    lines = sorted("".join(job.finish().out for job in jobs).splitlines())
    assert lines == ["0 of;2 of;2 of;0 0", "1 of;0 of;0 of;0 0", "2 of;1 of;1 of;0 1"]


def test_a_pmi_2_abort_gives_its_message(sh):
    assert (
        "aborted with code 1 (no input)" in sh.run("rankrun", "-n", 2, pmi2_client(), "no input", code=1).err
    )


@pytest.mark.parametrize("mpi", ["mpich", "mpich5"])
def test_mpich_behind_a_wrapper_that_closes_descriptors(sh, mpi):
    assert sh.run("rankrun", "-n", 2, *CLOSING, mpi_job(mpi)).err.count("--pmi-port") == 1
    job = sh.run("rankrun", "-n", 2, "--pmi-port", *CLOSING, mpi_job(mpi))
    assert (job.out, job.err) == ("size 2 sum 3\n", "")


def test_strangers_on_the_ports_are_turned_away(sh):
    knock = r"""for to in $PMI_PORT $RRUN_SOCKET_ADDR; do printf 'cmd=abort\n' >/dev/tcp/${to/://}; done
        exec "$0" """
    assert (
        sh.run("rankrun", "-n", 2, "--pmi-port", "bash", "-c", knock, mpi_job("mpich")).out
        == "size 2 sum 3\n"
    )


def test_rruns_protocol(sh):
    jobs = start_launchers([sh] * 2, "-n", 2, *RRUN_CLIENT)
    assert sorted("".join(job.finish().out for job in jobs).split()) == ["0", "1", "2", "3"]


def test_a_rank_that_skips_rruns_barrier_ends_the_job(sh):
    assert "without joining a fence" in sh.run("rankrun", "-n", 2, *RRUN_CLIENT, "desert", code=125).err


@pytest.mark.parametrize(
    ("launcher", "mpi"),
    [
        ("mpirun.openmpi --oversubscribe", "openmpi"),
        ("mpiexec.hydra", "mpich"),
        ("{RANKRUN_TEST_OMPI5}/bin/mpirun --oversubscribe", "openmpi5"),
        ("{RANKRUN_TEST_MPICH5}/bin/mpiexec", "mpich5"),
    ],
)
def test_a_rank_may_start_an_mpis_launcher(sh, launcher, mpi):
    program = mpi_job(mpi)
    words = launcher.format(**os.environ).split()
    require(shutil.which(words[0]), words[0])
    # Open MPI 5's launcher keeps to loopback only where there is nothing else.
    require(os.geteuid() == 0, "root, for a network namespace")
    alone = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    job = sh.run(*alone, "rankrun", "-n", 2, *words, "-n", 3, program)
    assert job.out == "size 3 sum 6\n" * 2
    sh.assert_nothing_left()


def test_a_rank_may_start_torchrun(sh):
    # This torchrun cannot read its own default for the last two on Python 3.11.
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc_per_node=2",
        "--redirects=1",
        "--tee=1",
    ]
    assert "size 2 sum 3" in sh.run("rankrun", "-n", 1, *torchrun, TORCH_JOB[1], limit=180).out
