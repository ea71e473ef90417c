"""Under `srun rankrun`, the tasks of a node share one agent, and still behave as srun's tasks."""

import json
import signal

import pytest
from fake_gpus import FakeGpus
from harness import ON_SITE, json_lines, wait_until
from launching import IDLE, Report, await_output, mpi_job, python
from slurm_jobs import WHERE, ranks_in, run_job, with_gpus

namespaces = pytest.mark.namespaces
SRUN = ["srun", "-N2", "--ntasks-per-node=2"]


def script(text):
    return ["rankrun", "sh", "-c", text]


def wait_for(name):
    return f"until [ -e {name} ]; do sleep 0.05; done"


def step_of(login):
    steps = login.run("squeue", "--noheader", "--steps", "--format=%i").out.split()
    return [step for step in steps if step[-1].isdigit()][-1]


@pytest.mark.parametrize("options", [[], ["--timeout", "9m"]], ids=["independent", "managed"])
def test_each_task_has_its_own_streams(login, options):
    command = ["rankrun", *options, "sh", "-c", "echo out $RANK; printf 'err %s' $RANK >&2"]
    assert sorted(login.run(*SRUN, "-l", *command).out.splitlines()) == [f"{n}: out {n}" for n in range(4)]
    login.run(*SRUN, "-o", "o.%t", "-e", "e.%t", *command)
    for n in range(4):
        assert [(login.folder / f"{kind}.{n}").read_text() for kind in "oe"] == [f"out {n}\n", f"err {n}"]


def test_output_is_whole_before_a_task_exits(login):
    login.run(*SRUN, "-o", "o.%t", *script("head -c $((RANK + 1))000000 /dev/zero"))
    assert [(login.folder / f"o.{n}").stat().st_size for n in range(4)] == [n * 10**6 for n in range(1, 5)]


@pytest.mark.parametrize(
    ("option", "own", "readers"),
    [
        ("--input=all", "", range(4)),
        ("--input=3", "", [3]),
        ("--input=all", "-n 1", [0]),
        ("--input=3", "-n 1", [3]),
        ("--input=1 --ntasks-per-node=1", "-n 1", [1]),
    ],
)
def test_stdin_goes_where_srun_sends_it(login, option, own, readers):
    command = ["rankrun", *own.split(), "sh", "-c", "sed s/^/$RANK/"]
    job = login.run("sh", "-c", 'echo hi | "$@"', "-", *SRUN, *option.split(), *command)
    assert sorted(job.out.split()) == [f"{n}hi" for n in readers]


@pytest.mark.parametrize("mpi", ["none", "pmix"])
@pytest.mark.parametrize("layout", ["-N2 -n5 -m cyclic", "-n4 -m arbitrary -w node2,node1,node1,node2"])
def test_ranks_are_numbered_as_slurms_tasks(login, layout, mpi):
    show = "echo $SLURM_PROCID $SLURM_LOCALID $SLURM_NODEID $SLURM_GTIDS $(hostname)"
    ours = "echo $RANK $LOCAL_RANK $SLURM_NODEID $SLURM_GTIDS $(hostname); pmix-client >&2"
    step = f"srun --mpi={mpi} -l {layout}"
    job = run_job(
        login,
        "salloc",
        "-w node[1-2] -n8 -m cyclic",
        (
            f"unset ${{!SLURM_NTASKS*}} SLURM_NPROCS; {step} sh -c '{show}' >plain; "
            f"{step} rankrun sh -c '{ours}'"
        ),
    )
    assert sorted(job.out.splitlines()) == sorted((login.folder / "plain").read_text().splitlines())
    assert f"size {len(job.out.splitlines())} " in job.err


def test_each_task_may_have_its_own_program_variables_and_folder(login):
    (login.folder / "sub").mkdir()
    (login.folder / "tasks").write_text(
        f"0 rankrun {mpi_job('openmpi')}\n1 ./one.sh\n2-3 rankrun -x A=%t ./show.sh\n"
    )
    (login.folder / "one.sh").write_text("#!/bin/sh\ncd sub; A=own rankrun ../show.sh 7>seven\n")
    (login.folder / "show.sh").write_text(
        f"#!/bin/sh\necho $A ${{PWD##*/sub}}; [ $A != own ] || echo kept >&7; exec {mpi_job('openmpi')}\n"
    )
    for name in "one.sh", "show.sh":
        (login.folder / name).chmod(0o755)
    lines = sorted(login.run(*SRUN, "--multi-prog", "tasks").out.splitlines())
    assert lines == [f"2 {login.folder}", f"3 {login.folder}", "own", "size 4 sum 10"]
    assert (login.folder / "sub/seven").read_text() == "kept\n"


def test_tasks_with_other_options_are_refused(login):
    job = login.run(*SRUN, "sh", "-c", "exec rankrun --timeout 1${SLURM_LOCALID}m true", code=125)
    assert "gave rankrun different options" in job.err


@pytest.mark.parametrize("present", [0, 1])
def test_a_task_that_does_not_run_rankrun_is_named(login, present):
    line = f"[ $SLURM_PROCID != {present} ] && sleep 2 || rankrun --startup-timeout 1s $0 true"
    job = login.run("srun", "-N1", "-n2", "sh", "-c", line, "-q", code=125)
    assert f"task {1 - present} did not start rankrun" in job.err and "--passthrough" in job.err
    login.run("srun", "-N1", "-n2", "sh", "-c", line, "--passthrough")


@pytest.mark.parametrize("mpi", ["none", "pmix"])
def test_tasks_may_run_rankrun_again_and_again(login, mpi):
    line = "for n in 1 2 3; do rankrun pmix-client && rankrun sleep 0.$SLURM_PROCID || exit; done"
    assert login.run(*SRUN, f"--mpi={mpi}", "sh", "-c", line).out == "size 4 sum 10\n" * 3


@pytest.mark.parametrize("failing", ["0", "3", "[01]", "[23]"])
def test_independent_tasks_outlive_a_failed_one_and_keep_their_codes(login, failing):
    job = login.start(
        *SRUN,
        *script(f"case $RANK in {failing}) exit 1$RANK;; esac; {wait_for('go')}; echo done; exit $RANK"),
    )
    failed = [int(digit) for digit in failing.strip("[]")]
    wait_until(
        lambda: all(f"task {n}: Exited with exit code 1{n}" in job.err for n in failed), "srun's lines"
    )
    assert "the other tasks are left to srun" in job.err
    (login.folder / "go").touch()
    assert job.finish(10 + failed[-1]).out == "done\n" * (4 - len(failed))
    assert all(f"task {n}: Exited with exit code {n}" in job.err for n in {1, 2, 3} - set(failed))
    wait_until(lambda: not login.pids(), "the job's processes to end")


@pytest.mark.parametrize(("tasks", "failing"), [(2, 0), (2, 1), (4, 0), (4, 3)])
def test_kill_on_bad_exit_ends_the_step_after_the_rank_is_named(login, tasks, failing):
    rank = f"[ $RANK = {failing} ] && echo bad input >&2 && exit 3; exec sleep 600"
    job = login.run("srun", "-K", "-N2", f"--ntasks-per-node={tasks // 2}", *script(rank), code=None)
    assert job.returncode != 0 and f"rankrun: rank {failing} on" in job.err and "    bad input" in job.err


def test_wait_ends_the_step_after_the_first_nodes_only_task(login):
    job = login.run("srun", "--wait=1", "-N2", *script("[ $RANK = 0 ] || exec sleep 600"), code=None)
    assert "First task exited" in job.err


def test_a_rank_that_only_lost_its_peer_is_not_the_one_named(login):
    rank = "case $RANK in 0) echo Connection reset by peer >&2; touch lost; exit 1;; "
    rank += f"3) {wait_for('lost')}; sleep 0.3; exit 4;; esac; exec sleep 600"
    job = login.run(*SRUN, "-K", *script(rank), code=None)
    assert "rankrun: rank 3 on" in job.err and "rankrun: rank 0" not in job.err


@pytest.mark.parametrize(("mode", "code"), [("abort", 42), ("crash-once", 137)])
def test_a_failed_mpi_rank_ends_the_job(login, mode, code):
    job = login.run(*SRUN, "rankrun", mpi_job("openmpi"), mode, code=code)
    assert "rankrun: rank 3 on" in job.err and "stopped the other" in job.err


@pytest.mark.parametrize("failing", ["3", "[01]"])
def test_ranks_do_not_wait_for_one_that_failed_before_mpi_began(login, failing):
    rank = f"case $RANK in {failing}) exit 3;; esac; {wait_for('go')}; exec pmix-client"
    job = login.start(*SRUN, *script(rank))
    wait_until(lambda: "Exited with exit code 3" in job.err, "the failure")
    (login.folder / "go").touch()
    assert job.finish(None).returncode != 0 and "ranks wait" in job.err


def test_a_rank_that_fails_after_finalizing_leaves_the_others_alone(login):
    rank = f"pmix-client; [ $RANK = 2 ] && exit 3; {wait_for('go')}; echo done"
    job = login.start(*SRUN, *script(rank))
    wait_until(lambda: "task 2: Exited with exit code 3" in job.err, "the failure")
    (login.folder / "go").touch()
    assert job.finish(3).out.count("done") == 3


def test_a_program_has_as_long_as_it_likes_after_a_warning_signal(login):
    rank = (
        f"trap 'echo saving; {wait_for('go')}; echo saved; exit 75' TERM; echo up; while :; "
        "do sleep 0.1 & wait; done"
    )
    job = await_output(login.start(*SRUN, *script(rank)), "up", 4)
    login.run("scancel", "--signal=TERM", step_of(login))
    await_output(job, "saving", 4)
    login.run("sleep", 6)  # longer than the default --grace
    (login.folder / "go").touch()
    assert job.finish(75).out.count("saved") == 4 and "rankrun:" not in job.err


@pytest.mark.parametrize("policy", ["restart", "continue"])
def test_failure_policies(login, policy):
    rank = (
        "[ $RANKRUN_ATTEMPT$RANK = 01 ] && kill -KILL $$; echo $RANKRUN_ATTEMPT; "
        "[ $0$RANKRUN_ATTEMPT != restart0 ] || sleep 600"
    )
    job = login.run(*SRUN, "rankrun", "--on-failure", policy, "sh", "-c", rank, policy)
    assert job.out.count("1") == 4 if policy == "restart" else job.out == "0\n" * 3


@pytest.mark.parametrize("policy", ["shrink", "respawn"])
def test_the_librarys_failure_policies(login, policy):
    report = Report(login)
    bench = ["rankrun-bench", "recovery", "--seconds", 40 if ON_SITE else 5, "--json"]
    job = await_output(
        login.start("srun", "-w", "node1", "-n3", "rankrun", "--on-failure", policy, *report.option, *bench),
        "\n",
    )
    login.run(
        "srun",
        "--overlap",
        "--jobid",
        step_of(login).split(".")[0],
        "-n1",
        "kill",
        "-KILL",
        report.pids(3)[1],
    )
    assert json_lines(job.finish().out)[-1]["ranks"] == (2 if policy == "shrink" else 3)


def test_ps_and_stacks_show_every_rank(login):
    job = await_output(login.start(*SRUN, "rankrun", *IDLE), "up", 4)
    ranks = json.loads(login.run("rankrun-info", "ps", "--json").out)["ranks"]
    assert [rank["rank"] for rank in ranks] == [0, 1, 2, 3] and all(rank["pid"] for rank in ranks)
    assert "ranks 0-3" in login.run("rankrun-info", "stacks").out
    job.terminate()
    job.finish(None)


@namespaces
@pytest.mark.parametrize("request_", ["--gpus-per-node=3", "--gpus-per-task=1"])
def test_a_bad_gpu_fails_its_rank(login, request_):
    gpus = FakeGpus(login.folder)
    rank = "echo $RANKRUN_ATTEMPT$RANK $CUDA_VISIBLE_DEVICES up; [ $RANKRUN_ATTEMPT = 1 ] || exec sleep 600"
    step = ["srun", "-N1", "-n2", request_, "rankrun", "--on-failure", "restart", "--min-ranks", 1]
    job = await_output(login.start(*step, "sh", "-c", rank, env=gpus.env), "up", 2)
    gpus.xid(1, 79)
    later = sorted(line for line in job.finish().out.splitlines() if line[0] == "1")
    assert later == (["10 0 up", "11 2 up"] if "node" in request_ else ["10 0 up"])
    assert "rank 1 on" in job.err and "lost GPU 1" in job.err


@namespaces
@pytest.mark.parametrize("victim", ["$SLURM_TASK_PID", "$PPID"], ids=["front", "shim"])
def test_a_killed_task_takes_only_its_own_rank_along(login, victim):
    rank = (
        f"[ $RANK = 0 ] && {{ setsid sleep 600 & kill -KILL {victim}; sleep 600; }}; "
        f"{wait_for('go')}; echo done"
    )
    job = login.start(*SRUN, *script(rank))
    wait_until(lambda: "rank 0 on node1" in job.err, "the message")
    (login.folder / "go").touch()
    assert job.finish(None).out == "done\n" * 3 and job.returncode != 0
    login.assert_nothing_left()


@namespaces
def test_independent_tasks_outlast_an_outage(login, cluster):
    job = login.start(
        *SRUN, *script(f"echo up; {wait_for('go')}; echo done"), env={"RANKRUN_LINK_TIMEOUT": "1s"}
    )
    await_output(job, "up", 4)
    with cluster.partition("node2"):
        wait_until(lambda: "lost launcher 1" in job.err, "the time-out")
    (login.folder / "go").touch()
    assert job.finish().out.count("done") == 4


def test_an_mpi_that_needs_slurms_own_plugin_keeps_it(login):
    """The variables are those of Slurm's plugin for Cray's MPI."""
    cray = "export PALS_APID=7 PMI_CONTROL_PORT=9 PMI_SHARED_SECRET=s PMI_RANK=$SLURM_PROCID"
    show = "echo $PALS_APID $PMI_CONTROL_PORT $PMI_SHARED_SECRET $PMI_RANK ${PMI_FD-none}"
    job = login.run("srun", "-n2", "sh", "-c", f"{cray}; exec rankrun sh -c '{show}'")
    assert sorted(job.out.splitlines()) == ["7 9 s 0 none", "7 9 s 1 none"]


@namespaces
@pytest.mark.parametrize("code", [0, 3])
def test_what_a_rank_leaves_running_is_left_to_slurm(login, code):
    """This Slurm waits for whatever holds a task's output."""
    job = login.run(
        *SRUN, "rankrun", "bash", "-c", f"exec > >(sleep 1; cat); echo result; exit {code}", code=code
    )
    assert job.out == "result\n" * 4
    login.assert_nothing_left()


def test_ranks_that_an_abort_with_code_0_stops_have_not_succeeded(login):
    rank = "[ $RANK = 0 ] && echo cmd=abort exitcode=0 >&$PMI_FD; exec sleep 600"
    assert "aborted" in login.run(*SRUN, "rankrun", "bash", "-c", rank, code=143).err


@namespaces
def test_mpich_5_does_not_wait_in_shared_memory_for_a_rank_that_never_came(login):
    job = login.run("srun", "-N1", "-n2", *script(f"[ $RANK = 1 ] || exec {mpi_job('mpich5')}"), code=125)
    assert "rank 1 on" in job.err and "without joining" in job.err


@pytest.mark.parametrize("name", ["ALRM", "XCPU", "ABRT", "40"])
def test_any_signal_reaches_the_program_once(login, name):
    number = int(name) if name.isdigit() else signal.Signals[f"SIG{name}"].value
    rank = (
        f"import os, signal, time\nsignal.signal({number}, lambda *_: os.write(1, b'got\\n'))\n"
        "os.write(1, b'up\\n')\n"
    )
    rank += "while not os.path.exists('go'): time.sleep(0.05)"
    job = await_output(login.start(*SRUN, "rankrun", *python(rank)), "up", 4)
    login.run("scancel", f"--signal={number}", step_of(login))
    await_output(job, "got", 4)
    (login.folder / "go").touch()
    assert job.finish().out.count("got") == 4


def test_srun_sees_a_crash_as_a_crash(login):
    assert "task 0: Segmentation fault" in login.run("srun", "-n1", *script("kill -SEGV $$"), code=139).err


@pytest.mark.parametrize(
    ("step", "gpus"),
    [("-n2 --gpus-per-task=2", [2, 2]), ("-n1 --gpus-per-node=4", [4]), ("-n2 --gpus-per-node=4", [2, 2])],
)
def test_a_task_keeps_the_gpus_that_slurm_gave_it(login, step, gpus):
    job = with_gpus(login).run("srun", "-N1", *step.split(), "rankrun", WHERE)
    ranks = ranks_in(job.out)
    assert [len(rank.gpus) for rank in ranks] == gpus and len(
        {gpu for rank in ranks for gpu in rank.gpus}
    ) == 4


@pytest.mark.parametrize("gone", [0, 1])
def test_nobody_waits_for_a_task_that_has_exited(login, gone):
    line = f"[ $SLURM_PROCID = {gone} ] && exit 3; exec rankrun true"
    assert (
        "a task has exited without starting rankrun"
        in login.run("srun", "-N1", "-n2", "sh", "-c", line, code=125).err
    )


def test_a_program_in_the_working_folder_is_found_as_by_srun(login):
    (login.folder / "app.sh").write_text("#!/bin/sh\necho ran\n")
    (login.folder / "app.sh").chmod(0o755)
    assert login.run("srun", "-n1", "rankrun", "app.sh").out == "ran\n"
