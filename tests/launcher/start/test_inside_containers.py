"""rankrun runs inside the container that a task starts in. bubblewrap stands in for pyxis."""

import pytest
from containers import pyxis
from launching import mpi_job

TORCHRUN = "rankrun-torchrun --nnodes 2 --rdzv-backend c10d --rdzv-endpoint node1 --no-python pmix-client"
LAUNCHERS = pytest.mark.parametrize(
    "launcher", ["rankrun pmix-client", TORCHRUN], ids=["rankrun", "torchrun"]
)
SRUN = ["srun", "-w", "node[1-2]"]


@LAUNCHERS
@pytest.mark.parametrize(("mpi", "folder"), [("pmix", "/home/me"), ("none", None)])
def test_the_launchers_find_a_secret(login, launcher, mpi, folder):
    inside = pyxis("--chdir", folder or login.folder)
    job = login.run(*SRUN, f"--mpi={mpi}", *inside, *launcher.split())
    assert (job.out, job.err) == ("size 2 sum 3\n", "")
    assert not list(login.folder.glob(".rankrun*"))


@LAUNCHERS
def test_without_one_every_node_stops_and_says_what_to_pass(login, launcher):
    job = login.run(*SRUN, "-l", *pyxis("--chdir", "/home/me"), *launcher.split(), code=125)
    for task in "01":
        (line,) = [line for line in job.err.splitlines() if line.startswith(task) and "cannot meet" in line]
        assert "within 8 s" in line and "--mpi=pmix" in line


@pytest.mark.slow
def test_with_another_key_on_each_node_both_stop(login):
    line = f"mkdir $SLURM_PROCID; HOME=$PWD/$SLURM_PROCID exec {TORCHRUN}"
    job = login.run(*SRUN, *pyxis(), "sh", "-c", line, code=125)
    assert "has another key" in job.err and "have not joined" in job.err


@pytest.mark.parametrize(
    ("options", "sharing"),
    [
        ("", 2),
        ("--tmpfs /dev/shm", None),
        ("--unshare-pid --proc /proc", None),
        ("--tmpfs /var/tmp --setenv TMPDIR /var/tmp", 2),
    ],
)
def test_tasks_in_a_container_each_form_one_job(login, options, sharing):
    program = [mpi_job("openmpi"), *["shared"] * bool(sharing)]
    job = login.run(*SRUN, "--ntasks-per-node=2", *pyxis(*options.split()), "rankrun", *program)
    assert job.out == "size 4 sum 10\n" + (f"{sharing} share memory\n" if sharing else "")


def test_a_heartbeat_that_the_agent_could_not_see_is_refused(login):
    inside = pyxis("--tmpfs", "/var/tmp", "--setenv", "TMPDIR", "/var/tmp")
    job = login.run("srun", "-N1", "-n2", *inside, "rankrun", "--stall-timeout", "1m", "sleep", 600, code=125)
    assert "put rankrun before the container's command" in job.err


def test_mpirun_runs_on_its_own_node(login):
    line = ["rankrun-mpirun", "--oversubscribe", "-np", 3, "sh", "-c", "hostname; pmix-client"]
    job = login.run("salloc", "-w", "node[1-2]", "srun", "-N1", "-n1", *pyxis(), *line)
    assert sorted(job.out.splitlines()) == ["node1"] * 3 + ["size 3 sum 6"]


OWN_PIDS = ["--unshare-pid", "--proc", "/proc", "--die-with-parent"]


def test_the_agent_outlives_the_first_rank_in_its_pid_namespace(login):
    job = login.run("srun", "-N1", "-n2", *pyxis(*OWN_PIDS), "rankrun", "sh", "-c", "sleep $RANK; echo done")
    assert job.out == "done\n" * 2


@pytest.mark.parametrize(
    ("mpi", "step", "out"),
    [("mpich", "-N1 -n2", "size 2 sum 3\n"), ("openmpi", "-N2 -n4", "size 4 sum 10\n")],
)
def test_mpi_in_a_pid_namespace_for_each_task(login, mpi, step, out):
    assert login.run("srun", *step.split(), *pyxis(*OWN_PIDS), "rankrun", mpi_job(mpi)).out == out
