"""Long orders, which launchers pass on to each other. RANKRUN_TEST_LAUNCHERS sets the size of the jobs."""

import json
import os
import re
import signal
from pathlib import Path

import pytest
from harness import SANITIZED, wait_until
from launching import Report, await_output, start_launchers

COUNT = int(os.environ.get("RANKRUN_TEST_LAUNCHERS", "12"))
SHARE = max(2**22 // COUNT**2, 2000)
MOST_COPIES = 5 if COUNT <= 64 else 8  # the start and the beats count too, and grow with the launchers
CLIENT = ["pmix-client", "bulk", SHARE, COUNT // 12]


def written_by(pid):
    return int(re.search(r"wchar: (\d+)", Path(f"/proc/{pid}/io").read_text())[1])


def test_node_0_sends_a_few_copies_of_a_fence(sh):
    rank = 'echo $PPID; "$@" && { [ $RANK != 0 ] || until [ -e done ]; do sleep .05; done; }'
    jobs = start_launchers([sh] * COUNT, "-n", 1, "sh", "-c", rank, "sh", *CLIENT[:3], COUNT // 3)
    for job in jobs:
        await_output(job, f"verified among {COUNT}")
    assert written_by(jobs[0].out.split()[0]) < MOST_COPIES * SHARE * COUNT
    (sh.folder / "done").touch()
    for job in jobs:
        job.finish()
    sh.assert_nothing_left()


@pytest.fixture
def held_fence(sh):
    """Starts a job, freezes one launcher that has sent its share, and lets the fence complete."""

    def start(victim, *options, timeout):
        last = 1 if victim == COUNT - 1 else COUNT - 1
        rank = f'echo $PPID; [ $RANK != {last} ] || until [ -e go ]; do sleep .05; done; exec "$@"'
        line = ["-n", 1, "-vv", *options, "sh", "-c", rank, "sh", *CLIENT]
        jobs = start_launchers([sh] * COUNT, *line, env={"RANKRUN_LINK_TIMEOUT": f"{timeout}s"})
        wait_until(lambda: len(re.findall(r"from \d+: Fence\b", jobs[0].err)) == COUNT - 1, "the shares")
        agent = int(await_output(jobs[victim], "\n").out.split()[0])
        os.kill(agent, signal.SIGSTOP)
        (sh.folder / "go").touch()
        if victim > 0:
            wait_until(lambda: re.search(r"to [-\d]+: Fence\b", jobs[0].err), "the end of the fence")
        return jobs, agent

    return start


def test_a_frozen_launcher_keeps_the_data_from_no_other(sh, held_fence):
    jobs, agent = held_fence(1, timeout=max(COUNT // 4, 8))
    for job in jobs[2:]:
        await_output(job, f"verified among {COUNT}")
    assert "verified" not in jobs[1].out
    os.kill(agent, signal.SIGCONT)
    assert all("verified" in job.finish().out for job in jobs)


@pytest.mark.parametrize("victim", [0, 1, COUNT // 3, COUNT - 1], ids=["hub", "root", "inner", "leaf"])
def test_a_launcher_that_is_killed_in_a_fence_ends_the_job(sh, held_fence, victim):
    jobs, agent = held_fence(victim, timeout=120)
    os.kill(agent, signal.SIGKILL)
    jobs.pop(victim).wait(60)
    assert all(f"lost launcher {victim} on" in job.finish(125).err for job in jobs)
    sh.assert_nothing_left()


def test_or_it_restarts(sh, held_fence):
    report = Report(sh)
    jobs, agent = held_fence(
        2, "--on-failure", "restart", "--min-ranks", COUNT - 1, *report.option, timeout=120
    )
    os.kill(agent, signal.SIGKILL)
    jobs.pop(2).wait(60)
    assert all(f"verified among {COUNT - 1}" in job.finish().out for job in jobs)
    assert len(report.events("job_restarted")) == 1


def test_the_hub_starts_and_ends_more_ranks_than_16_bits_count(sh):
    ranks = 512 * 129
    result = json.loads(sh.run("link-crowd", 512, 129, 16).out)
    assert (result["code"], result["started"], result["exited"]) == (0, ranks, ranks)
    assert result["sent_bytes"] < 3 * 16 * ranks


@pytest.mark.parametrize(("option", "count"), [("--total", 2**18 + 1), ("-N", 2**14 + 1)])
def test_counts_past_the_limits_are_refused(sh, option, count):
    assert str(count - 1) in sh.run("rankrun", option, count, "true", code=125).err


def test_a_product_past_the_limit_is_refused_before_any_host_is_asked(sh):
    line = ["-H", ",".join(f"node{host}.invalid" for host in range(17)), "--ssh", "false", "-n", 2**14]
    assert "more than the 262144" in sh.run("rankrun", *line, "true", code=125).err


def test_a_launcher_of_a_large_job_describes_only_its_own_ranks(sh):
    meet = ["rankrun", "-N", 2, "-d", "meet", "--interface", "lo", "--node-rank"]
    others = sh.start(*meet, 0, "-n", 4096, "true")
    last = sh.run(*meet, 1, "-n", 1, "sh", "-c", "pmix-client desert && grep VmHWM /proc/$PPID/status")
    others.finish()
    assert int(last.out.split()[1]) < 20 << 10 or SANITIZED
