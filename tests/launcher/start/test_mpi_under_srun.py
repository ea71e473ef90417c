"""Every MPI has the right world and shared memory under `srun rankrun`, however it is hidden."""

import itertools
import os

import pytest
from containers import apptainer
from harness import require
from launching import PREFIXES, PROGRAMS, mpi_job

MPIS = ["openmpi", "openmpi5", "mpich", "mpich5", "mpi4py-openmpi5", "mpi4py-mpich5"]


def program(mpi):
    if not mpi.startswith("mpi4py"):
        return [mpi_job(mpi), "shared"]
    variable = PREFIXES[mpi.removeprefix("mpi4py-")]
    return [f"{require(os.environ.get(variable), variable)}/bin/python", PROGRAMS / "mpi4py_job.py"]


@pytest.mark.sampled(7)
@pytest.mark.parametrize(
    ("mpi", "plugin", "form"),
    list(itertools.product(MPIS, ["none", "pmi2", "pmix"], ["bare", "script", "container"])),
)
def test_world_and_shared_memory(login, mpi, plugin, form):
    # MPICH 4.0 hangs in MPI_Finalize across nodes, under plain srun too.
    nodes = 1 if mpi == "mpich" else 2
    before = {
        "bare": [],
        "script": ["bash", "-c", 'true; "$@"; true', "-"],
        "container": apptainer(login, "--cleanenv"),
    }
    step = ["srun", f"--mpi={plugin}", f"-N{nodes}", "--ntasks-per-node=2"]
    job = login.run(*step, "rankrun", *before[form], *program(mpi))
    assert job.out == f"size {2 * nodes} sum {3 if nodes == 1 else 10}\n2 share memory\n"
    login.assert_nothing_left()


def test_neighbours_need_no_network(login):
    only_shm = {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "vader,self"}
    assert (
        login.run("srun", "-N1", "-n3", "rankrun", mpi_job("openmpi"), env=only_shm).out == "size 3 sum 6\n"
    )
