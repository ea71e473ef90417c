"""A training job that is killed again and again ends with the weights of one that is not.

RANKRUN_TEST_KILLS is the number of kills in each job, by default 2.
"""

import os
import random
import signal

import pytest
from harness import free_port, json_lines, require, wait_until
from launching import PROGRAMS, Report

pytestmark = pytest.mark.slow
KILLS = int(os.environ.get("RANKRUN_TEST_KILLS", 2))
STEPS = 10 * KILLS + 5
RESTART = ["rankrun", "-n", 2, "--on-failure", "restart", "--max-failures", KILLS]


def train(sh, line, program, kills=0, interpreters=0):
    """Returns the weights, the job's messages, and the processes of the attempts after the first."""
    python = require(os.environ.get("RANKRUN_TEST_FRAMEWORKS"), "RANKRUN_TEST_FRAMEWORKS") + "/bin/python"
    (sh.folder / "state").unlink(missing_ok=True)
    report, choice = Report(sh), random.Random(kills + interpreters)
    command = [PROGRAMS / program, STEPS]
    job = sh.start(
        *line,
        "--verbose",
        *report.option,
        *([python] if line[0] == "rankrun" else []),
        *command,
        env={"PATH": f"{os.path.dirname(python)}:{sh.env['PATH']}"},
    )
    for attempt in range(kills):
        pids = report.pids(2 * attempt + 2)
        # The ranks are stopped after a random step, so that they cannot finish while the interpreters import.
        steps = choice.randrange(2, 6)
        wait_until(lambda: job.out.count(f'"pid": {pids[0]},') >= steps, "the steps", 180)  # noqa: B023
        for pid in pids.values():
            os.kill(pid, signal.SIGSTOP)
        wait_until(lambda: is_ready(job.err, interpreters), "the waiting interpreters", 180)  # noqa: B023
        os.kill(pids[choice.randrange(2)], signal.SIGKILL)
    job.finish(limit=180)
    weights = [line["weights"] for line in json_lines(job.out) if "weights" in line]
    assert len(weights) == 2 and weights[0] == weights[1]
    return (
        weights[0],
        job.err,
        [event["pid"] for event in report.events("rank_started") if event["attempt"] > 0],
    )


def is_ready(said, interpreters):
    """Whether that many have caught up since the latest start."""
    lines = said.rpartition("started rank")[2].splitlines()
    return len({line.partition(", with")[0] for line in lines if "is waiting as" in line}) >= interpreters


@pytest.mark.parametrize("program", ["ddp_steps.py", "lightning_steps.py"])
def test_the_weights_are_the_same(sh, program):
    undisturbed, _, _ = train(sh, RESTART, program)
    assert train(sh, RESTART, program, KILLS)[0] == undisturbed
    weights, said, pids = train(sh, [*RESTART, "--warm-restart"], program, KILLS, interpreters=2)
    assert weights == undisturbed and "leaves" not in said
    assert any(f"is waiting as pid {pid}," in said for pid in pids), said


def test_torchruns_store_is_warm_too(sh):
    line = ["rankrun-torchrun", "--nproc-per-node=2", "--max-restarts=1", f"--master-port={free_port()}"]
    _, said, pids = train(sh, [*line, "--warm-restart"], "ddp_steps.py", 1, interpreters=3)
    assert len(pids) == 2 and "torch's store is waiting" in said and "leaves" not in said
