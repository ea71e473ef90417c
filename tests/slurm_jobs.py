"""What the tests of Slurm jobs share, on the cluster in namespaces and on the emulated site."""

import collections
import dataclasses
import re
import shlex
import uuid

from fake_gpus import FakeGpus
from harness import ON_SITE, SOURCE, json_lines, wait_until

WHERE = SOURCE / "tests/launcher/start/slurm/where"


def with_gpus(shell):
    """Gives the nodes their four GPUs. On the site, Slurm hides those that a job does not hold."""
    gpus = FakeGpus(shell.folder)
    for gpu in range(4 if ON_SITE else 0):
        gpus.set(gpu, device=f"/dev/nvidia{gpu}", cpus="0,1,2,3" if gpu < 2 else "4,5,6,7")
    shell.env |= gpus.env
    return shell


@dataclasses.dataclass
class Result:
    out: str
    err: str
    code: int

    @property
    def notices(self):
        return [line for line in self.err.splitlines() if line.startswith("rankrun: ")]


def run_job(shell, how, options, script, code=0, inside=(), **more):
    """Runs a bash script under salloc or sbatch, which are themselves run by `inside`."""
    name = shell.folder / uuid.uuid4().hex
    files = {kind: name.with_suffix(f".{kind}") for kind in ("sh", "out", "err", "code")}
    files["sh"].write_text(
        f"#!/bin/bash\n(\n{script}\n) >{files['out']} 2>{files['err']} </dev/null\necho $? >{files['code']}\n"
    )
    files["sh"].chmod(0o755)
    shell.run(*inside, how, "--quiet", *shlex.split(options), files["sh"], **more)
    # sbatch --wait looks only every few seconds.
    ended = wait_until(lambda: files["code"].exists() and files["code"].read_text(), "the job to end")
    err = re.sub(
        r"rankrun: launcher 0 of \d is waiting .*\n", "", files["err"].read_text()
    )  # on a slow machine
    result = Result(files["out"].read_text(), err, int(ended))
    assert code in (None, result.code), result
    return result


@dataclasses.dataclass
class Rank:
    rank: int
    host: str
    gpus: list
    cpus: set
    memory: str
    threads: int


def ranks_in(text):
    """What WHERE printed, which must be one whole job."""
    rows = sorted(json_lines(text), key=lambda row: row["rank"])
    assert [(row["rank"], row["size"]) for row in rows] == [(rank, len(rows)) for rank in range(len(rows))]

    def gpus(row):
        return [
            int(row["allowed"][int(i)])
            for i in row["visible"].split(",")
            if i and int(i) < len(row["allowed"])
        ]

    def cpus(row):
        ranges = [[int(end) for end in part.split("-")] for part in row["cpus"].split(",")]
        return {cpu for ends in ranges for cpu in range(ends[0], ends[-1] + 1)}

    return [
        Rank(row["rank"], row["host"], gpus(row), cpus(row), row["memory"], row["threads"]) for row in rows
    ]


def per_host(ranks):
    return dict(collections.Counter(rank.host for rank in ranks))


def is_near(rank):
    """On the site: whether its CPUs and its memory are those of its GPU's socket."""
    socket = rank.gpus[0] // 2
    return {cpu // 4 for cpu in rank.cpus} == {socket} and rank.memory == f"prefer:{socket}"
