"""Fixtures that only the placement tests use."""

import json

import pytest
from fake_gpus import FakeGpus


@pytest.fixture
def gpus(tmp_path):
    return FakeGpus(tmp_path, 4)


@pytest.fixture
def dry_run(sh):
    """Gives the ranks that rankrun plans, and checks that it has nothing to say."""

    def ranks(*arguments, env=None):
        done = sh.run("rankrun", "--dry-run", "--json", *arguments, "true", env=env)
        assert done.err == ""
        return json.loads(done.out)["ranks"]

    return ranks


@pytest.fixture
def info(sh):
    def report(*arguments, env=None):
        return json.loads(sh.run("rankrun-info", *arguments, "--json", env=env).out)

    return report
