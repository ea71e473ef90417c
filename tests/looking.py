"""Jobs for rankrun-info to look at."""

import collections
import json
import sys

from launching import PROGRAMS, Report, await_output, mpi_job

TORCH_HANG = [sys.executable, PROGRAMS / "torch_hang.py"]
TORCH_FAULTS = [sys.executable, PROGRAMS / "torch_faults.py"]
Verdict = collections.namedtuple("Verdict", "kind ranks evidence")
SOON = ["--hang-after", "2s"]


def hanging(kind):
    """programs/torch_hang.py, or mpi_hang.c built with that MPI."""
    return TORCH_HANG if kind == "torch" else [mpi_job(kind, "mpi_hang")]


class Watched:
    """A job that is looked at by its id, since other tests run jobs of the same user."""

    def __init__(self, sh, *arguments, launcher=("rankrun",), **options):
        self.sh, self.report = sh, Report(sh)
        self.process = sh.start(*launcher, *self.report.option, *arguments, **options)
        started = self.report.wait("job_started")[0]
        self.id, self.size = started["job_id"], started["ranks"]
        self.pids = self.report.pids(self.size)

    def until(self, text, count=None):
        await_output(self.process, text, count or self.size)
        return self

    def info(self, *words, **options):
        return self.sh.run("rankrun-info", *words, self.id, **options)

    def json(self, *words, **options):
        answer = json.loads(self.info(*words, "--json", **options).out)
        assert answer["version"] == 1
        return answer

    def ranks(self):
        return self.json("ps")["ranks"]

    def groups(self):
        return self.json("stacks")["groups"]

    def why(self, *options):
        return why(self.sh, self.id, *options)


def why(sh, *arguments, **options):
    """The answer of `rankrun-info why`."""
    asked = sh.run("rankrun-info", "why", "--json", *arguments, code=None, **options)
    assert asked.out, asked.err
    answer = json.loads(asked.out)
    assert answer["version"] == 1 and asked.returncode == (answer["verdict"] in ("hang", "slow"))
    return Verdict(answer["verdict"], answer["ranks"], "\n".join(answer["evidence"]))


def faulty(kind, *arguments):
    """programs/torch_faults.py, or mpi_faults.c built with that MPI."""
    return [*(TORCH_FAULTS if kind == "torch" else [mpi_job(kind, "mpi_faults")]), *arguments]


def functions(group):
    return [frame.split()[0] for frame in group["frames"]]
