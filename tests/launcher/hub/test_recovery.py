"""--on-failure, with real deaths of ranks, GPUs and nodes."""

import contextlib
import os
import signal

import pytest
from fake_gpus import FakeGpus
from harness import json_lines, wait_until
from launching import Report, await_output, bench, mpi_job, start_launchers


def start(sh, *options, ranks=5, seconds=2, **keywords):
    """A job whose first epoch has done an allreduce, its report, and its ranks' pids."""
    report = Report(sh)
    command = bench("recovery", "--seconds", seconds)
    job = sh.start("rankrun", "-n", ranks, *report.option, *options, *command, **keywords)
    return await_output(job, '"epoch"'), report, report.pids(ranks)


def sizes(*jobs):
    """The ranks of each epoch that did an allreduce; all sums must have been right."""
    lines = sorted((line for job in jobs for line in json_lines(job.out)), key=lambda line: line["epoch"])
    assert all(line["verified"] for line in lines)
    return [line["ranks"] for line in lines]


@pytest.mark.parametrize("victims", [[0], [3], [0, 1]])
def test_shrink(sh, victims):
    job, report, pids = start(sh, "--on-failure", "shrink")
    for victim in victims:
        os.kill(pids[victim], signal.SIGKILL)
    assert sizes(job.finish())[-1] == 5 - len(victims)
    assert sorted(report.failures()) == [(victim, "signal") for victim in victims]
    assert report.events("epoch")[-1]["members"] == [rank for rank in range(5) if rank not in victims]
    sh.assert_nothing_left()


def test_shrink_after_a_hang(sh):
    job, report, pids = start(sh, "--on-failure", "shrink", "--hang-timeout", "1s", seconds=3)
    os.kill(pids[2], signal.SIGSTOP)
    assert sizes(job.finish()) == [5, 4] and report.failures() == [(2, "hang")]
    sh.assert_nothing_left()


def test_a_hang_under_abort_is_124(sh):
    job, _, pids = start(sh, "--hang-timeout", "1s", ranks=2, seconds=600)
    os.kill(pids[1], signal.SIGSTOP)
    assert "rank 1 " in job.finish(124).err and "--hang-timeout" in job.err


def test_a_program_without_the_library_is_never_silent(sh):
    sh.run("rankrun", "-n", 2, "--hang-timeout", "50ms", "sleep", "0.5")


def test_respawn(sh):
    job, report, pids = start(sh, "--on-failure", "respawn", seconds=3)
    os.kill(pids[0], signal.SIGKILL)
    assert sizes(job.finish()) == [5, 5] and report.events("epoch")[-1]["members"] == [0, 1, 2, 3, 4]
    assert [rank for rank, pid in report.pids(6).items() if pid != pids[rank]] == [0]


@pytest.mark.parametrize("mpi", ["openmpi", "mpich"])
def test_restart_reruns_an_mpi_binary(sh, mpi):
    show = '[ $RANK != 0 ] || echo $RANKRUN_ATTEMPT $PMIX_NAMESPACE $MASTER_PORT $RRUN_COORD_DIR; exec "$@"'
    job = sh.run(
        "rankrun", "-n", 3, "--on-failure", "restart", "sh", "-c", show, "sh", mpi_job(mpi), "crash-once"
    )
    first, second, result = job.out.splitlines()
    assert result == "size 3 sum 6" and (first[0], second[0]) == ("0", "1")
    assert not set(first.split()) & set(second.split())
    sh.assert_nothing_left()


def test_giving_up_after_too_many_failures(sh):
    report = Report(sh)
    script = """up=up$RANKRUN_ATTEMPT
        if [ $RANK = 0 ]; then trap 'echo saving $RANKRUN_ATTEMPT; exit' USR1; touch $up; sleep 600 & wait; fi
        until [ -e $up ]; do sleep 0.01; done; exit $((10 + RANKRUN_ATTEMPT))"""
    options = ["--on-failure", "restart", "--max-failures", 2, "--save-signal", "USR1", *report.option]
    job = sh.run("rankrun", "-n", 2, *options, "sh", "-c", script, code=12)
    summary = job.err.partition("every failure, in order:")[2]
    assert (
        all(f"exited with code {code}" in summary for code in (10, 11, 12)) and "--max-failures 2" in job.err
    )
    assert "--max-failures 2" in report.events("job_ended")[0]["detail"]
    assert job.out == "saving 2\n" and report.failures() == [(1, "exit")] * 3


def test_giving_up_under_min_ranks(sh):
    job, _, pids = start(sh, "--on-failure", "shrink", "--min-ranks", 3, ranks=3, seconds=600)
    os.kill(pids[1], signal.SIGKILL)
    assert "--min-ranks is 3" in job.finish(137).err


def test_shrink_without_the_library_aborts_and_says_why(sh):
    script = "[ $RANK = 1 ] && exit 3; exec sleep 600"
    assert (
        "use the rankrun library"
        in sh.run("rankrun", "-n", 2, "--on-failure", "shrink", "sh", "-c", script, code=3).err
    )


@pytest.mark.parametrize("fault", ["lost", "xid"])
def test_a_broken_gpu_is_replaced_by_a_spare_and_can_heal(sh, fault):
    gpus, report = FakeGpus(sh.folder, 3), Report(sh)
    show = ["sh", "-c", "echo $RANKRUN_ATTEMPT $RANK $CUDA_VISIBLE_DEVICES; exec sleep 600"]
    job = sh.start("rankrun", "-n", 2, "--on-failure", "restart", *report.option, *show, env=gpus.env)

    def placed(attempt):
        lines = await_output(job, "\n", 2 * attempt + 2).out.splitlines()[2 * attempt :]
        return [gpus.indices(line.split()[2])[0] for line in sorted(lines)]

    assert placed(0) == [0, 1]
    gpus.xid(0, 13)  # the application's own doing
    gpus.lose(1) if fault == "lost" else gpus.xid(1, 79, needs_reset=True)
    assert placed(1) == [0, 2] and report.failures() == [(1, "gpu")]
    gpus.heal(1)
    report.wait("gpu_healed")
    gpus.lose(2)
    assert placed(2) == [0, 1] and [event["gpu"] for event in report.events("gpu_failed")] == [1, 2]


@pytest.mark.parametrize("crashes_first", [False, True])
def test_a_respawned_rank_takes_a_spare_gpu(sh, crashes_first):
    gpus = FakeGpus(sh.folder, 3)
    job, report, pids = start(sh, "--on-failure", "respawn", ranks=2, seconds=3, env=gpus.env)
    gpus.lose(1)
    if crashes_first:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pids[1], signal.SIGKILL)
    assert sizes(job.finish()) == [2, 2] and report.failures() == [(1, "gpu")]
    assert [(event["rank"], event["gpus"]) for event in report.events("rank_started")] == [
        (0, "0"),
        (1, "1"),
        (1, "2"),
    ]


def test_a_lost_gpu_under_abort_is_125(sh):
    gpus = FakeGpus(sh.folder, 2)
    job = await_output(sh.start("rankrun", "sh", "-c", "echo up; exec sleep 600", env=gpus.env), "up", 2)
    gpus.lose(1)
    assert "lost GPU 1" in job.finish(125).err


@pytest.mark.parametrize("victim", ["rank", "launcher"])
def test_shrink_under_slurm(login, cluster, victim):
    report = Report(login)
    options = ["--total", 6, "--on-failure", "shrink", *report.option]
    job = await_output(
        login.start("salloc", "-N3", "rankrun", *options, *bench("recovery", "--seconds", 3)), "epoch"
    )
    pid = report.pids(6)[5]
    target = pid if victim == "rank" else f"$(ps -o ppid= -p {pid})"
    cluster.shell("node3", like=login).run("sh", "-c", f"kill -KILL {target}")
    assert sizes(job.finish()) == [6, 5 if victim == "rank" else 4]


def test_restart_under_slurm_needs_no_new_step(login):
    script = "echo $SLURM_STEP_ID; [ $RANK$RANKRUN_ATTEMPT != 10 ] && exec pmix-client >&2"
    job = login.run("salloc", "-N2", "rankrun", "--total", 2, "--on-failure", "restart", "sh", "-c", script)
    assert set(job.out.split()) == {"0"} and "size 2 sum 3" in job.err


@pytest.mark.slow
def test_shrink_survives_a_partition_and_the_cut_off_side_stops(login, cluster):
    report = Report(login)
    shells = [cluster.shell(f"node{number}", like=login) for number in (1, 2, 3)]
    arguments = ["-n", 2, "--on-failure", "shrink", *report.option, *bench("recovery", "--seconds", 4)]
    jobs = start_launchers(shells, *arguments, env={"RANKRUN_LINK_TIMEOUT": "2s"})
    await_output(jobs[0], "epoch")
    with cluster.partition("node2"):
        assert "lost launcher 0" in jobs[1].finish(125).err
        assert sizes(jobs[0].finish(), jobs[2].finish()) == [6, 4]
    assert report.failures() == [(2, "node"), (3, "node")]
    login.assert_nothing_left()


def test_restart_goes_on_without_a_lost_launcher(sh):
    script = "echo $RANKRUN_ATTEMPT; [ $RANKRUN_ATTEMPT = 0 ] && exec sleep 600; exec pmix-client"
    jobs = start_launchers([sh] * 3, "-n", 2, "--on-failure", "restart", "--min-ranks", 4, "sh", "-c", script)
    wait_until(lambda: all(job.out == "0\n0\n" for job in jobs), "the first attempt")
    jobs[1].kill()
    assert jobs[0].finish().out.endswith("size 4 sum 10\n") and jobs[2].finish().out == "0\n0\n1\n1\n"


@pytest.mark.parametrize(
    ("source", "second", "notices"),
    [("<input", "b\nc\n", 0), ("< <(cat input)", "", 1)],
    ids=["file", "pipe"],
)
def test_stdin_after_a_restart(sh, source, second, notices):
    (sh.folder / "input").write_text("a\nb\nc\n")
    rank = "cat >read-$RANKRUN_ATTEMPT; [ $RANKRUN_ATTEMPT = 1 ]"
    job = sh.run("bash", "-c", f"{{ read a; rankrun -n 1 --on-failure restart sh -c '{rank}'; }} {source}")
    assert [(sh.folder / f"read-{attempt}").read_text() for attempt in (0, 1)] == ["b\nc\n", second]
    assert job.err.count("cannot be wound back") == notices
