"""Runs the built programs for the end-to-end tests, each with a deadline, and ends what a test leaves."""

import contextlib
import fcntl
import itertools
import json
import os
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("RANKRUN_TEST_BUILD", SOURCE / "build")).resolve()
ON_SITE = "RANKRUN_TEST_SITE" in os.environ  # inside tools/slurm-site, where everything is slow
SANITIZED = "UBSAN_OPTIONS" in os.environ  # a sanitizer keeps freed memory
DEADLINE = 600 if ON_SITE else 60
OTHER_UID = 4244
MARK = "RR_TEST_MARK"  # inherited by every process that a test starts, however it daemonizes

# UCX, the MPIs and gloo would pick the host's other interfaces.
LOOPBACK = {
    "UCX_NET_DEVICES": "lo",
    "OMPI_MCA_btl_tcp_if_include": "lo",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "GLOO_SOCKET_IFNAME": "lo",
    "FI_TCP_IFACE": "lo",
}
AMBIENT = (
    "SLURM_",
    "PMIX_",
    "PMI_",
    "OMPI_",
    "UCX_",
    "CUDA_",
    "ROCR_",
    "HIP_",
    "RRUN_",
    "MASTER_",
    "OMP_",
    "RANKRUN_",
)
AMBIENT += ("PYTHONUNBUFFERED", "NCCL_", "TORCH_NCCL_", "TORCHELASTIC_")
AMBIENT += tuple(LOOPBACK)


def require(condition, what):
    """Skips a test that lacks something, except in CI, where that is a failure."""
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
    return condition


def prefix_in(variable):
    """The installation prefix of a program that .ci/run installs."""
    return require(os.environ.get(variable), f"{variable}, an installation prefix")


def wait_until(condition, what, limit=DEADLINE):
    deadline = time.monotonic() + limit
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {limit} s for {what}"
        time.sleep(0.2 if ON_SITE else 0.005)
    return value


def free_port():
    """The next is free too, for MASTER_PORT + 1. The kernel gives neither to an outgoing connection."""

    def pick():
        port = random.SystemRandom().randrange(10000, 17000, 2)
        with contextlib.suppress(OSError), socket.socket() as first, socket.socket() as second:
            first.bind(("127.0.0.1", port))
            second.bind(("127.0.0.1", port + 1))
            return port

    return wait_until(pick, "two free ports")


def json_lines(text):
    return [json.loads(line) for line in text.splitlines() if line.startswith("{")]


class Process(subprocess.Popen):
    """A running command. Its output goes to files unless the test gave it other places."""

    def __init__(self, command, folder, **options):
        self.files = {}
        with contextlib.ExitStack() as stack:
            for stream in {"stdout", "stderr"} - options.keys():
                self.files[stream] = folder / f"{uuid.uuid4().hex}.{stream}"
                options[stream] = stack.enter_context(self.files[stream].open("wb"))
            super().__init__(command, **options)

    @property
    def out(self):
        return self.files["stdout"].read_text(errors="replace")

    @property
    def err(self):
        return self.files["stderr"].read_text(errors="replace")

    def finish(self, code=0, limit=DEADLINE):
        """Waits for the end, and checks the exit code unless that is None."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.wait(limit)
        if self.returncode is None or code not in (None, self.returncode):
            said = "".join(
                f"\n{name}: {path.read_bytes()[-4000:].decode(errors='replace')}"
                for name, path in self.files.items()
            )
            state = f"still runs after {limit} s" if self.returncode is None else f"gave {self.returncode}"
            pytest.fail(f"{self.args} {state}, expected {code}{said}")
        return self


class Shell:
    """Starts commands in a folder of the test's own, with the built programs on PATH."""

    def __init__(self, folder, prefix=(), confine=LOOPBACK):
        self.folder, self.prefix, self.started = folder, list(prefix), []
        self.tmpdir, self.captures = folder / "tmp", folder / ".output"
        self.tmpdir.mkdir(exist_ok=True)
        self.captures.mkdir(exist_ok=True)
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(AMBIENT)} | confine
        self.env |= {
            "PATH": f"{BUILD}/bin:{BUILD}/tests/bin:{os.environ['PATH']}",
            "TMPDIR": str(self.tmpdir),
            "OMPI_ALLOW_RUN_AS_ROOT": "1",
            "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
            MARK: uuid.uuid4().hex,
        }

    def start(self, *command, env=None, **options):
        """`env` adds variables, and removes those that it sets to None."""
        variables = {k: str(v) for k, v in (self.env | (env or {})).items() if v is not None}
        options = {"stdin": subprocess.DEVNULL, "cwd": self.folder, "start_new_session": True} | options
        process = Process([*map(str, [*self.prefix, *command])], self.captures, env=variables, **options)
        self.started.append(process)
        return process

    def run(self, *command, code=0, limit=DEADLINE, **options):
        return self.start(*command, **options).finish(code, limit)

    def pids(self):
        """The live processes that descend from this shell's commands."""
        mark, found = f"{MARK}={self.env[MARK]}".encode(), []
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError):
                if mark in Path(f"/proc/{pid}/environ").read_bytes().split(b"\0"):
                    found.append(int(pid))
        return found

    def assert_nothing_left(self):
        wait_until(lambda: not self.pids(), "the job's processes to end", 20)
        wait_until(lambda: not any(self.tmpdir.iterdir()), "TMPDIR to be emptied", 20)

    def close(self):
        def all_gone():
            pids = self.pids()
            for pid in pids:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            return not pids

        wait_until(all_gone, "the test's processes to die")
        for process in self.started:
            process.kill()
            process.wait(DEADLINE)


class Cluster:
    """A real Slurm, in namespaces (tools/slurm-cluster)."""

    TOOL = SOURCE / "tests/tools/slurm-cluster"

    def __init__(self, nodes=3, folder=None, **settings):
        """Boots it, unless one is up in `folder`."""
        require(os.geteuid() == 0, "root, to make the Slurm cluster's namespaces")
        require(shutil.which("slurmd", path=f"{os.environ['PATH']}:/usr/sbin"), "Slurm")
        self.folder = folder or Path(tempfile.mkdtemp(prefix="rr-cluster-", dir="/tmp"))
        if (self.folder / "ns").exists():
            return
        hidden = [str(p) for p in (SOURCE, BUILD) if p.is_relative_to("/tmp") or p.is_relative_to("/var/tmp")]
        env = os.environ | settings | {"SLURM_CLUSTER_SHARE": ":".join(hidden)}
        subprocess.run([self.TOOL, "up", self.folder, str(nodes)], env=env, check=True, timeout=180)

    def shell(self, host="login", like=None):
        """A shell on a host. Its folder is also HOME, and all hosts see it; `like` shares another's."""
        folder = like.folder if like else Path(tempfile.mkdtemp(dir=self.folder / "shared"))
        shell = Shell(folder, [self.TOOL, "on", self.folder, host], confine={})
        shell.env |= {"HOME": str(folder)} | ({MARK: like.env[MARK]} if like else {})
        return shell

    @contextlib.contextmanager
    def partition(self, host):
        """Unplugs a host at the switch."""
        port = ["nsenter", f"--net={self.folder}/ns/switch", "ip", "link", "set", host]
        subprocess.run([*port, "nomaster"], check=True)
        try:
            yield
        finally:
            subprocess.run([*port, "master", "br0"], check=True)

    @contextlib.contextmanager
    def slow_sending(self, host, rate):
        """Limits what a host sends, and not what it gets."""
        tc = [self.TOOL, "on", self.folder, host, "tc", "qdisc"]
        subprocess.run(
            [*tc, *f"add dev eth0 root tbf rate {rate} burst 32k latency 50ms".split()], check=True
        )
        try:
            yield
        finally:
            subprocess.run([*tc, "del", "dev", "eth0", "root"], check=True)

    def is_idle(self):
        """Whether every node is up, and free of jobs."""
        command = [self.TOOL, "exec", self.folder, "sinfo", "--noheader", "--format=%t"]
        return subprocess.run(command, capture_output=True, check=False, timeout=60).stdout == b"idle\n"

    def close(self):
        subprocess.run([self.TOOL, "down", self.folder], check=True, timeout=180)
        shutil.rmtree(self.folder, ignore_errors=True)


@contextlib.contextmanager
def shared_cluster(session):
    """The usual cluster of three nodes with sshd.

    Under scripts/test, files hand a cluster on to each other. Tests take whole nodes and cut them off, so
    two files cannot use one at the same time: another is booted if all are in use.
    """
    ssh = {"SLURM_CLUSTER_SSH": "1" if shutil.which("sshd", path="/usr/sbin") else ""}
    pool = os.environ.get("RANKRUN_TEST_CLUSTERS")
    if not pool:
        with contextlib.closing(Cluster(**ssh)) as cluster:
            yield cluster
        return
    for number in itertools.count():
        with open(f"{pool}/{number}.lock", "w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            cluster = Cluster(folder=Path(pool, str(number)), **ssh)
            yield cluster
            if session.testsfailed or not cluster.is_idle():
                cluster.close()
            return


class Site:
    """The emulated site (tools/slurm-site), seen from node1, where scripts/test-site runs the tests."""

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="tests-", dir=Path.home()))

    def shell(self):
        shell = Shell(Path(tempfile.mkdtemp(dir=self.folder)), confine={})
        shell.env |= {k: v for k, v in os.environ.items() if k.startswith("UCX_")} | {
            "HOME": str(shell.folder)
        }
        del shell.env["TMPDIR"]
        return shell

    @staticmethod
    def as_root(host, script):
        command = ["ssh", f"root@{host}", script]
        return subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True, timeout=DEADLINE
        ).stdout

    def close(self):
        shutil.rmtree(self.folder, ignore_errors=True)
