"""What MPI and PMIx programs ask for after their start: locality, ranks, names, groups, news of deaths."""

import os
import signal

import pytest
from fake_gpus import FakeGpus
from harness import require, wait_until
from launching import Report, await_output, dynamic, parent_of, start_launchers

SPAWNING = ["openmpi", "openmpi5", "mpich5"]  # Debian's MPICH 4 cannot, under its own launcher either


def on_two_launchers(sh, *arguments, code=0, **options):
    jobs = start_launchers([sh] * 2, *arguments, **options)
    for job in jobs:
        job.finish(code)
    return sorted("".join(job.out for job in jobs).splitlines()), jobs[0].err


@pytest.mark.parametrize("mpi", ["openmpi", "openmpi5"])
def test_ranks_know_what_they_share(sh, mpi):
    two_cores = sh.run("hwloc-calc", "package:0.core:0-1", "--taskset").out.strip()
    job = sh.run("taskset", two_cores, "rankrun", "-n", 2, *dynamic(mpi, "locality"))
    assert "socket size 2 sum 3\n" in job.out


@pytest.mark.parametrize("mpi", SPAWNING)
def test_spawned_ranks_are_reported_and_tagged(sh, mpi):
    report = Report(sh)
    (sh.folder / "sub").mkdir()
    (sh.folder / "logs").mkdir()
    (sh.folder / "logs/job-9-rank-0.out").touch()
    job = sh.run(
        "rankrun", "-n", 1, "--tag-output", "--output-dir", "logs", *report.option, *dynamic(mpi, "spawn", 2)
    )
    assert sorted(job.out.splitlines()) == [
        "[0] children size 3 sum 6",
        "[1:0] grandchildren size 3 sum 6",
        "[1:0] in sub",
    ]
    assert [(e["job"], e["ranks"], e["parent_job"]) for e in report.events("job_spawned")] == [
        (1, 2, 0),
        (2, 1, 1),
    ]
    for kind in "rank_started", "rank_exited":
        assert sorted((e.get("job", 0), e["rank"]) for e in report.events(kind)) == [
            (0, 0),
            (1, 0),
            (1, 1),
            (2, 0),
        ]
    assert "in sub" in (sh.folder / "logs/job-1-rank-0.out").read_text()
    assert not (sh.folder / "logs/job-9-rank-0.out").exists()
    sh.assert_nothing_left()


def test_spawned_ranks_take_the_free_gpus(sh):
    report = Report(sh)
    gpus = FakeGpus(sh.folder, 3)
    job = sh.run("rankrun", "-n", 1, *report.option, *dynamic("openmpi", "spawn", 2), env=gpus.env)
    assert [e["gpus"] for e in report.events("rank_started")] == ["0", "1", "2", "0"]
    assert job.err == "rankrun: spawned ranks share GPUs with other ranks, since too few are free\n"


@pytest.mark.parametrize("mpi", ["openmpi5", "mpich5"])
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["spawn-missing"], "/missing': No such file"),
        (["spawn", 1, "elsewhere"], "no launcher of this job is on 'elsewhere'"),
    ],
)
def test_a_spawn_that_cannot_be_done_is_the_callers_error(sh, mpi, arguments, cause):
    job = sh.run("rankrun", "-q", "-n", 1, *dynamic(mpi, *arguments), code=None)
    assert job.returncode not in (0, 125) and "rank 0 could not spawn a job: " in job.err and cause in job.err
    sh.assert_nothing_left()


@pytest.mark.parametrize("victim", ["parent", "child", "agent"])
def test_killing_any_process_leaves_nothing(sh, victim):
    report = Report(sh)
    job = await_output(
        sh.start("rankrun", "-n", 1, *report.option, *dynamic("openmpi", "spawn-idle", 2)), "up", 3
    )
    parent, _, child = [event["pid"] for event in report.wait("rank_started", 3)]
    os.kill({"parent": parent, "child": child, "agent": parent_of(child)}[victim], signal.SIGKILL)
    job.finish(125 if victim == "agent" else 137)
    assert ("rank 1 of spawned job 1 on" in job.err) == (victim == "child")
    sh.assert_nothing_left()


def test_a_spawned_ranks_failure_restarts_the_job(sh):
    report = Report(sh)
    job = sh.start(
        "rankrun", "-n", 1, "--on-failure", "restart", *report.option, *dynamic("openmpi", "spawn-idle", 1)
    )
    await_output(job, "up", 2)
    os.kill(report.wait("rank_started", 2)[1]["pid"], signal.SIGKILL)
    await_output(job, "up", 4).terminate()
    job.finish(143)
    assert [(e.get("job"), e["attempt"]) for e in report.events("rank_started")] == [
        (None, 0),
        (1, 0),
        (None, 1),
        (2, 1),
    ]


@pytest.mark.parametrize("mpi", ["openmpi5", "mpich5"])
def test_sessions(sh, mpi):
    assert on_two_launchers(sh, "--total", 3, *dynamic(mpi, "session")) == (
        ["all size 3 sum 6", "part size 2 sum 3"],
        "",
    )


def test_names_queries_and_groups(sh):
    assert on_two_launchers(sh, "--total", 3, "pmix-client", "names") == (["size 3 sum 6"], "")


def test_names_queries_and_groups_on_pmix_6(sh):
    newer = {"LD_LIBRARY_PATH": require(os.environ.get("RANKRUN_TEST_PMIX6"), "PMIx 6") + "/lib"}
    assert on_two_launchers(sh, "--total", 3, "pmix-client", "names", env=newer) == (["size 3 sum 6"], "")


def test_a_group_that_the_library_cannot_make_is_explained(sh):
    # The first client decides which library serves.
    job = sh.run(
        "rankrun",
        "-q",
        "-n",
        3,
        "sh",
        "-c",
        'pmix-client && exec "$@"',
        "sh",
        *dynamic("openmpi5", "session"),
        code=None,
    )
    assert job.returncode != 0 and "PMIx_Group_construct" in job.err and "needs libpmix 5" in job.err


def test_ulfm_outlives_a_rank(sh):
    lines, err = on_two_launchers(sh, "-n", 2, "--on-failure", "continue", *dynamic("openmpi5", "ulfm"))
    assert lines == ["after size 3 sum 6", "before size 4 sum 10"] and "going on with 3 ranks" in err


def test_ulfm_outlives_a_launcher(sh):
    first, second = start_launchers(
        [sh] * 2, "--total", 3, "--on-failure", "continue", *dynamic("openmpi5", "ulfm", "wait")
    )
    await_output(second, "up").kill()
    assert first.finish().out == "before size 3 sum 6\nafter size 2 sum 3\n"
    sh.assert_nothing_left()


@pytest.mark.parametrize(
    ("rank", "code", "words"),
    [
        ("[ $RANK != 1 ] || kill -9 $$; exec pmix-client", 125, "ranks wait in a fence for rank 1"),
        ("kill -PIPE $$; echo survived >&2", 0, "survived"),
        ("exec pmix-client abort", 42, "aborted with code 42"),
        ("[ $RANK != 1 ] || exit 7", 7, "the other ranks went on to their end"),
        ("[ $RANK != 1 ] || kill -9 $$", 0, "going on with 2 ranks"),
    ],
)
def test_what_continue_makes_of_other_programs(sh, rank, code, words):
    assert words in sh.run("rankrun", "-n", 3, "--on-failure", "continue", "sh", "-c", rank, code=code).err


def test_continue_ends_a_fence_that_waits_for_a_lost_launcher(sh):
    rank = "echo up; [ $RANK = 0 ] && exec pmix-client; exec sleep 600"
    first, second = start_launchers([sh] * 2, "-n", 1, "--on-failure", "continue", "sh", "-c", rank)
    await_output(second, "up").kill()
    assert "wait in a fence for those that were lost" in first.finish(125).err


def test_the_launcher_holds_nothing_of_jobs_that_are_over(sh):
    report = Report(sh)
    spawn = r"""for i in $(seq 30); do
            printf 'mcmd=spawn\nnprocs=2\nexecname=pmix-client\nendcmd\n' >&$PMI_FD; read -u $PMI_FD
            until [ $(grep -c rank_[e]xited "$0") = $((2 * i)) ]; do sleep 0.01; done
        done
        echo up; exec sleep 600"""
    job = await_output(
        sh.start(
            "rankrun", "-n", 1, "--output-dir", "logs", *report.option, "bash", "-c", spawn, report.path
        ),
        "up",
    )
    agent = parent_of(report.events("rank_started")[0]["pid"])
    assert job.out.count("size 2 sum 3") == 30
    wait_until(lambda: len(os.listdir(f"/proc/{agent}/fd")) < 60, "the descriptors to be closed")
    wait_until(lambda: not list(sh.tmpdir.glob("*/pmix-0-[1-9]*")), "the folders to be removed")
