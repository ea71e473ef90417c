"""The fixtures of every end-to-end test."""

import collections
import contextlib
import getpass
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import BUILD, DEADLINE, ON_SITE, OTHER_UID, Shell, Site, require, shared_cluster, wait_until

pytest.register_assert_rewrite("originals")


TIER = os.environ.get("RANKRUN_TEST_TIER", "all")  # scripts/test sets it to quick, usual or all


def pytest_collection_modifyitems(config, items):
    seen = collections.Counter()

    def is_in_tier(item):
        seen[item.function] += 1
        sample = item.get_closest_marker("sampled")
        if item.get_closest_marker("slow") or (sample and (seen[item.function] - 1) % sample.args[0]):
            return False
        return TIER != "quick" or not {"cluster", "ssh_cluster"} & set(item.fixturenames)

    if TIER != "all":
        left_out = [item for item in items if not is_in_tier(item)]
        config.hook.pytest_deselected(items=left_out)
        items[:] = [item for item in items if item not in left_out]


@pytest.hookimpl(trylast=True)
def pytest_sessionfinish(session, exitstatus):
    """Leaves nothing behind, unless a test has failed."""
    if exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED and TIER != "all":
        session.exitstatus = exitstatus = pytest.ExitCode.OK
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
def cluster(request):
    with contextlib.closing(Site()) if ON_SITE else shared_cluster(request.session) as running:
        yield running


@pytest.fixture
def login(cluster):
    """A shell on the Slurm cluster's login node. A job of N nodes gets the first N."""
    with contextlib.closing(cluster.shell()) as shell:
        # Slurm passes over a node on which an earlier test's job is still ending.
        ending = ["squeue", "--noheader", "--states=completing"]
        wait_until(lambda: not shell.run(*ending).out, "earlier jobs to end", 2 * DEADLINE)
        yield shell
        shell.run("scancel", f"--user={getpass.getuser()}")


@pytest.fixture(scope="session")
def ssh_cluster(cluster):
    require(shutil.which("sshd", path="/usr/sbin"), "sshd")
    return cluster


@pytest.fixture
def ssh_login(ssh_cluster):
    """Root's shell on the login node of a cluster whose hosts also run sshd."""
    with contextlib.closing(ssh_cluster.shell()) as shell:
        yield shell
