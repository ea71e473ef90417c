"""The 30 black-box scenarios of tools/scenarios.py."""

import sys

from harness import SOURCE


def test_all_scenarios_pass(sh):
    job = sh.run(sys.executable, SOURCE / "tests/tools/scenarios.py", "rankrun -n {n}", limit=400)
    assert job.out.endswith("30 passed, 0 failed\n")
