"""One user's jobs on a host take free GPUs and cores first."""

import os

import pytest
from fake_gpus import FakeGpus
from harness import require, wait_until
from launching import await_output

SHOW = [
    "sh",
    "-c",
    "echo $RANK $CUDA_VISIBLE_DEVICES $(grep Cpus_allowed_list /proc/self/status) up; exec sleep 600",
]


def start(shell, env, *options):
    return shell.start("rankrun", *options, *SHOW, env=env)


def gpus_of(job, ranks=1):
    await_output(job, "up", ranks)
    return [line.split()[1] for line in sorted(job.out.splitlines())]


@pytest.fixture(params=["driver", "no driver"])
def four_gpus(request, sh):
    return FakeGpus(sh.folder).env if request.param == "driver" else {"CUDA_VISIBLE_DEVICES": "0,1,2,3"}


def test_jobs_that_start_together_get_different_gpus(sh, four_gpus):
    jobs = [start(sh, four_gpus, "-n", 1) for _ in range(4)]
    assert sorted(gpus_of(job)[0] for job in jobs) == ["0", "1", "2", "3"]
    assert gpus_of(start(sh, four_gpus, "-n", 1)) == ["0"]  # none is free


def test_named_gpus_are_kept_and_avoided(sh, four_gpus):
    assert gpus_of(start(sh, four_gpus, "-g", "0,2"), 2) == ["0", "2"]
    assert gpus_of(start(sh, four_gpus, "-g", "0")) == ["0"]
    assert gpus_of(start(sh, four_gpus, "-n", 3), 3) == ["1", "3", "2"]  # GPU 0 has two jobs
    assert gpus_of(start(sh, four_gpus), 4) == ["0", "1", "2", "3"]


def test_a_killed_job_claims_nothing(sh, four_gpus):
    assert gpus_of(start(sh, four_gpus, "-n", 1)) == ["0"]
    sh.close()
    wait_until(lambda: not sh.pids(), "the job's end")
    assert gpus_of(start(sh, four_gpus, "-n", 1)) == ["0"]


def test_jobs_with_a_number_of_cores_get_different_ones(sh):
    require(len(os.sched_getaffinity(0)) > 1, "two CPUs")
    jobs = [start(sh, {}, "-n", 1, "--cpus-per-rank", 1) for _ in range(2)]
    for job in jobs:
        await_output(job, "up")
    assert jobs[0].out != jobs[1].out


def test_two_runs_in_a_batch_job_share_out_its_gpus(login):
    script = "echo $CUDA_VISIBLE_DEVICES >> seen; until [ $(wc -l < seen) = 2 ]; do sleep 0.1; done"
    run = f"rankrun -n 1 sh -c '{script}'"
    login.run("sbatch", "--wait", "-N1", "--gres=gpu:2", "--wrap", f"{run} & {run}; wait")
    assert sorted((login.folder / "seen").read_text().split()) == ["0", "1"]


def test_jobs_inside_one_that_holds_all_gpus_avoid_each_other(sh, four_gpus):
    job = sh.start(
        "rankrun",
        "--gpus-per-rank",
        4,
        "sh",
        "-c",
        '"$@" & "$@" & "$@"',
        "-",
        "rankrun",
        "-n",
        1,
        *SHOW,
        env=four_gpus,
    )
    assert gpus_of(job, 3) == ["0", "1", "2"]


@pytest.mark.parametrize(
    ("request_", "size", "runs"),
    [
        ("--gpus-per-node=2", "--total 1", 4),
        ("--gpus-per-node=2", "-n 1", 2),
        ("--ntasks-per-node=2", "-N1 -n1", 4),
    ],
)
def test_small_runs_spread_over_an_allocation_and_a_further_one_waits(login, request_, size, runs):
    rank = "echo $(hostname) $CUDA_VISIBLE_DEVICES >> seen; until [ -e go ]; do sleep 0.1; done"
    loop = f"for n in $(seq 0 {runs}); do rankrun {size} sh -c '{rank}' & done; wait"
    job = login.start("salloc", "-w", "node[1-2]", request_, "sh", "-c", loop)
    seen = login.folder / "seen"
    wait_until(lambda: "waiting for other rankruns" in job.err, "the last run to wait")
    wait_until(lambda: seen.exists() and seen.read_text().count("\n") >= 4, "four ranks")
    gpus = [" 0", " 1"] if "gpus" in request_ else ["", ""]
    assert sorted(seen.read_text().splitlines()) == [
        node + gpu for node in ("node1", "node2") for gpu in gpus
    ]
    (login.folder / "go").touch()
    job.finish()
    assert seen.read_text().count("\n") == 4 + 4 // runs
    login.assert_nothing_left()
