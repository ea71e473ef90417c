"""Fixtures for the tests that look at jobs."""

import copy

import pytest


@pytest.fixture
def sh(sh):
    """With no configuration, squeue would ask DNS for one; with an empty one it fails at once."""
    sh.env["SLURM_CONF"] = "/dev/null"
    return sh


@pytest.fixture
def asker(login):
    """Another shell on the login node. That node shares this host's processes, among which are other tests' jobs."""
    apart = copy.copy(login)
    apart.prefix = [*login.prefix, "unshare", "--pid", "--fork", "--mount-proc"]
    return apart
