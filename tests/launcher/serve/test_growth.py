"""What a launcher holds does not grow with the PMIx programs, restarts and fences that it has served."""

import os
import re
from pathlib import Path

import pytest
from harness import SANITIZED
from launching import Report, await_output, parent_of, start_launchers

SLACK = 400  # KiB
# The rank stops here twice, so that its launcher can be measured.
PAUSE = 'pause() { echo "paused $1"; until [ -e go-$1 ]; do sleep 0.01; done; }; '


def growth(sh, job, report):
    """By how many descriptors, KiB of memory and files node 0's agent grows between the two pauses."""
    samples = []
    for stop in (1, 2):
        await_output(job, f"paused {stop}")
        agent = parent_of([e["pid"] for e in report.events("rank_started") if e["rank"] == 0][-1])
        memory = int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{agent}/status").read_text())[1])
        files = len(list(sh.tmpdir.rglob("*")))
        samples.append([len(os.listdir(f"/proc/{agent}/fd")), 0 if SANITIZED else memory, files])
        (sh.folder / f"go-{stop}").touch()
    job.finish()
    print("before and after:", samples)
    return [after - before for before, after in zip(*samples, strict=True)]


def test_a_rank_may_run_more_pmix_programs_than_there_are_descriptors(sh, rankrun):
    loop = "for i in $(seq 200); do pmix-client || exit; done"
    job = sh.run("sh", "-c", 'ulimit -n 256; exec "$@"', "sh", *rankrun, "-n", 2, "sh", "-c", loop)
    assert (job.out, job.err) == ("size 2 sum 3\n" * 200, "")


@pytest.mark.slow
def test_connects(sh, rankrun):
    report = Report(sh)
    rank = PAUSE + "run() { for i in $(seq $1); do pmix-client; done; }; run 50; pause 1; run 1000; pause 2"
    job = sh.start(*rankrun, "-n", 1, *report.option, "sh", "-ec", rank)
    descriptors, memory, files = growth(sh, job, report)
    assert descriptors <= 2 and files == 0
    assert memory < SLACK + 1000 * 1.5  # the library keeps a record of each client


@pytest.mark.slow
def test_restarts(sh, rankrun):
    report = Report(sh)
    rank = PAUSE + "pmix-client; case $RANKRUN_ATTEMPT in 20) pause 1;; 320) pause 2; exit;; esac; exit 1"
    policy = ["--on-failure", "restart", "--max-failures", 1000]
    job = sh.start(*rankrun, "-n", 2, *policy, *report.option, "sh", "-c", rank)
    descriptors, memory, files = growth(sh, job, report)
    assert descriptors <= 4 and files == 0
    # PMIx 4.2's records of clients keep their job's description alive, which is as large as the machine.
    assert memory < SLACK or rankrun == ["rankrun"]


def test_fences(sh, rankrun):
    report = Report(sh)
    rank = PAUSE + "pmix-client fences 100; pause 1; pmix-client fences 1000; pause 2"
    jobs = start_launchers([sh] * 2, "--total", 4, *report.option, "sh", "-ec", rank, launcher=rankrun)
    descriptors, memory, files = growth(sh, jobs[0], report)
    assert descriptors <= 8 and files == 0
    # PMIx 4.2 itself loses six copies of a rank's 10 KB in each fence.
    assert memory < (1000 * 62 if rankrun == ["rankrun"] else 2 * SLACK)
