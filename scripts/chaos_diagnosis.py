"""The campaigns `faults` and `healthy` of scripts/chaos, which try `rankrun-info why`.

The jobs are tests/launcher/programs/torch_faults.py and mpi_faults.c, with three or four ranks. Every other
job is started by torchrun or an mpirun, and about a third run in bubblewrap containers.
"""

import contextlib
import json
import os
import random
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

PROGRAMS = Path(__file__).resolve().parent.parent / "tests/launcher/programs"
FAULTS = ["read", "spin", "gil", "worker", "thread", "stop", "mismatch", "exit", "slow"]
ONLY_PYTHON = {"gil", "worker"}
MPIS = ["openmpi", "mpich"]
CONTAINER = [
    "--dev-bind",
    "/",
    "/",
    "--unshare-user",
    "--unshare-pid",
    "--proc",
    "/proc",
    "--die-with-parent",
]
SETTINGS = {
    **dict.fromkeys(["UCX_NET_DEVICES", "GLOO_SOCKET_IFNAME", "FI_TCP_IFACE"], "lo"),
    **dict.fromkeys(["OMPI_MCA_btl_tcp_if_include", "OMPI_MCA_oob_tcp_if_include"], "lo"),
    **dict.fromkeys(["OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "OMP_NUM_THREADS"], "1"),
    "SLURM_CONF": "/dev/null",
}


def tool(prefix_variable: str, name: str) -> str:
    """A program from the prefix that the tests use, or else from PATH."""
    prefix = os.environ.get(prefix_variable)
    found = f"{prefix}/bin/{name}" if prefix else shutil.which(name)
    if not found:
        raise SystemExit(f"chaos: {name} is missing; put it on PATH, or set {prefix_variable}")
    return found


def build_mpi_programs(folder: Path) -> None:
    for mpi in MPIS:
        command = [f"mpicc.{mpi}", "-g", "-O1", str(PROGRAMS / "mpi_faults.c"), "-pthread"]
        subprocess.run([*command, "-o", str(folder / f"mpi-faults-{mpi}")], check=True, timeout=120)


@dataclass
class Case:
    program: str  # torch, or the name of an MPI
    fault: str
    rank: int
    size: int
    by_rankrun: bool
    in_container: bool
    step_seconds: float

    def command(self, folder: Path) -> list[str]:
        size = str(self.size)
        if self.program == "torch":
            python = tool("RANKRUN_TEST_FRAMEWORKS", "python3")
            program = [python, str(PROGRAMS / "torch_faults.py")]
            launcher = [python, "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
            launcher += ["--nproc-per-node", size, "--no-python"]
        else:
            program = [str(folder / f"mpi-faults-{self.program}")]
            launcher = [f"mpirun.{self.program}", "-n", size]
            launcher += ["--oversubscribe"] if self.program == "openmpi" else []
        if self.by_rankrun:
            launcher = ["rankrun", "-n", size, "--bind-to", "none"]
        container = [tool("RANKRUN_TEST_CONTAINERS", "bwrap"), *CONTAINER] if self.in_container else []
        # MPI's ranks must share a pid namespace.
        start = [*launcher, *container] if self.program == "torch" else [*container, *launcher]
        return [*start, *program, self.fault, str(self.rank)]

    @contextlib.contextmanager
    def running(self, programs: Path) -> Iterator[int]:
        """Yields the job's pid once the fault has begun."""
        with tempfile.TemporaryDirectory(prefix="chaos-") as folder, open(f"{folder}/log", "wb") as log:
            env = os.environ | SETTINGS | {"STEP_SECONDS": str(self.step_seconds), "TMPDIR": folder}
            job = subprocess.Popen(
                self.command(programs), stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=folder, env=env
            )
            try:
                deadline = time.monotonic() + 120
                while (said := Path(log.name).read_text(errors="replace")).count("at step 3") < self.size:
                    if job.poll() is not None or time.monotonic() > deadline:
                        raise RuntimeError(f"{self} did not start:\n{said[-2000:]}")
                    time.sleep(0.05)
                yield job.pid
            finally:
                end(job)


def end(job: "subprocess.Popen[bytes]") -> None:
    pids = [job.pid]
    for pid in pids:
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            with contextlib.suppress(OSError):
                pids += map(int, children.read_text().split())
    for pid in reversed(pids):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    job.wait()


def choose_case(kind: str, run: int, choice: random.Random) -> Case:
    fault = (
        FAULTS[run % len(FAULTS)]
        if kind == "faults"
        else ["none", "uneven", "none", "saving", "none"][run % 5]
    )
    size = choice.choice([3, 4])
    return Case(
        program="torch" if fault in ONLY_PYTHON else choice.choice(["torch", *MPIS]),
        fault=fault,
        rank=choice.randrange(size) if kind == "faults" else 0,
        size=size,
        by_rankrun=run % 2 == 0,
        in_container=choice.random() < 1 / 3,
        step_seconds=choice.choice([0.2, 0.5] if kind == "faults" else [0, 0.02, 0.2, 1]),
    )


def try_case(case: Case, programs: Path) -> tuple[str, str]:
    """Returns the outcome, and a line that describes the run."""
    with case.running(programs) as pid:
        began = time.monotonic()
        command = ["rankrun-info", "why", "--json", "--pid", str(pid)]
        said = subprocess.run(
            command, capture_output=True, text=True, env=os.environ | SETTINGS, timeout=120, check=False
        )
        seconds = time.monotonic() - began
    answer = json.loads(said.stdout or '{"verdict": "error", "ranks": []}')
    if case.fault not in FAULTS:
        # A rank with more work than the others may be called slow.
        is_fair = answer["ranks"] == [] or (case.fault != "none" and answer["ranks"] == [case.rank])
        outcome = answer["verdict"] if is_fair and answer["verdict"] not in ("hang", "error") else "wrong"
    elif answer["ranks"] != [case.rank]:
        outcome = "wrong" if answer["ranks"] else "missed"
    elif answer["verdict"] != ("slow" if case.fault == "slow" else "hang"):
        outcome = "missed"
    else:
        outcome = "right" if seconds <= (30 if case.fault == "slow" else 10) else "late"
    return outcome, f"{outcome} in {seconds:.1f} s: {case}: {answer.get('evidence') or said.stderr}"


def is_acceptable(outcomes: list[str]) -> bool:
    return "wrong" not in outcomes and 20 * (outcomes.count("missed") + outcomes.count("late")) <= len(
        outcomes
    )
