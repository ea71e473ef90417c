"""However Slurm is asked for tasks, CPUs and GPUs, a plain `rankrun` runs the job that was asked for."""

import collections

import pytest
from harness import ON_SITE
from slurm_jobs import WHERE, is_near, per_host, ranks_in, run_job, with_gpus

# The request; the ranks; and each rank's CPUs on the site, whose nodes have four cores of two threads. Ranks
# that outnumber their cores share them.
WITHOUT_GPUS = [
    ("-N1", 1, 2),
    ("-N2", 2, 2),
    ("-n4", 4, 4),
    ("-N1 -n3 -c2", 3, 2),
    ("-N1 -c8", 1, 8),
    ("-N2 -n8", 8, None),
    ("-N2 -n3 -c2", 3, 2),
    ("-N2 --ntasks-per-node=3", 6, 4),
    ("-N2 --ntasks-per-node=2 -c4", 4, 4),
    ("-N2 -n4 --ntasks-per-core=1", 4, 2),
    ("-N2 -n4 --hint=nomultithread", 4, 2),
    ("-N1 -n6 --overcommit", 6, 2),
    ("-N1 -n2 -c2 --mem=500", 2, 2),
]
# The request; the ranks on each node; their CPUs; and the number of tasks, if a line must name it.
WITH_GPUS = [
    ("-N1 --gpus=4 -c8", [4], 2, None),
    ("-N1 --gpus=1 -c8", [1], 8, None),
    ("-N1 --gres=gpu:2 -n2 -c2", [2], 2, None),
    ("-N1 --exclusive", [4], 2, None),
    ("-N2 --exclusive", [4, 4], 2, None),
    ("-N2 --exclusive --gpus-per-node=2", [4, 4], 2, None),
    ("-N2 --exclusive --ntasks-per-node=4", [4, 4], 2, None),
    ("-N2 --gpus-per-node=1", [1, 1], 2, None),
    ("-N2 --gpus-per-node=4 --ntasks-per-node=1 -c8", [4, 4], 2, None),
    ("-N2 --gres=gpu:4 --ntasks-per-node=4 -c2", [4, 4], 2, None),
    ("-N2 --gpus=5 --cpus-per-gpu=2", [1, 4], [2, 2, 2, 2, 4], None),
    ("-N2 --ntasks-per-node=4 --gpus-per-task=1", [4, 4], 2, None),
    ("-N2 --ntasks-per-node=2 --gpus-per-task=1 -c4", [2, 2], 4, None),
    ("-n5 --gpus-per-task=1 -c2", [1, 4], 2, None),
    ("-N1 -n2 --gpus-per-task=2 -c4", [4], 2, 2),
    ("-N2 --ntasks-per-node=4 --gpus-per-node=2 -c2", [2, 2], 4, 8),
    ("-N1 --gpus=2 --ntasks-per-gpu=2 -c2", [2], 4, 4),
    ("-N2 --gpus-per-node=2 --cpus-per-gpu=4 --mem-per-gpu=300", [2, 2], 4, None),
    ("-N2 --gpus-per-node=4 --ntasks-per-node=4 -c2 --gpu-bind=single:1", [4, 4], 2, None),
]
if ON_SITE:  # elsewhere Slurm does not know the GPUs' sockets
    WITH_GPUS.append(("-N1 --sockets-per-node=2 --gpus-per-socket=2 -n4 -c2", [4], 2, None))


def assert_cores(ranks, cpus):
    if not ON_SITE or not cpus:
        return
    assert sorted(len(rank.cpus) for rank in ranks) == (
        cpus if isinstance(cpus, list) else [cpus] * len(ranks)
    )
    for rank in ranks:
        neighbours = [other for other in ranks if other.host == rank.host]
        cores = len(set().union(*(other.cpus for other in neighbours))) // 2
        assert cores < len(neighbours) or not any(
            other.cpus & rank.cpus for other in neighbours if other != rank
        )


@pytest.mark.sampled(3)
@pytest.mark.parametrize("how", ["salloc", "sbatch"])
@pytest.mark.parametrize(("options", "count", "cpus"), WITHOUT_GPUS, ids=[row[0] for row in WITHOUT_GPUS])
def test_each_request_without_gpus(login, how, options, count, cpus):
    job = run_job(
        with_gpus(login),
        how,
        options,
        f"rankrun {WHERE} && SRUN_CPUS_PER_TASK=${{SLURM_CPUS_PER_TASK-1}} srun hostname",
    )
    ranks = ranks_in(job.out)
    slurms_own = collections.Counter(line for line in job.out.splitlines() if line.startswith("node"))
    assert (len(ranks), per_host(ranks), job.notices) == (count, slurms_own, [])
    assert not any(rank.gpus for rank in ranks)
    assert_cores(ranks, cpus)


@pytest.mark.sampled(3)
@pytest.mark.parametrize("how", ["salloc", "sbatch"])
@pytest.mark.parametrize(("options", "counts", "cpus", "tasks"), WITH_GPUS, ids=[row[0] for row in WITH_GPUS])
def test_each_request_with_gpus(login, how, options, counts, cpus, tasks):
    job = run_job(with_gpus(login), how, options, f"rankrun {WHERE}")
    ranks = ranks_in(job.out)
    assert sorted(per_host(ranks).values()) == counts
    assert len({(rank.host, *rank.gpus) for rank in ranks if len(rank.gpus) == 1}) == len(ranks)
    assert_cores(ranks, cpus)

    remote = [line for line in job.notices if "not near" in line]
    assert len(remote) == len({rank.host for rank in ranks if ON_SITE and not is_near(rank)})
    idle = [line for line in job.notices if "stay idle" in line]
    assert len(idle) == (ON_SITE and "--gpus=5" in options)  # Slurm gives it all cores of the one GPU's node
    others = [line for line in job.err.splitlines() if line not in remote + idle]
    assert [f"asked for {tasks} tasks" in line for line in others] == ([True] if tasks else []), job.err
