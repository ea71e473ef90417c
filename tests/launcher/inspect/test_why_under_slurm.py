"""From the login node, rankrun-info why finds the rank that hangs in jobs without rankrun."""

import json
import os
import shlex
import time

import pytest
from fake_gpus import FakeGpus
from harness import DEADLINE, ON_SITE, wait_until
from launching import IDLE, PROGRAMS, await_output, compiled
from looking import SOON, faulty, why
from shapes import SHAPES, allocation_for, script_of

# The last rank hangs. The server of shape 12 is a step of one task, and so no parallel job.
LINES = SHAPES | {"12": "srun --overlap -N1 -n1 -w node1 sleep 600 & srun --overlap PYTHON TRAIN"}
LINES["2"] = "srun PYTHON TRAIN"
LIGHT_TORCH = os.environ.get("RANKRUN_TEST_LIGHT_TORCH")


def submitted(login, options, script, ranks):
    (login.folder / "job.sh").write_text(f"#!/bin/bash\n{script}\n")
    number = login.run("sbatch", "--parsable", "-o", "log.all", *shlex.split(options), "job.sh").out.strip()
    said = ""

    def has_begun():
        nonlocal said
        time.sleep(3 if ON_SITE else 0)  # reading the logs takes emulated CPU time from the job
        said = "".join(log.read_text() for log in login.folder.glob("log.*"))
        return said.count("at step 3") >= ranks

    wait_until(has_begun, "the hang", 3 * DEADLINE)
    return number


def training(rank):
    if not LIGHT_TORCH:
        return f"train.py read {rank}"
    gloo = compiled("cc", "gloo_stand_in", ["-shared", "-fPIC"], "libgloo-stand-in.so")
    return f"{PROGRAMS}/torch_stand_in.py {gloo} {rank}"


@pytest.mark.slow
@pytest.mark.parametrize("name", LINES)
def test_shape(login, name):
    last = 1 if name == "11" else 3
    if LIGHT_TORCH and "ACCELERATE" not in LINES[name]:  # accelerate needs the whole of PyTorch
        login.env["PYTHONPATH"] = str(PROGRAMS / "light_torch")
    programs = {
        "OPEN_MPI": shlex.join(map(str, faulty("openmpi", "read", last))),
        "MPICH": shlex.join(map(str, faulty("mpich5", "read", last))),
        "TRAIN": training(last),
        "TORCH_JOB": PROGRAMS / "torch_faults.py",
    }
    submitted(login, allocation_for(name), script_of(login, LINES[name], "", **programs), last + 1)
    asked = time.monotonic()
    verdict = why(login, *SOON, "--for", DEADLINE // 2)
    print(f"after {time.monotonic() - asked:.0f} s: {verdict.evidence}")
    assert (
        verdict[:2] == ("hang", [last]) and f"(node{last // 2 + 1}) hangs in read_shard" in verdict.evidence
    )


def test_mpirun_in_a_batch_job(login):
    line = shlex.join(map(str, ["mpirun.openmpi", *faulty("openmpi", "read", 3)]))
    number = submitted(login, "-N2 --ntasks-per-node=2", line, 4)
    (job,) = json.loads(login.run("rankrun-info", "jobs", "--json").out)["jobs"]
    assert (job["slurm_job_id"], job["ranks"], job["nodes"]) == (number, 4, 2)
    assert why(login, number, *SOON)[:2] == ("hang", [3])


def test_steps_are_told_apart_and_gpus_are_seen(login):
    gpus = FakeGpus(login.folder)
    login.env |= gpus.env
    script = "for n in 2 3; do srun --overlap -N$n -n$n sh -c 'echo at step 3; exec sleep 600' & done; wait"
    number = submitted(login, "-N3 --gres=gpu:1", script, 5)
    assert f"Slurm job {number} holds 2 jobs" in login.run("rankrun-info", "ps", number, code=125).err
    jobs = json.loads(login.run("rankrun-info", "jobs", "--json").out)["jobs"]
    step = next(job["job_id"] for job in jobs if job["ranks"] == 3)
    ranks = json.loads(login.run("rankrun-info", "ps", "--json", step).out)["ranks"]
    assert step.startswith(f"{number}.") and [rank["host"] for rank in ranks] == ["node1", "node2", "node3"]
    gpus.set(2, users=ranks[2]["pid"])
    assert json.loads(login.run("rankrun-info", "ps", "--json", step).out)["ranks"][2]["gpus"] == "2"


def test_passthrough(login):
    await_output(login.start("srun", "-N2", "-n2", "rankrun", "--passthrough", *IDLE), "up", 2)
    assert login.run("rankrun-info", "stacks").out.startswith("ranks 0-1 ")


@pytest.mark.slow
def test_a_batch_script_watches_its_own_step(login):
    program = shlex.join(map(str, faulty("mpich5", "read", 2)))
    watch = "{ rankrun-info why --watch --hang-after 2s; [ $? != 1 ] || scancel $SLURM_JOB_ID; } &"
    script = f"{watch}\nsleep 2\nsrun --mpi=pmi2 {program}"
    submitted(login, "-N2 -n3", script, 3)
    log = login.folder / "log.all"
    wait_until(lambda: "CANCELLED" in log.read_text(), "the verdict")
    assert "rank 2 (node2) hangs in read_shard" in log.read_text()
