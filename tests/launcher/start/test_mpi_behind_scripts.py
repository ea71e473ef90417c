"""Under an srun that offers no PMI, an MPI program behind a shell or a script still runs as one job."""

import sys

import pytest
from launching import mpi_job

SRUN = ["srun", "-N1", "-n2", "--mpi=none", "rankrun"]


@pytest.mark.parametrize("mpi", ["openmpi", "mpich"])
def test_a_binary_that_a_script_names(login, mpi):
    (login.folder / "run.sh").write_text(f"#!/bin/sh\ncd .\n{mpi_job(mpi)}\n")
    assert login.run(*SRUN, "sh", "run.sh").out == "size 2 sum 3\n"
    assert login.run(*SRUN, "bash", "-c", f"true; {mpi_job(mpi)}").out == "size 2 sum 3\n"


def test_a_script_that_imports_mpi4py_is_given_a_pmi(login):
    (login.folder / "job.py").write_text(
        "import os\nif False: from mpi4py import MPI\nprint(os.environ['PMI_SIZE'])\n"
    )
    assert login.run(*SRUN, sys.executable, "job.py").out == "2\n2\n"


def test_however_the_script_gets_to_it(login):
    (login.folder / "my build").mkdir()
    (login.folder / "my build/app").symlink_to(mpi_job("mpich"))
    for line in (
        'cd "my build" && ./app>&1',
        'exec "$(dirname "$0")/my build/app"',
        'A="$PWD/my build"; "$A/app"',
    ):
        (login.folder / "run.sh").write_text(line)
        assert login.run(*SRUN, "sh", "run.sh").out == "size 2 sum 3\n", line
