"""Fixtures for the tests that look at jobs."""

import pytest


@pytest.fixture
def sh(sh):
    """With no configuration, squeue would ask DNS for one; with an empty one it fails at once."""
    sh.env["SLURM_CONF"] = "/dev/null"
    return sh
