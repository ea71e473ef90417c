"""On the emulated site: ranks' real CPUs and memory, under Slurm's binding and cgroups."""

import pytest
from fake_gpus import FakeGpus
from harness import json_lines
from launching import await_output, bench, dynamic, mpi_job
from slurm_jobs import WHERE, is_near, per_host, ranks_in, with_gpus

EXCLUSIVE = ["salloc", "-N2", "--exclusive", "rankrun"]


def test_an_exclusive_job_needs_no_flag(login):
    with_gpus(login)
    assert login.run(*EXCLUSIVE, mpi_job("openmpi")).out == "size 8 sum 36\n"
    results = json_lines(login.run(*EXCLUSIVE, *bench("allreduce", "--bytes", 1024, "--iterations", 5)).out)
    assert [(result["ranks"], result["verified"]) for result in results] == [(8, True)]

    ranks = ranks_in(login.run(*EXCLUSIVE, WHERE).out)
    assert per_host(ranks) == {"node1": 4, "node2": 4} and all(map(is_near, ranks))
    assert [(rank.gpus, rank.cpus) for rank in ranks] == [
        ([gpu], {2 * gpu, 2 * gpu + 1}) for gpu in range(4)
    ] * 2


@pytest.mark.parametrize("forking", [[], ["--passthrough"]], ids=["shared", "passthrough"])
@pytest.mark.parametrize(
    "step",
    [
        "--ntasks-per-node=4 -c2",
        "--ntasks-per-node=4 -c2 --distribution=block:block",
        "--ntasks-per-node=2 -c2",
        "--ntasks-per-node=4 --exclusive --cpu-bind=sockets",
        "--ntasks-per-node=4 --exclusive --cpu-bind=map_cpu:6,0,4,2",
        "--ntasks-per-node=1 -c8 --cpu-bind=mask_cpu:0xc0",
    ],
)
def test_each_task_gets_a_gpu_near_its_cores(login, step, forking):
    one = ["rankrun", "--gpus-per-rank", 1, *forking]
    job = with_gpus(login).run("srun", "-N1", "--gpus-per-node=4", *step.split(), *one, WHERE)
    ranks = ranks_in(job.out)
    assert all(map(is_near, ranks)) and len({rank.gpus[0] for rank in ranks}) == len(ranks)
    assert "not near" not in job.err


@pytest.mark.parametrize("forking", [[], ["--passthrough"]], ids=["shared", "passthrough"])
def test_a_rank_that_stays_remote_is_mentioned_once(login, forking):
    step = ["srun", "-N1", "-n4", "-c2", "--gpus=4", "--cpu-bind=map_cpu:0,1,2,4"]
    job = with_gpus(login).run(*step, "rankrun", *forking, WHERE)
    assert [is_near(rank) for rank in ranks_in(job.out)] == [True, True, False, True]
    assert job.err.count("not near") == 1 and "rank 2 on" in job.err


@pytest.mark.parametrize(("flags", "warnings"), [([], 1), (["--gres-flags=allow-task-sharing"], 0)])
def test_the_warning_about_hidden_gpus_comes_only_where_they_are_hidden(login, flags, warnings):
    job = with_gpus(login).run("srun", "-N1", "-n2", "--gpus-per-task=1", *flags, "rankrun", WHERE)
    assert len({rank.gpus[0] for rank in ranks_in(job.out)}) == 2 and job.err.count("NVLink") == warnings


@pytest.mark.parametrize(
    ("quota", "ranks", "threads"), [("max", 1, 4), (100000, 1, 1), (250000, 1, 2), (300000, 2, 1)]
)
def test_threads_stay_within_a_cpu_quota(login, cluster, quota, ranks, threads):
    group = "/sys/fs/cgroup/quota"
    script = (
        f"mkdir -p {group}/inner; echo {quota} 100000 >{group}/cpu.max; echo $$ >{group}/inner/cgroup.procs"
    )
    cluster.as_root("node1", "echo +cpu >/sys/fs/cgroup/cgroup.subtree_control")
    job = login.run("sh", "-ec", f'ssh root@node1 "{script}"; exec rankrun -n {ranks} {WHERE}')
    assert [rank.threads for rank in ranks_in(job.out)] == [threads] * ranks


def test_open_mpi_knows_which_ranks_share_a_socket(login):
    job = with_gpus(login).run("salloc", "-N1", "--exclusive", "rankrun", *dynamic("openmpi", "locality"))
    assert sorted(job.out.splitlines()) == ["numa size 2 sum 3"] * 2 + ["socket size 2 sum 3"] * 2


def test_tasks_with_hidden_gpus_share_memory_and_know_their_sockets(login):
    step = ["srun", "-N2", "--ntasks-per-node=4", "-c2", "--gpus-per-task=1", "rankrun"]
    assert with_gpus(login).run(*step, mpi_job("openmpi"), "shared").out == "size 8 sum 36\n4 share memory\n"
    ranks = ranks_in(login.run(*step, WHERE).out)
    assert len({(rank.host, *rank.gpus) for rank in ranks}) == 8 and all(
        len(rank.cpus) == 2 for rank in ranks
    )


def test_a_gpu_that_only_one_task_can_see_is_watched(login):
    gpus = FakeGpus(login.folder)
    for gpu in range(4):
        gpus.set(gpu, device=f"/dev/nvidia{gpu}")
    step = ["srun", "-N1", "-n4", "--gpus-per-task=1", "rankrun", "--on-failure", "abort"]
    job = await_output(login.start(*step, "sh", "-c", f"{WHERE}; exec sleep 600", env=gpus.env), "rank", 4)
    gpus.lose(ranks_in(job.out)[3].gpus[0])
    assert "rank 3 on" in job.finish(125).err and "lost GPU" in job.err
