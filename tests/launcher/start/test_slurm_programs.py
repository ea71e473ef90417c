"""Spawning, names, several programs and ULFM, across two nodes of a real Slurm."""

import os
import signal
from pathlib import Path

import pytest
from launching import RRUN_CLIENT, Report, await_output, dynamic, mpi_job, pmi2_client

TWO_NODES = ["salloc", "-N2", "rankrun"]


@pytest.mark.parametrize("mpi", ["openmpi", "openmpi5", "mpich5"])
def test_spawn(login, mpi):
    report = Report(login)
    job = login.run(*TWO_NODES, "-N", 2, "--total", 1, *report.option, *dynamic(mpi, "spawn", 2))
    assert "children size 3 sum 6" in job.out.splitlines() and "grandchildren size 3 sum 6" in job.out
    assert sorted(e["host"] for e in report.events("rank_started")) == ["node1", "node1", "node2", "node2"]


def test_a_spawn_may_name_its_host(login):
    report = Report(login)
    login.run(*TWO_NODES, "-n", 1, *report.option, *dynamic("openmpi5", "spawn", 2, "node2"))
    assert [e["host"] for e in report.events("rank_started") if e.get("job") == 1] == ["node2"] * 2


def test_killing_a_spawned_rank_leaves_nothing(login):
    report = Report(login)
    job = await_output(
        login.start(*TWO_NODES, "-n", 1, *report.option, *dynamic("openmpi5", "spawn-idle", 2)), "up", 4
    )
    spawned = [pid for pid in login.pids() if b"PMI_SPAWNED=1" in Path(f"/proc/{pid}/environ").read_bytes()]
    os.kill(spawned[-1], signal.SIGKILL)
    assert "of spawned job 1" in job.finish(137).err
    login.assert_nothing_left()


@pytest.mark.parametrize("mpi", ["openmpi", "openmpi5", "mpich5"])
def test_accept_and_connect(login, mpi):
    assert login.run(*TWO_NODES, "--total", 3, *dynamic(mpi, "connect")).out == "connected size 3 sum 6\n"


@pytest.mark.parametrize("mpi", ["openmpi", "openmpi5", "mpich5"])
def test_an_app_file(login, mpi):
    program = mpi_job(mpi, "mpi_dynamic")
    (login.folder / "apps").write_text(f"--gpus-per-rank 0 {program} apps\n-n 4 {program} apps :\n")
    report = Report(login)
    job = login.run("salloc", "-N2", "--gpus-per-node=2", "rankrun", *report.option, "--app-file", "apps")
    assert job.out == "0 1 1 1 1\n"
    started = sorted((e["rank"], e["host"], e["gpus"]) for e in report.events("rank_started"))
    assert started == [
        (0, "node1", ""),
        (1, "node1", "0"),
        (2, "node1", "1"),
        (3, "node2", "0"),
        (4, "node2", "1"),
    ]


@pytest.mark.parametrize(
    "start", [TWO_NODES, ["srun", "--mpi=pmix", "-N2", "rankrun"]], ids=["salloc", "srun"]
)
def test_ulfm(login, start):
    job = login.run(*start, "-n", 2, "--on-failure", "continue", *dynamic("openmpi5", "ulfm"))
    assert job.out == "before size 4 sum 10\nafter size 3 sum 6\n"
    login.assert_nothing_left()


def test_pmi_2_keeps_each_nodes_attributes_apart(login):
    lines = sorted(login.run(*TWO_NODES, "-n", 2, pmi2_client()).out.splitlines())
    assert [line.split()[3] for line in lines] == ["of;0", "of;0", "of;2", "of;2"]


def test_rruns_protocol_needs_no_shared_folder(login):
    job = login.run(*TWO_NODES, "-n", 2, *RRUN_CLIENT, env={"HOME": "/nonexistent"})
    assert sorted(job.out.split()) == ["0", "1", "2", "3"]
