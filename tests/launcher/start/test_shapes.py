"""The usual lines of job scripts give the same result with the word `rankrun` in them as without."""

import pytest
from shapes import ACTIVATED, EACH_NODE, INNER, SHAPES, allocation_for, script_of
from slurm_jobs import run_job

pytestmark = pytest.mark.slow

# Under plain srun, these run jobs of one rank or none at all. With rankrun they give their twin's result.
BETTER = {
    "1-none": ("srun --mpi=none @ OPEN_MPI", "1-pmix"),
    "9-1-cleanenv": ("srun @ CLEAN OPEN_MPI", "1-pmix"),
    "9-3-cleanenv": (f"srun @ CLEAN {ACTIVATED}", "3"),
    "9-7-cleanenv": (f"{EACH_NODE} @ CLEAN {INNER}", "7"),
}
WITHOUT = {}


def result(login, name, line, word):
    job = run_job(login, "sbatch", allocation_for(name), script_of(login, line, word))
    return sorted(job.out.splitlines())


@pytest.mark.parametrize("name", [*SHAPES, *BETTER])
def test_the_same_result(login, name):
    line, twin = BETTER.get(name, (SHAPES.get(name), name))
    if twin not in WITHOUT:
        WITHOUT[twin] = result(login, twin, SHAPES[twin], "")
    assert WITHOUT[twin] and result(login, name, line, "rankrun") == WITHOUT[twin]
