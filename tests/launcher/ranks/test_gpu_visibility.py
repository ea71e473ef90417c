"""--gpu-visibility auto: which programs see all GPUs, and that a wrong guess stops the job."""

import json
import shlex
import sys

import pytest
from fake_gpus import FakeGpus
from harness import wait_until
from launching import python

FILES = {
    "train.py": "import os, torch.nn as nn\n",
    "my model.py": "import lightning as L\r\n",
    "main.py": "from project.loop import run\n",
    "project/loop.py": "from . import model\n",
    "project/model.py": "def build():\n    from torch import nn\n",
    "arrays.py": "# import torch\nimport cupy as cp\nimport arrays\n",
    "shuffle.py": "from rapidsmpf.bootstrap import create_ucxx_comm\n",
    "flax_model.py": "import jax\nimport torchvision_free_loader_of_mine\n",
    "torchvision_free_loader_of_mine.py": "",
    "console-script": "#!/opt/venv/bin/python3\nfrom transformers.cli import main\n",
    "run.sh": "#!/bin/sh\n. ./setup.sh\npython -u \\\n  train.py\n",
    "outer.sh": "#!/bin/sh\nexec ./run.sh\n",
    "any.sh": '#!/bin/sh\nexec python "$@"\n',
    "cuda.sh": "#!/bin/sh\nmodule load python cuda\nsource setup.sh\n# python train.py\n"
    "./app && python arrays.py\n",
    "setup.sh": "PYTHON=/opt/conda/bin/python\n$PYTHON -m conda\n",
    "loop.sh": "#!/bin/sh\nA=aa\n" + "A=$A$A\n" * 99 + "./loop.sh $A\n",
    "marked.py": "\ufeffimport torch\n",
    "described.py": '"""Do not\nimport torch\nhere."""\nimport cupy\n',
    "layout.py": "import package.net\n",
    "src/package/net.py": "import torch\n",
    "uses_library.py": "import library\n",
    "elsewhere/library.py": "import torch\n",
    "gpu/train.py": "import cupy\n",
    "gpu/beside.sh": 'HERE="$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)"\ncd $HERE\n'
    "python train.py>log 2>&1\n",
    "sourcing.sh": 'source "$(dirname $0)/run.sh"\n',
    "document.sh": "python - <<END\nimport os, torch\nEND\n",
}
SEE_ALL = """
python train.py
python3.12 -u 'my model.py' --epochs 3
python main.py
python -m project.loop
python -c 'import os, torch'
./console-script
./outer.sh
bash run.sh
./any.sh train.py
bash -c '. venv/bin/activate; python train.py'
uv run train.py
apptainer exec --nv image.sif python /only/inside/train.py
bash -c 'python $SCRIPT'
python -m installed_trainer
--wrap 'apptainer exec image.sif python' /only/inside/train.py
--gpu-visibility all ./app
python marked.py
python layout.py
-x PYTHONPATH=elsewhere python uses_library.py
./sourcing.sh
./document.sh
sh -c '(cd gpu; python train.py); python train.py'

"""
SEE_OWN = """
./app --config missing.py
./cuda.sh
./loop.sh
python arrays.py
python -m mpi4py shuffle.py
python flax_model.py
./any.sh arrays.py
python -m rapidsmpf.benchmarks.streaming_benchmark
python -c 'print(1)'
apptainer exec image.sif /opt/nccl-tests/all_reduce_perf
--gpu-visibility own python train.py
python described.py
gpu/beside.sh
env -C gpu python train.py
sh -c 'cd gpu && S=train.py; ${PYTHON:-python} $S'
sh -c 'echo "python train.py"; python3 -m json.tool settings.json; ./app'
"""
TWO_GPUS = {"CUDA_VISIBLE_DEVICES": "5,3"}
HIDDEN_IMPORT = [sys.executable, "-c", "import time; __import__('torch'); time.sleep(600)"]


@pytest.fixture
def project(sh):
    for name, text in FILES.items():
        (sh.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (sh.folder / name).write_text(text)
        (sh.folder / name).chmod(0o755)
    return sh


def seen(shell, *line):
    plan = json.loads(shell.run("rankrun", "--dry-run", "--json", *line, env=TWO_GPUS).out)
    return [(rank["env"]["CUDA_VISIBLE_DEVICES"], rank["env"]["RANKRUN_DEVICE"]) for rank in plan["ranks"]]


@pytest.mark.parametrize("line", SEE_ALL.strip().splitlines())
def test_pytorch_programs_see_all_gpus_in_rank_order(project, line):
    assert seen(project, *shlex.split(line)) == [("5,3", "0"), ("5,3", "1")]


@pytest.mark.parametrize("line", SEE_OWN.strip().splitlines())
def test_other_programs_see_their_own(project, line):
    assert seen(project, *shlex.split(line)) == [("5", "0"), ("3", "0")]


@pytest.mark.parametrize(
    "line", ["torchrun --standalone", "python -m torch.distributed.run", "accelerate launch", "deepspeed"]
)
def test_pytorchs_own_launchers_run_once_with_all_gpus(project, line):
    assert seen(project, "sh", "-c", f"{line} train.py") == [("5,3", "0")]
    assert "once on each node" in project.run("rankrun", "--dry-run", *line.split(), "train.py").err
    assert len(seen(project, "-n", 2, *line.split(), "train.py")) == 2


def test_each_program_of_a_job_is_judged_by_itself(project):
    apps = ["--app-line", "-n 1 python train.py", "--app-line", "-n 1 ./app"]
    assert seen(project, *apps) == [("5,3", "0"), ("3", "0")]


def test_a_dry_run_gives_the_reason(project):
    said = project.run("rankrun", "--dry-run", "python", "main.py", env=TWO_GPUS).err
    assert said.count("--gpu-visibility is all for python, since project/model.py imports torch") == 1


def test_a_python_that_sees_its_own_gpu_may_not_load_pytorch(sh):
    hidden = f"{shlex.join(HIDDEN_IMPORT)}; true"
    job = sh.run("rankrun", "--on-failure", "restart", "sh", "-c", hidden, code=125, env=TWO_GPUS)
    assert job.err.count("has loaded PyTorch") == 1 and "--gpu-visibility all" in job.err
    sh.assert_nothing_left()


@pytest.mark.parametrize("options", ["--gpu-visibility own", "-n 1", "-g 5,5"])
def test_it_may_if_that_was_asked_for_or_changes_nothing(sh, options):
    program = [sys.executable, "-c", "import time; __import__('torch'); time.sleep(1); print('done')"]
    assert "done" in sh.run("rankrun", *options.split(), *program, env=TWO_GPUS).out


def test_the_same_holds_for_a_task_of_srun(login):
    srun = ["srun", "-N1", "--ntasks-per-node=2", "--gres=gpu:2", "rankrun"]
    job = login.run(*srun, *HIDDEN_IMPORT, code=None)
    assert job.returncode != 0 and "has loaded PyTorch" in job.err
    # The program has no child that it did not start, and the watching process ends with it.
    children = python("import os\ntry: os.wait()\nexcept ChildProcessError: print('none')")
    assert login.run(*srun, *children).out == "none\n" * 2
    login.assert_nothing_left()


def start_on_fake_gpus(shell, *launcher):
    """Starts two ranks that are taken for PyTorch. Returns the job, the GPUs, and the ranks' pids."""
    gpus = FakeGpus(shell.folder, 2)
    (shell.folder / "train.py").write_text(
        "import os, time\nif False: import torch\nprint(os.environ['RANK'], os.getpid())\ntime.sleep(600)\n"
    )
    job = shell.start(*launcher, sys.executable, "train.py", env=gpus.env)
    wait_until(lambda: job.out.count("\n") == 2, "the ranks")
    return job, gpus, [line.split()[1] for line in sorted(job.out.splitlines())]


@pytest.mark.parametrize("under_srun", [False, True])
def test_ranks_that_see_all_gpus_may_not_crowd_onto_one(request, under_srun):
    srun = ["srun", "-N1", "--ntasks-per-node=2", "--gres=gpu:2"] * under_srun
    job, gpus, pids = start_on_fake_gpus(request.getfixturevalue("login" if srun else "sh"), *srun, "rankrun")
    gpus.set(0, users=",".join(pids))
    assert job.finish(None if srun else 125).returncode != 0
    assert (
        "computes on GPU 0, while its own GPU 1 stays idle" in job.err and "--gpu-visibility own" in job.err
    )


@pytest.mark.slow
def test_a_rank_may_use_another_gpu_beside_its_own(sh):
    job, gpus, pids = start_on_fake_gpus(sh, "rankrun", "--timeout", "8s")
    gpus.set(1, users=pids[1])
    gpus.set(0, users=",".join(pids))
    assert "stays idle" not in job.finish(124).err
