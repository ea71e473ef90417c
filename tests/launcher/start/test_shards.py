"""A job that holds a share of a GPU, and no whole one, gets that GPU."""

import contextlib

import pytest
from fake_gpus import FakeGpus
from harness import Cluster


@pytest.mark.slow
def test_a_share_is_a_gpu_whichever_variables_slurm_sets():
    with (
        contextlib.closing(Cluster(1, SLURM_CLUSTER_SHARDS="8")) as cluster,
        contextlib.closing(cluster.shell()) as login,
    ):
        gpus = FakeGpus(login.folder)
        # Which of these two a task has depends on gres.conf, and on the version of Slurm.
        bare = "srun env -u CUDA_VISIBLE_DEVICES -u SLURM_GPUS_ON_NODE"
        for launcher in "salloc", "srun", bare:
            first, *rest = launcher.split()
            line = [first, "--gres=shard:1", *rest, "rankrun", "printenv", "CUDA_VISIBLE_DEVICES"]
            assert login.run(*line, env=gpus.env).out == "0\n", launcher
