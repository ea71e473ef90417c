"""For scripts/benchmark: the time from a failure to the next step of tests/launcher/programs/ddp_steps.py."""

import contextlib
import json
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from benchmark_runs import Failed, free_port, running

LIMIT = 240  # seconds for a job
SETTLE = 2  # seconds for which a job's messages must stay the same before it is harmed


class Training:
    """Launchers that write to one log."""

    def __init__(self, stack: contextlib.ExitStack, folder: Path, lines: list[list[str]]) -> None:
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=folder)))
        self.stack, self.deadline = stack, time.monotonic() + LIMIT
        self.launchers: list[subprocess.Popen[bytes]] = []
        for line in lines:
            self.start(line)

    def start(self, line: list[str]) -> None:
        logged = ["sh", "-c", 'cd "$0" && exec "$@" >>log 2>&1', str(self.folder), *line]
        (self.folder / "log").touch()
        self.launchers.append(self.stack.enter_context(running(logged, limit=LIMIT)))
        self.stack.callback(self.launchers[-1].terminate)

    def lines(self) -> list[str]:
        return (self.folder / "log").read_text().split("\n")[:-1]

    def steps(self) -> Iterator[Any]:
        return (json.loads(line) for line in self.lines() if line.startswith('{"rank"'))

    def wait(self, condition: Callable[[], Any]) -> Any:
        while not (value := condition()):
            if time.monotonic() > self.deadline or self.launchers[0].poll() is not None:
                raise Failed(f"{self.launchers[0].args!r} did not go on: {self.lines()[-5:]}")
            time.sleep(0.1)
        return value

    def settle(self, interpreters: int) -> dict[int, int]:
        """Waits until both ranks train and the interpreters are idle, and returns the ranks' pids."""

        def ready() -> list[str]:
            return [line.partition(", with")[0] for line in self.lines() if "is waiting as pid" in line]

        def is_quiet() -> bool:
            before = ready()
            time.sleep(SETTLE)
            return before == ready()

        self.wait(
            lambda: len({step["rank"] for step in self.steps()}) == 2 and len(set(ready())) >= interpreters
        )
        self.wait(is_quiet)
        return {step["rank"]: step["pid"] for step in self.steps()}

    def time_after(self, victims: list[int], old: dict[int, int], limit: int) -> float:
        began, self.deadline = time.time(), time.monotonic() + limit
        for pid in victims:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        step = self.wait(
            lambda: next((each for each in self.steps() if each["pid"] not in old.values()), None)
        )
        if step["size"] != 2:
            raise Failed("the job went on with another size")
        return float(step["time"] - began) * 1e3


def crash_to_step(line: list[str], folder: Path, interpreters: int = 0) -> float:
    with contextlib.ExitStack() as stack:
        job = Training(stack, folder, [line])
        pids = job.settle(interpreters)
        took = job.time_after([pids[1]], pids, limit=15)
    return took


def node_loss_to_step(folder: Path, command: list[str], torchrun: list[str] | None) -> float:
    """Two nodes have a rank each, and a third waits. The second is killed."""
    endpoint = f"--rdzv-endpoint=127.0.0.1:{free_port()}"

    def line(node: int) -> list[str]:
        if torchrun:
            meet = [
                "--rdzv-backend=c10d",
                endpoint,
                f"--rdzv-conf=is_host={int(node == 0)}",
                "--local-addr=127.0.0.1",
            ]
            return [*torchrun, "--nnodes=2", "--max-restarts=3", *meet, *command]
        meet = ["-N", "3", "--node-rank", str(node), "-d", "meet", "--interface", "lo", "--spare-nodes", "1"]
        return ["rankrun", "-v", *meet, "-n", "1", "--on-failure", "restart", "--warm-restart", *command]

    with contextlib.ExitStack() as stack:
        job = Training(stack, folder, [line(0), line(1)])
        if torchrun:
            job.settle(0)  # its first two agents must be the ones that train
        job.start(line(2))
        pids = job.settle(0 if torchrun else 3)
        if torchrun:
            time.sleep(3 * SETTLE)  # its third agent shows no sign of having started
        victim = job.launchers[1].pid
        [rank] = [pid for pid in pids.values() if victim in ancestors_of(pid)]
        took = job.time_after([victim, rank], pids, limit=90)
    return took


def ancestors_of(pid: int) -> Iterator[int]:
    while pid > 1:
        pid = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])
        yield pid
