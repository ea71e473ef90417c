"""The lines that people's job scripts have."""

import os
import re
import shlex

from containers import apptainer, pyxis
from harness import ON_SITE, require
from launching import PROGRAMS, SRUN_FOR_OPEN_MPI, mpi_job

# An @ marks the place of rankrun. PYXIS is a stand-in for srun's --container-image.
EACH_NODE = "srun --ntasks-per-node=1 -n2"
ACTIVATED = "bash -c '. ./activate; python TRAIN'"
INNER = (
    "bash -c 'PYTHON -m torch.distributed.run --nnodes 2 --nproc-per-node 2 "
    "--node-rank $SLURM_PROCID --master-addr node1 TRAIN'"
)
SHAPES = {
    "1-pmix": "SRUN_PMIX @ OPEN_MPI",
    "1-pmi2": "srun --mpi=pmi2 @ MPICH",
    "2": "srun @ PYTHON LIGHTNING 2",
    "3": f"srun @ {ACTIVATED}",
    "4": "SRUN_PMIX @ ./wrapper.sh OPEN_MPI",
    "5": (
        "srun -l --kill-on-bad-exit=1 -o log.%t @ UV run --offline --no-project "
        "--python PYTHON python TRAIN; cat log.?"
    ),
    "6": (
        f"{EACH_NODE} @ TORCHRUN --nnodes 2 --nproc-per-node 2 --rdzv-backend c10d "
        "--rdzv-endpoint node1 TRAIN"
    ),
    "7": f"{EACH_NODE} @ {INNER}",
    "8": (
        f"{EACH_NODE} @ bash -c 'ACCELERATE launch --multi_gpu --num_machines 2 --num_processes 4 "
        "--machine_rank $SLURM_PROCID --main_process_ip node1 --main_process_port 29500 TRAIN'"
    ),
    "9-1": "SRUN_PMIX @ APPTAINER OPEN_MPI",
    "9-3": f"srun @ CONTAINED {ACTIVATED}",
    "9-7": f"{EACH_NODE} @ CONTAINED {INNER}",
    "10-1": "SRUN_PMIX PYXIS @ OPEN_MPI",
    "10-3": f"srun PYXIS @ {ACTIVATED}",
    "10-7": f"{EACH_NODE} PYXIS @ {INNER}",
    "11": "@ TORCHRUN --standalone --nproc-per-node 2 TRAIN",
    "12": "srun --overlap -N1 -n1 -w node1 @ PYTHON server.py & srun --overlap @ PYTHON client.py; wait $!",
}
FILES = {
    "wrapper.sh": (
        '#!/bin/sh\nexport CUDA_VISIBLE_DEVICES=$SLURM_LOCALID\necho GPU $CUDA_VISIBLE_DEVICES\nexec "$@"'
    ),
    "activate": "export PATH=BIN:$PATH",
    "train.py": """
import os, runpy
for name, slurms in ("RANK", "SLURM_PROCID"), ("WORLD_SIZE", "SLURM_NTASKS"):
    os.environ.setdefault(name, os.environ[slurms])
os.environ.setdefault("MASTER_ADDR", "node1")
os.environ.setdefault("MASTER_PORT", "29511")
import torch
runpy.run_path("TORCH_JOB", run_name="__main__")
""",
    "server.py": """
import socket
with socket.create_server(("", 29512)) as server:
    print(sorted(server.accept()[0].recv(1) for _ in range(4)))
""",
    "client.py": """
import os, socket, time
while (peer := socket.socket()).connect_ex(("node1", 29512)):
    time.sleep(0.05)
peer.send(os.environ["SLURM_PROCID"].encode())
""",
}


def allocation_for(name):
    memory = "--mem=0" if ON_SITE else ""  # PyTorch does not fit into the site's default
    return f"-w {'node1' if name == '11' else 'node[1-2]'} --ntasks-per-node=2 --gres=gpu:2 {memory}"


def script_of(login, line, word, **programs):
    """Writes the files that a line needs, and returns it with `word` and the programs filled in."""
    prefix = require(os.environ.get("RANKRUN_TEST_FRAMEWORKS"), "RANKRUN_TEST_FRAMEWORKS")
    here = f"-B {login.folder} --pwd {login.folder}"
    words = {
        "@": word,
        "SRUN_PMIX": SRUN_FOR_OPEN_MPI,
        "OPEN_MPI": f"{mpi_job('openmpi')} shared",
        "MPICH": f"{mpi_job('mpich5')} shared",
        "PYXIS": shlex.join(pyxis()),
        "TRAIN": "train.py",
        "LIGHTNING": PROGRAMS / "lightning_job.py",
        "TORCH_JOB": PROGRAMS / "torch_job.py",
        "BIN": f"{prefix}/bin",
        **{tool.upper(): f"{prefix}/bin/{tool}" for tool in ("python", "torchrun", "accelerate", "uv")},
        **programs,
    }
    for key, options in {"APPTAINER": "", "CONTAINED": "--contain", "CLEAN": "--cleanenv"}.items():
        words[key] = shlex.join(map(str, apptainer(login, f"{options} {here}")))

    def filled(text):
        return re.sub(r"(?<!\$)@|\b[A-Z_]+\b", lambda found: str(words.get(found[0], found[0])), text)

    for file, text in FILES.items():
        (login.folder / file).write_text(filled(text))
        (login.folder / file).chmod(0o755)
    return filled(line)
