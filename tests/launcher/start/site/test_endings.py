"""On the emulated site: running out of memory, and what is left when Slurm ends a job."""

import pytest
from harness import wait_until
from launching import mpi_job
from slurm_jobs import run_job

EAT = "dd if=/dev/zero of=/dev/null bs=1G count=1"
# Open MPI's shared memory is made, a process leaves its session, and then all wait.
MESSY = (
    "setsid sleep 600 & {} loop; touch up$RANK; until [ -e go ]; do sleep 1; done; [ $RANK = 3 ] || sleep 600"
)


def leftovers(cluster):
    """The user's files, segments and job processes on both nodes."""
    script = """find /tmp /var/tmp /dev/shm -mindepth 1 -user user ! -path '*pytest*'; ipcs -m | grep -w user
        pgrep --list-full --uid user 'rankrun|sleep|mpi-job|^dd'; find /sys/fs/cgroup -name 'job_*'"""
    return [line for host in ("node1", "node2") for line in cluster.as_root(host, script).splitlines()]


@pytest.mark.parametrize("ending", ["scancel", "time-limit", "memory"])
def test_nothing_is_left(login, cluster, ending):
    wait_until(lambda: not login.run("squeue", "--noheader").out, "earlier jobs to end")
    before = set(leftovers(cluster))
    rank = f"{MESSY.format(mpi_job('openmpi'))}; exec {EAT}"
    options = ["--parsable", "-N2", "--ntasks-per-node=2", "--mem=400", "--time=30", "--output=job.out"]
    job = login.run("sbatch", *options, "--wrap", f"exec rankrun sh -c '{rank}'").out.strip()
    wait_until(lambda: len(list(login.folder.glob("up*"))) == 4, "the ranks")
    assert set(leftovers(cluster)) - before

    command = {
        "scancel": f"scancel {job}",
        "time-limit": f"scontrol update job={job} TimeLimit=1",
        "memory": "touch go",
    }
    login.run(*command[ending].split())
    wait_until(lambda: not login.run("squeue", "--noheader").out, "the job to end")
    said = (login.folder / "job.out").read_text()
    assert ("TIME LIMIT" in said) == (ending == "time-limit")
    # The verdict comes last, with any warnings of the MPI quoted after it.
    quoting = ("rankrun: its last lines on stderr", "    ")
    verdict = [line for line in said.splitlines() if not line.startswith(quoting)][-1]
    assert ("ran out of memory" if ending == "memory" else "got SIGTERM") in verdict, said
    assert not set(leftovers(cluster)) - before and not list(login.folder.glob(".rankrun*"))


@pytest.mark.parametrize(("how", "nodes"), [("salloc", 2), ("sbatch", 1)])
def test_a_rank_that_runs_out_of_memory_is_named_with_the_limit(login, how, nodes):
    script = f"rankrun --total 2 sh -c '[ $RANK = 0 ] && exec sleep 600; exec {EAT}'"
    job = run_job(login, how, f"-N{nodes} --mem=300", script, code=137)
    assert (
        "rank 1 on" in job.notices[-1]
        and "ran out of memory (the limit is 300 MiB)" in job.err.splitlines()[-1]
    )


def test_a_helper_that_runs_out_of_memory_is_mentioned(login):
    job = run_job(login, "salloc", "-N1 --mem=300", f"rankrun sh -c '{EAT} 2>/dev/null || exit 3'", code=3)
    assert "exited with code 3, when a process of the job had run out of memory" in job.err


def test_a_plain_kill_is_not_taken_for_that(login):
    assert (
        "memory" not in run_job(login, "salloc", "-N1 --mem=300", "rankrun sh -c 'kill -9 $$'", code=137).err
    )


@pytest.mark.parametrize(("how", "nodes"), [("salloc", 2), ("sbatch", 1)])
def test_recovery_where_slurm_would_end_the_step(login, how, nodes):
    rank = f"[ $RANKRUN_ATTEMPT$RANK = 01 ] && exec {EAT}; [ $RANKRUN_ATTEMPT = 1 ] || sleep 600; echo done"
    job = run_job(
        login, how, f"-N{nodes} --mem=300", f"rankrun --total 2 --on-failure restart sh -c '{rank}'"
    )
    assert job.out == "done\n" * 2 and "ran out of memory" in job.err


def test_the_users_own_srun_gets_a_line_about_that(login):
    for flags, lines in ([], 1), (["--oom-kill-step=0"], 0):
        job = login.run("srun", "-N2", *flags, "rankrun", "--on-failure", "restart", "true")
        assert job.err.count("--oom-kill-step=0") == lines
