"""Faults for the end-to-end tests to inflict on a job's nodes, and a rank that shows what became of them."""

import contextlib
import os
import signal
from pathlib import Path

from harness import wait_until

# It prints its attempt and its rank, and ends once the file "done" exists.
PATIENT = ["sh", "-c", 'echo "up $RANKRUN_ATTEMPT $RANK"; until [ -e done ]; do sleep .05; done']


def starts(jobs):
    """The (attempt, rank) of every PATIENT that these launchers have started."""
    lines = [line.split() for job in jobs for line in job.out.splitlines()]
    return sorted((int(words[1]), int(words[2])) for words in lines if words[:1] == ["up"])


def await_starts(jobs, count):
    wait_until(lambda: len(starts(jobs)) >= count, f"{count} ranks to start")
    return jobs


def attempt(number, ranks):
    return [(number, rank) for rank in range(ranks)]


def finish_all(shell, jobs, code=0):
    (shell.folder / "done").touch()
    for job in jobs:
        job.finish(code)


def signal_all(pids, number):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


def tree_of(pid):
    """The process and its descendants, parents first."""
    pids = [pid]
    for parent in pids:
        with contextlib.suppress(OSError):
            for children in Path(f"/proc/{parent}/task").glob("*/children"):
                pids += map(int, children.read_text().split())
    return pids


@contextlib.contextmanager
def paused(job):
    """Stops a launcher on this host, with its ranks."""
    pids = tree_of(job.pid)
    signal_all(pids, signal.SIGSTOP)
    try:
        yield
    finally:
        signal_all(pids, signal.SIGCONT)


def processes_on(cluster, shell, host):
    """The job's, on that host."""
    network, found = (cluster.folder / "ns" / host).stat().st_ino, []
    for pid in shell.pids():
        with contextlib.suppress(OSError):
            if Path(f"/proc/{pid}/ns/net").stat().st_ino == network:
                found.append(pid)
    return found


def is_nsenter(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/comm").read_text() == "nsenter\n"


@contextlib.contextmanager
def struck(cluster, shell, host, fault):
    """A host is "cut off", "rejected" by its firewall or "frozen" meanwhile, or is "killed"."""
    if fault == "cut off":
        with cluster.partition(host):
            yield
        return
    if fault == "rejected":
        node = cluster.shell(host, like=shell)
        chain = (
            "chain {0} {{ type filter hook {0} priority 0; tcp flags & rst == 0 reject with tcp reset; }};"
        )
        node.run("nft", f"table inet fault {{ {chain.format('input')} {chain.format('output')} }}")
        try:
            yield
        finally:
            node.run("nft", "delete table inet fault")
        return
    pids = processes_on(cluster, shell, host)
    # nsenter stops itself when its child stops. If it were stopped first, it would do so after the thaw.
    signal_all([pid for pid in pids if not is_nsenter(pid)], signal.SIGSTOP)
    signal_all(pids, signal.SIGKILL if fault == "killed" else 0)
    yield
    signal_all(pids, signal.SIGCONT if fault == "frozen" else 0)
