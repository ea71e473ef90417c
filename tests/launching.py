"""What the launcher's tests share: other people's programs, a job's report, and several launchers at once."""

import functools
import os
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

from harness import BUILD, ON_SITE, SOURCE, json_lines, require, wait_until

PROGRAMS = SOURCE / "tests/launcher/programs"
TORCH_JOB = [sys.executable, PROGRAMS / "torch_job.py"]
RRUN_CLIENT = [sys.executable, "-IS", PROGRAMS / "rrun_client.py"]
IDLE = ["sh", "-c", "echo up; exec sleep 600"]
# For Open MPI across nodes on Slurm's own PMIx. Slurm 22.05's default barrier waits for one node only,
# and a rank crashes if a message reaches it in MPI_Init.
SRUN_FOR_OPEN_MPI = "env SLURM_PMIX_FENCE=ring srun --mpi=pmix"
PREFIXES = {"openmpi5": "RANKRUN_TEST_OMPI5", "mpich5": "RANKRUN_TEST_MPICH5"}


@functools.cache
def mpi_job(mpi, name="mpi_job"):
    """A program in programs/, built with the system's openmpi or mpich, or with openmpi5 or mpich5."""
    if mpi in PREFIXES:
        prefix = require(os.environ.get(PREFIXES[mpi]), f"{PREFIXES[mpi]}, the prefix of that MPI")
        compiler, flags = (
            "cc",
            [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lmpi"],
        )
    else:
        compiler, flags = require(shutil.which(f"mpicc.{mpi}"), f"mpicc.{mpi}"), []
    return compiled(compiler, name, flags, f"{name.replace('_', '-')}-{mpi}")


@functools.cache
def pmi2_client():
    require(Path("/usr/include/slurm/pmi2.h").exists(), "Slurm's libpmi2")
    return compiled("cc", "pmi2_client", ["-lpmi2"], "pmi2-client")


def compiled(compiler, source, flags, name):
    program = BUILD / "tests/bin" / name
    file = PROGRAMS / f"{source}.c"
    if ON_SITE and program.exists() and program.stat().st_mtime > file.stat().st_mtime:
        return program  # an emulated compiler is slow
    draft = program.with_suffix(f".{os.getpid()}")  # another test file may be building it too
    subprocess.run([compiler, "-g", file, "-o", draft, *flags], check=True, timeout=120)
    return draft.replace(program)


def dynamic(mpi, *arguments):
    """programs/mpi_dynamic.c. MPICH's UCX addresses are too long for the name of a port."""
    settings = ["-x", "MPIR_CVAR_CH4_NETMOD=ofi", "-x", "FI_PROVIDER=tcp"] if mpi == "mpich5" else []
    return [*settings, mpi_job(mpi, "mpi_dynamic"), *arguments]


def python(code):
    return [sys.executable, "-IS", "-c", code]


def bench(*arguments):
    require((BUILD / "bin/rankrun-bench").exists(), "rankrun-bench, which is built only with UCX")
    return ["rankrun-bench", *arguments, "--json"]


def await_output(job, text, count=1):
    wait_until(lambda: job.out.count(text) >= count or job.poll() is not None, f"{count} of {text!r}")
    assert job.out.count(text) >= count, job.err
    return job


def state_of(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except OSError:
        return None


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


class Report:
    def __init__(self, sh):
        self.path = sh.folder / f"{uuid.uuid4().hex}.jsonl"
        self.option = ["--report", self.path]

    def events(self, kind=None):
        text = self.path.read_text() if self.path.exists() else ""
        return [e for e in json_lines(text[: text.rfind("\n") + 1]) if kind in (None, e["event"])]

    def wait(self, kind, count=1):
        wait_until(lambda: len(self.events(kind)) >= count, f"{count} {kind} events")
        return self.events(kind)

    def pids(self, count):
        """Each rank's latest process, once `count` have been started."""
        return {event["rank"]: event["pid"] for event in self.wait("rank_started", count)}

    def failures(self):
        return [(event["rank"], event["reason"]) for event in self.events("rank_failed")]


def start_launchers(shells, *arguments, meet=None, launcher=("rankrun",), **options):
    """One job of a launcher in each shell. They meet in a folder unless `meet` gives other options."""
    meet = meet or ["-d", shells[0].folder / "meet", *(["--interface", "lo"] if not shells[0].prefix else [])]
    return [
        shell.start(*launcher, "-N", len(shells), "--node-rank", index, *meet, *arguments, **options)
        for index, shell in enumerate(shells)
    ]
