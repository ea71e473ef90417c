"""Nodes whose GPUs have NVLink to each other get consecutive ranks."""

import pytest
from fake_gpus import FakeGpus
from slurm_jobs import run_job

SHOW = "sh -c 'echo $RANK $SLURMD_NODENAME'"


@pytest.mark.parametrize(
    ("line", "hosts"),
    [
        ("rankrun -n 1", [1, 3, 2]),
        ("rankrun -n 1 --spare-nodes 1 --on-failure restart", [1, 3]),
        ("rankrun -n 1 -H node1,node2,node3", [1, 2, 3]),
        ("srun rankrun", [1, 2, 3]),
    ],
)
def test_the_order_of_the_nodes(login, line, hosts):
    gpus = FakeGpus(login.folder)
    for gpu in range(4):
        gpus.set(gpu, fabric=3, clique="7,8,7")
    login.env |= gpus.env
    job = run_job(login, "salloc", "-w node[1-3] --gres=gpu:1", f"{line} {SHOW}")
    assert sorted(job.out.splitlines()) == [f"{rank} node{host}" for rank, host in enumerate(hosts)]
    assert "node1 has NVLink to other nodes of the job, but no IMEX channel" in job.err
