"""Looking at a job on three nodes from the login node, through Slurm and through ssh."""

import json
import shutil

import pytest
from harness import require, wait_until
from launching import IDLE
from looking import Watched, functions, hanging

THREE_NODES = ["salloc", "--quiet", "-N3", "rankrun"]
CULPRIT = {"block": "load_shard", "spin": "converge"}


def twelve_ranks(login, kind, *arguments):
    require(kind != "torch" or shutil.which("py-spy"), "py-spy")
    job = Watched(login, "--total", 12, *hanging(kind), *arguments, launcher=THREE_NODES)
    wait_until(lambda: job.process.out.count("at step 2") == 12, "the ranks to start", 240)
    job.id = login.run("squeue", "-h", "-t", "R", "-o", "%i").out.strip()
    return job


@pytest.mark.sampled(6)
@pytest.mark.parametrize("mode", CULPRIT)
@pytest.mark.parametrize("kind", ["openmpi", "mpich", "torch"])
def test_the_rank_that_never_joins_comes_first_and_alone(login, kind, mode):
    late, others = twelve_ranks(login, kind, mode, 5).groups()
    assert late["ranks"] == [5] and CULPRIT[mode] in functions(late)
    assert others["ranks"] == [0, 1, 2, 3, 4, *range(6, 12)] and not others["moving"]
    assert functions(others)[:2] == ["all_reduce" if kind == "torch" else "MPI_Allreduce", "step"]


@pytest.mark.slow
def test_a_healthy_job_ends_right_after_many_looks(login):
    job = twelve_ranks(login, "openmpi")
    for _ in range(20):
        assert sorted(rank for group in job.groups() for rank in group["ranks"]) == list(range(12))
    (login.folder / "stop").touch()
    assert "all sums were right" in job.process.finish().out and job.process.err == ""
    login.assert_nothing_left()


def test_a_batch_job_is_found_without_its_id(login):
    script = "rankrun -n 2 sh -c 'echo up $RANK; exec sleep 600'"
    number = login.run("sbatch", "--parsable", "-N3", "-o", "log", "--wrap", script).out.strip()
    log = login.folder / "log"
    wait_until(lambda: log.exists() and log.read_text().count("up") == 6, "the job to start")
    jobs = json.loads(login.run("rankrun-info", "jobs", "--json").out)["jobs"]
    assert [(job["slurm_job_id"], job["ranks"], job["nodes"]) for job in jobs] == [(number, 6, 3)]
    ranks = json.loads(login.run("rankrun-info", "ps", "--json").out)["ranks"]
    assert [rank["host"] for rank in ranks] == [f"node{1 + rank // 2}" for rank in range(6)]
    assert login.run("rankrun-info", "tail", number, "--ranks", 5).out == "[5] up 5\n"
    login.run("rankrun-info", "signal", "KILL", jobs[0]["job_id"], "--ranks", 4)
    wait_until(lambda: "rank 4 on node3" in log.read_text(), "the verdict")


def test_slurm_jobs_that_cannot_be_looked_at_say_why(login):
    held = login.run("sbatch", "--parsable", "--hold", "--wrap", "true").out.strip()
    assert "PENDING" in login.run("rankrun-info", "ps", held, code=125).err


def test_a_job_over_ssh_is_seen_from_where_it_was_started(ssh_login):
    job = Watched(ssh_login, "-H", "node2,node3", "-n", 2, *IDLE).until("up")
    assert [rank["host"] for rank in job.ranks()] == ["node2", "node2", "node3", "node3"]
    assert sorted(rank for group in job.groups() for rank in group["ranks"]) == [0, 1, 2, 3]
