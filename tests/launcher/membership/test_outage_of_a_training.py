"""PyTorch's DDP on three Slurm nodes outlives 20 s without the network on any of them.

CI runs two of the cases; RANKRUN_TEST_ALL_FAULTS runs all six.
"""

import os
import sys
import time

import pytest
from launching import PROGRAMS, Report, await_output

CASES = [(policy, f"node{node}") for policy in ("abort", "restart") for node in (1, 2, 3)]
IN_CI = [("abort", "node2"), ("restart", "node1")]


@pytest.mark.slow
@pytest.mark.parametrize(("policy", "host"), CASES if "RANKRUN_TEST_ALL_FAULTS" in os.environ else IN_CI)
def test_torch_finishes_without_a_restart(cluster, login, policy, host):
    report = Report(login)
    options = ["-n", 1, *report.option, *(["--on-failure", policy] if policy != "abort" else [])]
    train = [sys.executable, PROGRAMS / "torch_training.py", 4]
    job = login.start("srun", "-N3", "rankrun", *options, *train, env={"GLOO_SOCKET_IFNAME": "eth0"})
    await_output(job, "paused", 3)
    with cluster.partition(host):
        (login.folder / "go-4").touch()  # so the outage hits an allreduce
        time.sleep(20)
    assert "trained 3" in job.finish().out
    assert len(report.events("rank_started")) == 3 and not report.failures()
