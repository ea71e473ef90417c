"""Collectives match a serial reference; cases/collectives.cpp draws the cases from the seed."""

import os

import pytest
from harness import json_lines, require


@pytest.mark.parametrize("ranks", range(1, 10))
def test_collectives_match_the_reference(run_case, transport, ranks):
    run_case(ranks, "collectives", ranks * 100 + len(transport), transport)


def test_collectives_follow_a_shuffled_ring(sh):
    shuffled = 'RANKRUN_RING_POSITION=$((RANKRUN_RANK * 3 % 5)) exec comm-case "$@"'
    job = sh.run("rankrun", "-n", 5, "sh", "-c", shuffled, "sh", "ring_and_waiting")
    assert "ring 0 2 4 1 3," in job.out
    job = sh.run("rankrun", "-n", 5, "sh", "-c", shuffled, "sh", "collectives", 1, "sysv")
    assert job.out.split() == ["passed"] * 5


@pytest.mark.parametrize(
    "launch",
    [
        ["srun", "--mpi=pmix", "-N3", "-n7", "--distribution=cyclic:block"],
        ["srun", "-N3", "--ntasks-per-node=1", "rankrun", "--total", 7],
    ],
    ids=["srun", "hybrid"],
)
def test_collectives_across_nodes(login, launch):
    job = login.run(*launch, "comm-case", "collectives", 7, "")
    assert (job.out.split(), job.err) == (["passed"] * 7, "")


def test_ranks_use_shared_memory_within_a_node_and_tcp_across(login):
    job = login.run(
        "srun", "--mpi=pmix", "-N2", "--ntasks-per-node=2", "rankrun-bench", "wireup", "--json", "--links"
    )
    [result] = json_lines(job.out)
    assert (result["ranks"], result["nodes"], result["verified"]) == (4, 2, True)
    assert "rank 1 on node1: connected, sysv/" in job.err
    assert "rank 2 on node2: connected, tcp/" in job.err


def test_barrier_holds_everyone(run_case):
    run_case(5, "barrier_holds_everyone")


def test_wrong_arguments_are_typed_errors(run_case):
    run_case(2, "collective_arguments")


def test_ranks_spin_only_on_cores_of_their_own(sh):
    cpus = sorted(os.sched_getaffinity(0))
    require(len(cpus) > 1, "two CPUs")
    for allowed, manner in ((f"{cpus[0]},{cpus[1]}", "spins"), (cpus[0], "yields")):
        job = sh.run(
            "taskset",
            "-c",
            allowed,
            "rankrun",
            "-n",
            2,
            "--bind-to",
            "none",
            "comm-case",
            "ring_and_waiting",
        )
        assert f"ring 0 1, {manner}" in job.out


def test_64_ranks_share_two_cores(sh):
    two = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
    bench = ["rankrun-bench", "allreduce", "--bytes", 8192, "--iterations", 20, "--json"]
    [result] = json_lines(sh.run("taskset", "-c", two, "rankrun", "-n", 64, *bench).out)
    assert (result["ranks"], result["iterations"], result["verified"]) == (64, 20, True)
