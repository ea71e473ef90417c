"""Pauses and outages under the default time-outs, and the return of a launcher that was given up.

Each fault lasts a set time. The jobs of a test run side by side, so that they wait it out together.
"""

import contextlib
import signal
import time

import pytest
from faults import PATIENT, attempt, await_starts, finish_all, paused, starts, struck, tree_of
from harness import wait_until
from launching import Report, start_launchers, state_of

RESTART = ["--on-failure", "restart"]
QUICK = {"RANKRUN_LINK_TIMEOUT": "2s"}


def job_of(sh, name, count, *options, **more):
    meet = ["-d", sh.folder / name, "--interface", "lo"]
    return start_launchers([sh] * count, "-n", 1, *options, *PATIENT, meet=meet, **more)


@pytest.mark.slow
def test_under_the_default_policy_a_pause_is_mentioned_and_touches_no_rank(sh):
    jobs = [await_starts(job_of(sh, f"meet{victim}", 2), 2) for victim in (0, 1)]
    with paused(jobs[0][0]), paused(jobs[1][1]):
        for victim, job in enumerate(jobs):
            other = job[1 - victim]
            wait_until(lambda other=other: other.err or other.poll(), "the notice")
            assert f"launcher {victim} on" in other.err and "has been silent for 30 s" in other.err
            assert len(tree_of(other.pid)) > 2 and "T" not in map(state_of, tree_of(other.pid))
    for victim, job in enumerate(jobs):
        wait_until(lambda other=job[1 - victim]: "answers again" in other.err, "the next notice")
    finish_all(sh, jobs[0] + jobs[1])
    assert [starts(job) for job in jobs] == [attempt(0, 2)] * 2


@pytest.mark.slow
def test_under_a_recovery_policy_a_pause_of_20_seconds_does_no_harm(sh):
    policies = [RESTART, [*RESTART, "--failover"], ["--on-failure", "respawn"]]
    cases = [(policy, victim) for policy in policies for victim in (0, 1)]
    jobs = [job_of(sh, f"meet{i}", 3, "--spare-nodes", 1, *policy) for i, (policy, _) in enumerate(cases)]
    with contextlib.ExitStack() as stack:
        for job, (_, victim) in zip(jobs, cases, strict=True):
            stack.enter_context(paused(await_starts(job, 2)[victim]))
        time.sleep(20)
    for job in jobs:
        finish_all(sh, job)
        assert starts(job) == attempt(0, 2) and not any(each.err for each in job)


@pytest.mark.slow
def test_the_starter_may_pause_too(ssh_cluster, ssh_login):
    lines = [["rankrun", "-H", "node1,node2", "-n", 1, *policy, *PATIENT] for policy in ([], RESTART)]
    jobs = await_starts([ssh_login.start(*line) for line in lines], 4)
    with struck(ssh_cluster, ssh_login, "login", "frozen"):
        time.sleep(20)
    finish_all(ssh_login, jobs)
    assert [starts([job]) for job in jobs] == [attempt(0, 2)] * 2


@pytest.mark.slow
@pytest.mark.parametrize("host", ["node1", "node2"])
def test_an_outage_of_20_seconds_does_no_harm_over_ssh(ssh_cluster, ssh_login, host):
    policies = [[], RESTART, [*RESTART, "--failover"]]
    lines = [["rankrun", "-H", "node1,node2,node3", "-n", 1, *policy, *PATIENT] for policy in policies]
    jobs = await_starts([ssh_login.start(*line) for line in lines], 9)
    with ssh_cluster.partition(host):
        time.sleep(20)
    finish_all(ssh_login, jobs)
    assert [(starts([job]), job.err) for job in jobs] == [(attempt(0, 3), "")] * 3


def test_the_option_sets_the_time_out_for_all_launchers(sh):
    meet = ["rankrun", "-N", 2, "-d", "meet", "--interface", "lo", "-n", 1, "--node-rank"]
    jobs = [sh.start(*meet, 0, "--link-timeout", "1s", *PATIENT), sh.start(*meet, 1, *PATIENT)]
    with paused(await_starts(jobs, 2)[0]):
        assert "silent for 1 s" in jobs[1].finish(125).err
    jobs[0].finish(125)


def test_a_launcher_that_was_given_up_returns_as_a_spare(sh):
    report = Report(sh)
    jobs = await_starts(job_of(sh, "meet", 3, *RESTART, "--spare-nodes", 1, *report.option, env=QUICK), 2)
    with paused(jobs[1]):
        await_starts(jobs, 4)
    wait_until(lambda: "it waits as a spare" in jobs[0].err or jobs[1].poll(), "its return")
    jobs.pop().kill()
    wait_until(lambda: starts(jobs[1:]) == [(0, 1), (2, 1)] or jobs[0].poll(), "it to run the rank again")
    finish_all(sh, jobs)


@pytest.mark.parametrize("failover", [[], ["--failover"]], ids=["plain", "failover"])
def test_launchers_that_gave_node_0_up_return_to_it_or_it_to_them(sh, failover):
    jobs = await_starts(job_of(sh, "meet", 3, *RESTART, "--spare-nodes", 1, *failover, env=QUICK), 2)
    with paused(jobs[0]):
        wait_until(lambda: jobs[1].err + jobs[2].err, "them to give it up")
    await_starts(jobs, 4)
    finish_all(sh, jobs)
    last = starts(jobs)[-1][0]
    assert starts(jobs)[-2:] == attempt(last, 2) and len(set(starts(jobs))) == len(starts(jobs))


def test_a_launcher_that_thaws_after_the_end_has_the_jobs_code(sh):
    jobs = await_starts(job_of(sh, "meet", 3, *RESTART, "--spare-nodes", 1, env=QUICK), 2)
    with paused(jobs[1]):
        await_starts(jobs, 4)
        finish_all(sh, [jobs[0], jobs[2]])
    jobs[1].finish()


def test_a_job_that_is_told_to_stop_does_not_wait_out_a_silent_node(sh):
    jobs = await_starts(job_of(sh, "meet", 2), 2)
    with paused(jobs[1]):
        jobs[0].send_signal(signal.SIGINT)
        jobs[0].finish(130)  # the harness's deadline is half of the time-out
