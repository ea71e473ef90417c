"""The signal that tells the ranks to save reaches them, whenever it comes."""

import signal

import pytest
from harness import wait_until
from launching import await_output

SAVES = "trap 'echo saved $RANK; exit 75' USR1; touch up-$RANK; while :; do sleep .01; done"
RESTART = ["--on-failure", "restart", "--no-restart-on", "75", "--grace", "10m"]
# The first attempt's rank 0 fails, and its rank 1 is slow to stop. In the second, rank 1 is slow to start.
SLOW_TO_STOP = f"""
if [ $RANKRUN_ATTEMPT = 0 ]; then
    [ $RANK = 0 ] && {{ until [ -e first ]; do sleep .01; done; exit 3; }}
    trap : USR1; trap 'touch stopping; until [ -e go ]; do sleep .01; done; exit' TERM
    touch first; while :; do sleep .01; done
fi
[ $RANK = 0 ] || until grep -q "saved 0" log; do sleep .01; done
{SAVES}
"""


def submit(login, script, *options):
    (login.folder / "job").write_text(f"#!/bin/sh\n{script}\n")
    return login.run("sbatch", "--parsable", "-o", "log", *options, "job").out.strip()


def log_at_the_end(login):
    wait_until(lambda: not login.run("squeue", "-h").out, "the job to end")
    return (login.folder / "log").read_text()


@pytest.mark.parametrize(
    ("header", "options"),
    [("#SBATCH -t 60 --signal=USR1@60", ""), ("#SBATCH --signal\tR:10  # soon", ""), ("", "--requeue-on 76")],
)
def test_in_a_batch_job_of_one_node(login, header, options):
    (login.folder / "saves").write_text(SAVES)
    job = submit(login, f"{header}\nrankrun {options} sh saves", "-N1", "-n1")
    wait_until((login.folder / "up-0").exists, "the rank")
    login.run("scancel", "--signal=USR1", job)
    assert "saved 0" in log_at_the_end(login)


def test_a_job_whose_shell_is_warned_needs_no_step(login):
    submit(login, "#SBATCH --signal=B:USR1@60\nexec rankrun -v --requeue-on 75 true", "-N1")
    assert "local mode" in log_at_the_end(login)


def test_a_job_that_can_have_no_step_is_told_so(login):
    submit(login, "#SBATCH --signal=USR1@60\nCUDA_VISIBLE_DEVICES=0 rankrun true", "-N1", "--gres=gpu:2")
    assert "only with --signal=B:" in log_at_the_end(login)


@pytest.mark.parametrize("launch", ["", "srun -n2 -N1", "srun -n2 -N2"])
def test_while_the_ranks_stop_for_a_restart(login, launch):
    (login.folder / "rank").write_text(SLOW_TO_STOP)
    job = submit(
        login, f"{launch} rankrun {' '.join(RESTART)} sh rank", "-N2" if "N1" not in launch else "-N1", "-n2"
    )
    wait_until((login.folder / "stopping").exists, "the restart")
    login.run("scancel", "--signal=USR1", job)
    wait_until(lambda: "have missed SIGUSR1" in (login.folder / "log").read_text(), "the notice")
    (login.folder / "go").touch()
    log = log_at_the_end(login)
    assert "saved 0" in log and "saved 1" in log and "code 75 is final" in log, log


def test_while_a_node_is_checked(sh):
    check = "sh -c 'echo $$ >check; until [ -e go ]; do sleep .01; done'"
    job = sh.start("rankrun", "-n", 1, *RESTART, "--node-check", check, "sh", "-c", SAVES)
    pid = wait_until(
        lambda: (sh.folder / "check").exists() and (sh.folder / "check").read_text(), "the check"
    )
    sh.run("kill", "-USR1", pid.strip(), job.pid)  # Slurm may signal every process
    wait_until(lambda: "have missed SIGUSR1" in job.err, "the notice")
    (sh.folder / "go").touch()
    assert job.finish(75).out == "saved 0\n" and "dropped" not in job.err


def test_before_a_rank_has_its_handler(sh):
    rank = f"[ $RANKRUN_ATTEMPT = 1 ] || {{ echo importing; exec sleep 600; }}; {SAVES}"
    job = await_output(sh.start("rankrun", "-n", 1, *RESTART, "sh", "-c", rank), "importing")
    job.send_signal(signal.SIGUSR1)
    assert job.finish(75).out == "importing\nsaved 0\n"


def test_a_default_does_not_limit_the_time_to_save_under_srun(login):
    (login.folder / "rank").write_text(
        "trap 'sleep 7 & wait $!; echo saved; exit' TERM; touch up-$RANK; while :; do sleep .01; done"
    )
    job = submit(login, "RANKRUN_OPTIONS='--notify true' srun rankrun sh rank", "-N2")
    wait_until(lambda: len(list(login.folder.glob("up-*"))) == 2, "the ranks")
    login.run("scancel", "--signal=TERM", job)
    assert log_at_the_end(login).count("saved") == 2
