"""Fixtures for the tests of what ranks talk to."""

import os

import pytest
from harness import require


@pytest.fixture(params=["own-pmix", "pmix6"])
def rankrun(request):
    """The launcher on the PMIx library that it was built with, and on PMIx 6. Ranks keep their own."""
    if request.param == "own-pmix":
        return ["rankrun"]
    prefix = os.environ.get("RANKRUN_TEST_PMIX6")
    require(prefix, "PMIx 6 in RANKRUN_TEST_PMIX6")
    return ["env", f"LD_LIBRARY_PATH={prefix}/lib", "rankrun", "-x", "LD_LIBRARY_PATH="]
