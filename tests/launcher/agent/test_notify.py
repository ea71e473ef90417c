"""--notify runs a command for each failure, restart, dropped node and the job's end."""

import os
import shlex
import signal

import pytest
from harness import json_lines, wait_until
from launching import IDLE, Report, await_output, parent_of, start_launchers

TELL = ["--notify", "sh -c 'cat >>told'"]
FAILS_ONCE = ["--on-failure", "restart", "sh", "-c", "[ $RANK$RANKRUN_ATTEMPT != 10 ]"]


def told(shell):
    path = shell.folder / "told"
    return json_lines(path.read_text()) if path.exists() else []


def events(shell):
    return [line["event"] for line in told(shell)]


def test_the_command_gets_the_lines_of_the_report_in_order(sh):
    report = Report(sh)
    sh.run("rankrun", "-n", 2, *TELL, *report.option, *FAILS_ONCE)
    assert events(sh) == ["rank_failed", "job_restarted", "job_ended"]
    assert told(sh) == [line for line in report.events() if line["event"] in events(sh)]
    sh.assert_nothing_left()


def test_no_shell_runs_and_the_arguments_stay_out_of_the_report(sh):
    report = Report(sh)
    (sh.folder / "tell").write_text('#!/bin/sh\necho "$RANKRUN_JOB_ID $*" >told\necho noise\n')
    (sh.folder / "tell").chmod(0o755)
    job = sh.run("rankrun", "--notify", "./tell $HOME ; https://chat.invalid/T0/xyz", *report.option, "true")
    start = report.events("job_started")[0]
    assert (sh.folder / "told").read_text() == f"{start['job_id']} $HOME ; https://chat.invalid/T0/xyz\n"
    assert start["options"][:2] == ["--notify", "./tell ***"] and job.out + job.err == ""


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("sh -c 'echo no route >&2; exit 6'", "for job_ended exited with code 6: no route"),
        ("./missing", "will fail"),
        ("sh -c 'kill -9 0'", "for rank_failed exited with code 137"),
        ("sh -c 'setsid sleep 600 & kill -9 $PPID'", ""),
        ("sh -c 'setsid sleep 600 &'", ""),
        pytest.param("yes", "for job_ended was killed after 10 s", marks=pytest.mark.slow),
    ],
)
def test_a_bad_command_does_not_harm_the_job(sh, command, said):
    job = sh.run("rankrun", "-n", 2, "--notify", command, *FAILS_ONCE)
    assert said in job.err and job.out == ""
    if "PPID" not in command:
        sh.assert_nothing_left()


def test_a_slow_command_holds_up_neither_the_restart_nor_the_next_command(sh):
    report = Report(sh)
    wait = "sh -c 'cat >>told; until [ -e go ]; do sleep .01; done'"
    job = sh.start("rankrun", "-n", 2, "--notify", wait, *report.option, *FAILS_ONCE)
    wait_until(lambda: len(told(sh)) == 3, "all three commands")
    assert report.wait("job_ended")[0]["code"] == 0
    (sh.folder / "go").touch()
    assert "--notify" not in job.finish().err


def test_a_signal_ends_the_wait_for_the_command(sh):
    job = sh.start("rankrun", "--notify", "sh -c 'cat >>told; sleep 600'", "true")
    wait_until(lambda: told(sh), "the command")
    job.send_signal(signal.SIGINT)
    assert "stopped waiting for the --notify commands" in job.finish(None).err
    sh.assert_nothing_left()


def test_the_command_outlives_the_signals_that_slurm_sends_to_every_process(sh):
    job = sh.run("rankrun", "--notify", "sh -c 'kill -USR1 0; kill -TERM 0; cat >>told'", "true")
    assert events(sh) == ["job_ended"] and job.err == ""


def test_a_failure_of_many_ranks_is_told_once(sh):
    sh.run("rankrun", "-n", 4, "--stall-timeout", "0.5", *TELL, "sleep", 600, code=124)
    assert events(sh) == ["rank_failed", "job_ended"]


@pytest.mark.parametrize(
    ("victim", "number", "code"),
    [("front", signal.SIGTERM, 143), ("front", signal.SIGKILL, 137), ("agent", signal.SIGKILL, 125)],
)
def test_the_end_is_told_when_rankrun_is_killed(sh, victim, number, code):
    report = Report(sh)
    job = sh.start("rankrun", *TELL, *report.option, *IDLE)
    agent = parent_of(report.pids(1)[0])
    os.kill(job.pid if victim == "front" else agent, number)
    job.finish(None)
    sh.assert_nothing_left()
    assert [(line["event"], line["code"]) for line in told(sh)] == [("job_ended", code)]


def test_a_new_leader_goes_on_telling(sh):
    rank = ["sh", "-c", "[ $RANKRUN_ATTEMPT = 1 ] || { echo up $PPID; exec sleep 600; }"]
    policy = ["--on-failure", "restart", "--failover", "--min-ranks", 2]
    jobs = start_launchers([sh] * 3, "-n", 1, *policy, *TELL, *rank)
    agents = [int(await_output(job, "\n").out.split()[1]) for job in jobs]
    os.kill(agents[0], signal.SIGKILL)
    for job in jobs[1:]:
        job.finish()
    assert events(sh) == ["node_dropped", "rank_failed", "job_restarted", "job_ended"]


def test_in_an_allocation_a_dropped_node_is_told_once(login):
    check = ["--node-check", "sh -c '[ $(hostname) != node2 ]'", "--spare-nodes", 1]
    login.run("salloc", "-N3", "rankrun", *check, *TELL, *FAILS_ONCE)
    assert events(login) == ["node_dropped", "rank_failed", "job_restarted", "job_ended"]
    assert told(login)[0]["host"] == "node2"


@pytest.mark.parametrize("tasks", ["-n2", "-n4"])
def test_under_srun_a_failure_is_told_once(login, tasks):
    login.run("srun", "-N2", tasks, "rankrun", *TELL, "sh", "-c", "[ $RANK != 1 ] || exit 3", code=3)
    assert [(line["event"], line["code"]) for line in told(login)] == [("rank_failed", 3), ("job_ended", 3)]


def test_only_the_leader_of_a_torchrun_job_tells_its_end(login):
    line = "rankrun-torchrun --nnodes 3 --rdzv-backend c10d --rdzv-endpoint node1 --no-python"
    rank = ["sh", "-c", "[ $RANK != 1 ]"]
    login.run("srun", "-N3", *line.split(), *rank, env={"RANKRUN_OPTIONS": shlex.join(TELL)}, code=1)
    assert events(login) == ["rank_failed", "job_ended"]


def test_a_cancelled_batch_job_is_told(login):
    line = """exec rankrun --notify "sh -c 'cat >>told'" sh -c 'touch up-$RANK; sleep 600'"""
    job = login.run("sbatch", "--parsable", "-N2", "--wrap", line).out.strip()
    wait_until(lambda: len(list(login.folder.glob("up-*"))) == 2, "the ranks")
    login.run("scancel", job)
    wait_until(lambda: not login.run("squeue", "-h").out, "the job to end")
    assert [(line["event"], line["code"]) for line in told(login)] == [("job_ended", 143)]


def test_a_job_that_slurm_kills_while_it_saves_is_told(login):
    rank = """sh -c 'trap "" TERM; touch up-$RANK; sleep 600'"""
    line = f"""exec rankrun --grace 90s --notify "sh -c 'cat >>told'" {rank}"""
    job = login.run("sbatch", "--parsable", "-N2", "--wrap", line).out.strip()
    wait_until(lambda: len(list(login.folder.glob("up-*"))) == 2, "the ranks")
    login.run("scancel", job)
    wait_until(lambda: not login.run("squeue", "-h").out, "the job to end")
    assert events(login)[0] == "job_stopping" and "SIGTERM from Slurm" in told(login)[0]["detail"]


def test_a_job_that_cannot_start_is_told(ssh_login):
    ssh_login.run("rankrun", "-H", "node1,nowhere.invalid", *TELL, "true", code=125)
    (end,) = told(ssh_login)
    assert end["code"] == 125 and "nowhere.invalid" in end["detail"]


def test_a_job_that_does_not_fit_its_allocation_is_told(login):
    login.run("salloc", "-N1", "rankrun", "-N", 2, *TELL, "true", code=125)
    assert "this allocation has 1 node" in told(login)[0]["detail"]
