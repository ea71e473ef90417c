"""A short run of scripts/chaos."""

import sys

import pytest
from harness import BUILD, SOURCE
from launching import bench, mpi_job


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "runs"), [("supervision", 30), ("recovery", 12), ("nodes", 5)])
def test_chaos(sh, kind, runs):
    bench()
    mpis = [f"--mpi={mpi_job(mpi)}" for mpi in ("openmpi", "mpich")]
    job = sh.run(
        sys.executable, SOURCE / "scripts/chaos", kind, "--runs", runs, "--build", BUILD, *mpis, limit=400
    )
    assert f"{runs} runs, 0 bad" in job.out
