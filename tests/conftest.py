"""The fixtures of every end-to-end test."""

import contextlib
import getpass
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import BUILD, ON_SITE, OTHER_UID, Cluster, Shell, Site, require

pytest.register_assert_rewrite("originals")


@pytest.hookimpl(trylast=True)
def pytest_sessionfinish(session, exitstatus):
    """Leaves nothing behind, unless a test has failed."""
    # Tests kill whole launchers, and any later job removes the folders of those.
    if any(Path("/dev/shm").glob("rankrun-*")):
        subprocess.run(
            [BUILD / "bin/rankrun", "--backend", "local", "-n", "1", "true"], check=False, timeout=60
        )
    folder = session.config._tmp_path_factory._basetemp
    if folder and exitstatus == 0:
        shutil.rmtree(folder, ignore_errors=True)


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    """Without this, pytest would keep a folder of its own in TMPDIR."""
    config.option.basetemp = config.option.basetemp or Path(tempfile.gettempdir()) / f"rr-tests-{os.getpid()}"


@pytest.fixture
def sh(tmp_path):
    """A shell on this host, confined to loopback."""
    with contextlib.closing(Shell(tmp_path)) as shell:
        yield shell


@pytest.fixture
def other_user(tmp_path):
    """A shell of another user on this host. It may open any file, so that it can run the build."""
    require(os.geteuid() == 0, "root, to act as a second user")
    (tmp_path / "other-user").mkdir()
    become = ["setpriv", f"--reuid={OTHER_UID}", f"--regid={OTHER_UID}", "--clear-groups"]
    become += ["--inh-caps=+dac_override", "--ambient-caps=+dac_override"]
    with contextlib.closing(Shell(tmp_path / "other-user", become)) as shell:
        yield shell


@pytest.fixture(scope="session")
def cluster():
    with contextlib.closing(Site() if ON_SITE else Cluster()) as running:
        yield running


@pytest.fixture
def login(cluster):
    """A shell on the Slurm cluster's login node."""
    with contextlib.closing(cluster.shell()) as shell:
        yield shell
        shell.run("scancel", f"--user={getpass.getuser()}")


@pytest.fixture(scope="session")
def ssh_cluster():
    require(shutil.which("sshd", path="/usr/sbin"), "sshd")
    with contextlib.closing(Cluster(SLURM_CLUSTER_SSH="1")) as running:
        yield running


@pytest.fixture
def ssh_login(ssh_cluster):
    """Root's shell on the login node of a cluster whose hosts also run sshd."""
    with contextlib.closing(ssh_cluster.shell()) as shell:
        yield shell
