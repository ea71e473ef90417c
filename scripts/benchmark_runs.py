"""Runs the commands of scripts/benchmark, each with a time limit."""

import contextlib
import os
import signal
import socket
import subprocess
import threading
from collections.abc import Iterator

LIMIT = 10  # seconds for any one run


class Failed(Exception):
    """A run that gave no figure."""


@contextlib.contextmanager
def running(
    command: list[str], stdout: int = subprocess.PIPE, limit: int = LIMIT
) -> Iterator["subprocess.Popen[bytes]"]:
    """The command, in a process group that is killed at the time limit."""
    null = subprocess.DEVNULL
    started: list[subprocess.Popen[bytes]] = []
    timer = threading.Timer(limit, lambda: os.killpg(started[0].pid, signal.SIGKILL))
    timer.start()
    try:
        with subprocess.Popen(
            command, stdin=null, stdout=stdout, stderr=null, start_new_session=True
        ) as process:
            started.append(process)
            yield process
    finally:
        expired = timer.finished.is_set()
        timer.cancel()
    if expired:
        raise Failed(f"{command} timed out")


def output(command: list[str]) -> str:
    with running(command) as process:
        text = process.communicate()[0].decode()
    if process.returncode != 0:
        raise Failed(f"{command} gave {process.returncode}")
    return text


def lines_of(process: "subprocess.Popen[bytes]") -> Iterator[bytes]:
    assert process.stdout
    yield from process.stdout
    raise Failed(f"{process.args!r} ended early")


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
