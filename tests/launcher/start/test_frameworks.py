"""Lightning and accelerate, in their current versions, run one job under Slurm."""

import os

import pytest
from harness import json_lines, require, wait_until
from launching import PROGRAMS

pytestmark = pytest.mark.slow
LIGHTNING = PROGRAMS / "lightning_job.py"


@pytest.fixture
def python():
    prefix = os.environ.get("RANKRUN_TEST_FRAMEWORKS")
    require(prefix, "RANKRUN_TEST_FRAMEWORKS, a prefix with PyTorch, Lightning and accelerate")
    return f"{prefix}/bin/python"


def submit(login, request, line, *options):
    (login.folder / "job.sh").write_text(f"#!/bin/sh\n{line}\n")
    files = ["--output=out", "--error=err", "--job-name=train"]
    return login.run("sbatch", "--parsable", *files, *request.split(), *options, "job.sh").out.strip()


@pytest.mark.parametrize(
    ("nodes", "launcher"), [(1, "rankrun"), (1, "srun rankrun"), (2, "rankrun")], ids=lambda each: str(each)
)
def test_lightnings_default_trainer_trains_one_model(login, python, nodes, launcher):
    request = f"-N{nodes} --ntasks-per-node=2 --gres=gpu:2"
    job = submit(login, request, f"{launcher} {python} {LIGHTNING} 2")
    wait_until(lambda: not login.run("squeue", "--noheader", "--jobs", job).out, "the job's end", 120)
    # Rank r's gradient is r + 1, so two steps along their mean give this weight.
    expected = {"world": 2 * nodes, "weight": -(2 * nodes + 1)}
    assert json_lines((login.folder / "out").read_text()) == [expected] * 2 * nodes, (
        login.folder / "err"
    ).read_text()


@pytest.mark.parametrize(("launcher", "whom"), [("exec rankrun", ["--batch"]), ("srun rankrun", [])], ids=str)
def test_lightning_saves_and_requeues_on_usr1(login, python, launcher, whom):
    line = f"{launcher} {python} {LIGHTNING} 3"
    job = submit(login, "-N1 --ntasks-per-node=2 --gres=gpu:2", line, "--requeue")
    err = login.folder / "err"
    wait_until(lambda: err.exists() and err.read_text().count("waiting") == 2, "the training", 120)
    login.run("scancel", *whom, "--signal=USR1", job)
    wait_until(lambda: "Restarts=1" in login.run("scontrol", "show", "job", job).out, "the requeue")
    assert (login.folder / "hpc_ckpt_1.ckpt").exists()


def test_torchrun_runs_once_on_each_node_with_all_of_its_gpus(login, python):
    show = "sh -c 'echo $RANK $WORLD_SIZE $CUDA_VISIBLE_DEVICES $OMP_NUM_THREADS'"
    (login.folder / "run.sh").write_text(
        f"{python} -m torch.distributed.run --nnodes 2 --nproc-per-node 2 --node-rank $SLURM_PROCID "
        f"--master-addr node1 --no-python {show}"
    )
    job = login.run("salloc", "-w", "node[1-2]", "--gres=gpu:2", "rankrun", "sh", "run.sh", limit=120)
    assert sorted(job.out.splitlines()) == [f"{rank} 4 0,1 1" for rank in range(4)]


def test_accelerate_needs_no_launcher_of_its_own(login, python):
    job = login.run(
        "salloc", "-N2", "--gpus-per-node=1", "rankrun", python, PROGRAMS / "accelerate_job.py", limit=120
    )
    assert job.out.count("world 2, sum 3\n") == 2
