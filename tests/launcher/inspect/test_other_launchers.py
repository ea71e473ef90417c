"""rankrun-info on jobs that rankrun has not started, on one host."""

import json
import os
import shutil
import signal
import sys

import pytest
from containers import apptainer, tool
from harness import prefix_in, require, wait_until
from launching import IDLE, PROGRAMS, await_output, python
from looking import SOON, TORCH_FAULTS, Watched, faulty, functions, why

NAP = "import time\ndef nap(): time.sleep(600)\nprint('up', flush=True)\nnap()"


def framework(name):
    return prefix_in("RANKRUN_TEST_FRAMEWORKS") + f"/bin/{name}"


def torchrun(size):
    return [framework("torchrun"), "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", size]


def ask(sh, command, process):
    return json.loads(sh.run("rankrun-info", command, "--json", "--pid", process.pid).out)


@pytest.mark.sampled(4)
@pytest.mark.parametrize("mpi", ["openmpi", "mpich", "openmpi5", "mpich5"])
def test_mpirun(sh, mpi):
    program = faulty(mpi, "read", 2)
    launcher = (
        f"{prefix_in('RANKRUN_TEST_' + {'openmpi5': 'OMPI5', 'mpich5': 'MPICH5'}[mpi])}/bin/mpirun"
        if "5" in mpi
        else f"mpirun.{mpi}"
    )
    options = ["--oversubscribe"] if "openmpi" in mpi else []
    process = await_output(sh.start(launcher, *options, "-n", 3, *program), "at step 3", 3)
    (job,) = ask(sh, "jobs", process)["jobs"]
    assert (job["ranks"], job["nodes"], job["command"][0]) == (3, 1, str(program[0]))
    assert job["job_id"] in sh.run("rankrun-info", "jobs").out
    assert [rank["rank"] for rank in ask(sh, "ps", process)["ranks"]] == [0, 1, 2]
    assert why(sh, job["job_id"], *SOON)[:2] == ("hang", [2])
    assert "only ps, stacks and why" in sh.run("rankrun-info", "signal", "KILL", job["job_id"], code=125).err


@pytest.mark.slow
@pytest.mark.parametrize("outer", [[], ["rankrun", "-n", 1]], ids=["alone", "under-rankrun"])
def test_torchrun(sh, outer):
    process = sh.start(*outer, *torchrun(3), TORCH_FAULTS[1], "worker", 1)
    await_output(process, "at step 3", 3)
    assert [job["ranks"] for job in ask(sh, "jobs", process)["jobs"]] == [3]
    assert [rank["rank"] for rank in ask(sh, "ps", process)["ranks"]] == [0, 1, 2]
    verdict = why(sh, "--pid", process.pid, *SOON)
    assert verdict[:2] == ("hang", [1]) and "in a DataLoader worker" in verdict.evidence


@pytest.mark.slow
def test_a_rank_that_has_exited_is_named(sh):
    process = await_output(sh.start(*torchrun(3), TORCH_FAULTS[1], "exit", 2), "at step 3", 3)
    verdict = why(sh, "--pid", process.pid, *SOON)
    assert verdict[:2] == ("hang", [2]) and "has exited" in verdict.evidence


@pytest.mark.slow
@pytest.mark.parametrize("how", ["lightning", "spawn"])
def test_ranks_that_a_script_starts_itself(sh, how):
    process = await_output(sh.start(framework("python"), PROGRAMS / "own_ranks.py", how), "up", 3)
    verdict = why(sh, "--pid", process.pid, *SOON)
    assert verdict[:2] == ("hang", [1]) and "load_shard" in verdict.evidence


@pytest.mark.parametrize("wrapper", ["uv", "apptainer", "bwrap"])
def test_stacks_show_the_program_behind_a_wrapper(sh, wrapper):
    require(shutil.which("py-spy"), "py-spy")
    words = {
        "uv": lambda: [framework("uv"), "run", "--offline", "--no-project", "--python", sys.executable],
        "apptainer": lambda: apptainer(sh, "--pid"),
        "bwrap": lambda: [tool("bwrap"), "--dev-bind", "/", "/", "--unshare-all", "--proc", "/proc"],
    }[wrapper]()
    job = Watched(sh, "-n", 2, *words, *python(NAP)).until("up")
    assert [(group["ranks"], "nap" in functions(group)) for group in job.groups()] == [([0, 1], True)]


def test_a_job_in_a_user_namespace_is_found(sh):
    become = ["unshare", "--map-user=77", "--map-group=77", "rankrun"]
    assert "up" in Watched(sh, "-n", 1, *IDLE, launcher=become).until("up").info("tail").out


def test_a_helper_with_a_copy_of_the_rank_is_no_rank(sh):
    rank = "RANK=$PMI_RANK WORLD_SIZE=2 sleep 600 & echo up; exec tail -f /dev/null"
    process = await_output(sh.start("mpirun.mpich", "-n", 2, "sh", "-c", rank), "up", 2)
    wait_until(lambda: [job["command"][0] for job in ask(sh, "jobs", process)["jobs"]] == ["tail"], "one job")


def test_a_process_without_ranks_counts_as_one(sh):
    process = await_output(sh.start("sh", "-c", "mkfifo pipe; echo up; cat pipe"), "up")
    assert why(sh, "--pid", process.pid, *SOON)[:2] == ("hang", [0])


def test_where_tracing_is_forbidden_proc_tells(sh):
    process = await_output(sh.start("mpirun.mpich", "-n", 2, *faulty("mpich", "read", 1)), "at step 3", 2)
    shown = sh.run("refuse-syscall", "ptrace", "rankrun-info", "stacks", "--pid", process.pid)
    assert "tracing is forbidden" in shown.err and "sleeping in the kernel's " in shown.out


def test_secrets_in_a_command_are_masked(sh):
    process = await_output(sh.start("mpirun.mpich", "-n", 2, *python(NAP), "--api-key", "hunter2"), "up", 2)
    assert ask(sh, "jobs", process)["jobs"][0]["command"][-2:] == ["--api-key", "***"]


def test_another_users_job_cannot_be_seen(sh, other_user):
    theirs = await_output(other_user.start("mpirun.mpich", "-n", 2, *IDLE), "up", 2)
    mine = await_output(sh.start("mpirun.mpich", "-n", 2, *IDLE), "up", 2)
    my_id = ask(sh, "jobs", mine)["jobs"][0]["job_id"]
    assert my_id not in other_user.run("rankrun-info", "jobs", env={"SLURM_CONF": "/dev/null"}).out
    for shell, process in (sh, theirs), (other_user, mine):
        assert (
            "no process of yours" in shell.run("rankrun-info", "stacks", "--pid", process.pid, code=125).err
        )


@pytest.mark.slow
def test_a_probe_that_stops_answering_is_not_taken_for_the_end_of_the_job(sh):
    job = await_output(sh.start(*IDLE), "up", 1)
    watch = await_output(sh.start("rankrun-info", "ps", "--watch", "--json", "--pid", job.pid), "ranks", 1)
    probe = int(sh.run("pgrep", "-P", watch.pid).out)
    os.kill(probe, signal.SIGSTOP)
    try:
        assert "cannot look at job" in watch.finish(125).err
    finally:
        os.kill(probe, signal.SIGKILL)
