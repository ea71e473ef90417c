"""rankrun-info as a user without root, where cgroups confine the job."""

import json
import shlex

import pytest
from harness import BUILD, OTHER_UID, wait_until
from launching import SRUN_FOR_OPEN_MPI
from looking import faulty, why
from slurm_jobs import with_gpus

LINES = {
    "bare": "SRUN PROGRAM",
    "shell": "SRUN bash -c '. /dev/null; PROGRAM; exit'",
    "labels": "SRUN -l --kill-on-bad-exit=1 -o log.%t timeout 1h PROGRAM",
    "user-namespace": "SRUN unshare --map-current-user --mount PROGRAM",
    "mpirun": "mpirun --bind-to none PROGRAM",
    "two-steps": "srun --overlap -N1 -n1 sleep 1h & SRUN --overlap PROGRAM",
    "rankrun": "srun rankrun PROGRAM",
}


def submit(login, line):
    program = shlex.join(map(str, faulty("openmpi", "read", 3)))
    script = line.replace("SRUN", SRUN_FOR_OPEN_MPI).replace("PROGRAM", program)
    login.run("sbatch", "-N2", "--ntasks-per-node=2", "--gres=gpu:2", "-o", "log.all", "--wrap", script)
    wait_until(
        lambda: sum(log.read_text().count("at step 3") for log in login.folder.glob("log.*")) == 4, "the hang"
    )


@pytest.mark.parametrize("name", LINES)
def test_the_rank_that_hangs(login, name):
    submit(login, LINES[name])
    verdict = why(login, "--for", "2m")
    assert verdict[:2] == ("hang", [3]) and "rank 3 (node2) hangs in read_shard" in verdict.evidence


def test_a_probe_sees_the_gpus_of_the_job(login):
    submit(with_gpus(login), LINES["bare"])
    pid = json.loads(login.run("rankrun-info", "ps", "--json").out)["ranks"][3]["pid"]
    gpus = login.folder / "fake-gpus"
    gpus.write_text(gpus.read_text().replace("device=/dev/nvidia1", f"device=/dev/nvidia1 users={pid}"))
    assert json.loads(login.run("rankrun-info", "ps", "--json").out)["ranks"][3]["gpus"] == "1"


def test_another_users_job_cannot_be_seen(login, cluster):
    def as_other(command):
        return cluster.as_root("node1", f"cd /tmp && runuser -u other -- {command}")

    for host in "node1", "node2":
        cluster.as_root(host, f"id other || useradd --uid {OTHER_UID} other")
    try:
        number = as_other("sbatch --parsable -N2 -n2 -o /dev/null --wrap 'srun sleep 1h'").strip()
        pid = wait_until(lambda: login.run("pgrep", "-u", "other", "-x", "sleep", code=None).out, "the job")
        (job,) = json.loads(as_other(f"{BUILD}/bin/rankrun-info jobs --json"))["jobs"]
        assert (job["slurm_job_id"], job["ranks"]) == (number, 2)

        assert json.loads(login.run("rankrun-info", "jobs", "--json").out)["jobs"] == []
        for words in ["why"], ["why", number], ["stacks", job["job_id"]]:
            assert "found no running job" in login.run("rankrun-info", *words, code=125).err
        assert "no process of yours" in login.run("rankrun-info", "why", "--pid", pid.strip(), code=125).err
        assert login.run("squeue", "--noheader", "--format=%T", "--job", number).out == "RUNNING\n"
    finally:
        as_other("scancel --me")
