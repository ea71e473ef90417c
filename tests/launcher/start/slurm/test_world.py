"""The ranks that run, and the GPUs that they get, where a job is more than one plain request."""

import contextlib
import shlex
import shutil

import pytest
from harness import ON_SITE, Cluster, wait_until
from launching import mpi_job
from slurm_jobs import WHERE, per_host, ranks_in, run_job, with_gpus
from terminal import Terminal

namespaces = pytest.mark.namespaces
BOTH = ["salloc", "sbatch"]


def test_open_mpi_in_a_batch_job_of_one_node(login):
    assert run_job(login, "sbatch", "-N1 --gpus=4", f"rankrun {mpi_job('openmpi')}").out == "size 4 sum 10\n"


@pytest.mark.parametrize(
    ("submitter", "options", "counts"),
    [
        ("srun --pty", "-N2 --gpus-per-node=2", [2, 2]),
        ("srun --pty", "-N1 --gpus=3", [3]),
        (
            "srun --label --mem=100 -c2 --gpus-per-task=1 -n1 --mpi=pmix",
            "-N2 --mem-per-cpu=50 --gres=gpu:2",
            [2, 2],
        ),
        ("srun --mem-per-cpu=50 -n1 rankrun -n 1", "-N2 -n3 --mem=200", [1, 2]),
        ("salloc -N1 --ntasks-per-node=3 --gpus-per-node=1 --mem=100", "-N2", [1, 1]),
        ("salloc -n3 --mem=100", "-N1", [1]),
        ("salloc -n1 --mem=100 : -n1 --mem=100", "-N2 --gpus-per-node=3", [3, 3]),
    ],
)
def test_nothing_is_inherited_from_the_job_that_submitted(login, submitter, options, counts):
    job = run_job(with_gpus(login), "sbatch", options, f"rankrun -q {WHERE}", inside=submitter.split())
    assert (sorted(per_host(ranks_in(job.out)).values()), job.err) == (counts, "")


def test_a_job_that_a_rank_submits_gets_defaults_of_its_own(login):
    show = "sh -c 'echo $OMP_NUM_THREADS $OMPI_MCA_btl_sm_backing_directory $RANKRUN_JOB_ID $ROLE_NAME'"
    submitter = ["rankrun", "-n", "1", "env", "ROLE_NAME=changed"]
    job = run_job(login, "sbatch", "-N1", f"rankrun --cpus-per-rank 1 {show}", inside=submitter)
    threads, folder, job_id, role = job.out.split()
    assert (threads, folder, role) == ("1", f"/dev/shm/rankrun-{job_id}-shm", "changed")


@pytest.mark.parametrize("nodes", [1, 2])
def test_a_shell_under_srun_gets_all_of_the_jobs_gpus(login, nodes):
    with contextlib.closing(Terminal(with_gpus(login))) as terminal:
        terminal.type(f"srun -N{nodes} --gpus-per-node=4 --pty env PS1='node> ' bash --norc --noediting\n")
        terminal.expect(r"\n.*node> ")
        terminal.type(f"rankrun -q {WHERE} >ranks; echo ended $?\n")
        terminal.expect("ended 0")
    ranks = ranks_in((login.folder / "ranks").read_text())
    assert sorted(rank.gpus[0] for rank in ranks) == sorted([0, 1, 2, 3] * nodes)


def test_sallocs_own_shell(login):
    with contextlib.closing(Terminal(with_gpus(login))) as terminal:
        terminal.type("SHELL=/bin/sh salloc -N2 --gpus-per-node=2 --ntasks-per-node=2\n")
        terminal.expect("Granted")
        terminal.type(f"rankrun -q {WHERE} >ranks; echo ended $?\n")
        terminal.expect("ended 0")
    assert list(per_host(ranks_in((login.folder / "ranks").read_text())).values()) == [2, 2]


def test_a_step_that_gets_fewer_gpus_than_the_job_holds_says_so(login):
    (login.folder / "srun").write_text(f'#!/bin/bash\nexec {shutil.which("srun")} "${{@/gpu:2/gpu:1}}"\n')
    (login.folder / "srun").chmod(0o755)
    job = run_job(login, "salloc", "-N2 --gres=gpu:2", f"PATH={login.folder}:$PATH rankrun true")
    assert ["holds 2 GPUs, Slurm gave this step 1" in line for line in job.notices] == [True]


def test_salloc_inside_a_step(login):
    inside = ["srun", "--pty", "--mem=100"]
    job = run_job(with_gpus(login), "salloc", "-N2 --gpus-per-node=2", f"rankrun -q {WHERE}", inside=inside)
    assert list(per_host(ranks_in(job.out)).values()) == [2, 2]


def test_the_library_takes_no_batch_script_for_a_task_of_its_submitter(login):
    first_only = ["srun", "-N1", "-n2", "sh", "-c", '[ $SLURM_PROCID = 1 ] || "$@"', "sh"]
    assert (
        '"ranks":1,' in run_job(login, "sbatch", "-N1", "rankrun-bench wireup --json", inside=first_only).out
    )


def test_each_task_of_an_array_gets_its_own_job(login):
    script = f"n=$SLURM_ARRAY_TASK_ID; rankrun -q {WHERE} >$n.new && mv $n.new $n.out"
    with_gpus(login).run("sbatch", "--array=1-2", "-N2", "--gpus-per-node=2", "--wrap", script)
    for path in login.folder / "1.out", login.folder / "2.out":
        wait_until(path.exists, "the array's tasks")
        assert list(per_host(ranks_in(path.read_text())).values()) == [2, 2]


@pytest.mark.parametrize("how", BOTH)
@pytest.mark.parametrize(
    ("options", "arguments", "gpus"),
    [
        pytest.param("-N1 --gpus-per-node=2 : -N2 --gpus-per-node=1", "", [1] * 4, marks=namespaces),
        ("-N1 --gpus-per-node=2 : -N1 --gpus-per-node=1", "", [1, 1, 1]),
        ("-w node2 --gpus=1 : -w node1 -n3", "", [1, 0, 0, 0]),
        ("-N1 --gpus=1 : -N1 --gpus=2", "--srun-arg=--het-group=1", [1, 1]),
        ("-N1 --gpus=1 : -N1 --gpus=2", "-N 1", [1, 1]),
    ],
)
def test_heterogeneous_jobs(login, how, options, arguments, gpus):
    job = run_job(with_gpus(login), how, options, f"rankrun -q {arguments} {WHERE}")
    assert ([len(rank.gpus) for rank in ranks_in(job.out)], job.err) == (gpus, "")


@namespaces
def test_a_job_with_gpus_on_only_some_of_its_nodes():
    with (
        contextlib.closing(Cluster(SLURM_CLUSTER_NO_GPUS="node2")) as cluster,
        contextlib.closing(cluster.shell()) as login,
    ):
        job = run_job(with_gpus(login), "salloc", "-N3 --exclusive", f"rankrun {WHERE}")
        assert ["only some of node[1-3] have GPUs" in line for line in job.notices] == [True]
        # Where Slurm manages no GPU, a rank takes what the driver shows.
        assert per_host(rank for rank in ranks_in(job.out) if rank.gpus) == {"node2": 4}


def test_a_signal_reaches_all_parts_of_a_heterogeneous_job_once(login):
    rank = 'trap "echo got $RANK" TERM; touch up$RANK; sleep 600 & wait; sleep 1 & wait'
    script = (
        f"rankrun -q -n 1 sh -c '{rank}' & until [ -e up0 -a -e up1 ]; do sleep 0.1; done; kill $!; wait $!"
    )
    assert sorted(run_job(login, "salloc", "-N1 : -N1", script, code=143).out.splitlines()) == [
        "got 0",
        "got 1",
    ]


@pytest.mark.parametrize(
    ("step", "mpi", "wrapper"),
    [
        ("--mpi=none -n2", "openmpi", []),
        ("--mpi=none -N2 -n2", "openmpi", ["env", "-u", "NOTHING", "A=1"]),
        ("--mpi=pmi2 -n2", "openmpi", []),
        pytest.param("--mpi=none -n2", "openmpi5", [], marks=namespaces),
        pytest.param("--mpi=none -n2", "mpich", [], marks=namespaces),
        pytest.param("--mpi=pmix -n2", "mpich", [], marks=namespaces),
        pytest.param("--mpi=pmi2 -n2", "mpich", [], marks=namespaces),
        pytest.param("--mpi=none -N2 -n2", "mpich5", [], marks=namespaces),
        pytest.param("--mpi=pmix -N2 -n2", "mpich5", [], marks=namespaces),
    ],
)
def test_an_mpi_program_is_one_job_whatever_the_step_offers(login, step, mpi, wrapper):
    assert login.run("srun", *step.split(), "rankrun", *wrapper, mpi_job(mpi)).out == "size 2 sum 3\n"


def test_under_passthrough_the_program_is_the_task_and_has_slurms_pmi(login):
    show = "echo $(($$ - SLURM_TASK_PID)) ${PMIX_NAMESPACE%%.*}"
    assert (
        login.run("srun", "--mpi=pmix", "-n2", "rankrun", "--passthrough", "sh", "-c", show).out
        == "0 slurm\n" * 2
    )


@namespaces
@pytest.mark.parametrize(
    ("arguments", "hosts"),
    [
        ("--nodelist=node1,node3", "1 3"),
        ("-w node[2-3]", "2 3"),
        ("-wnode3", "3"),
        ("--nodel=./nodes", "1 3"),
        ("--exclude=node1", "2 3"),
        ("--nodelist=node3 -N2", "1 3"),
        ("--relative=1 --nodes=1", "2"),
        ("--ntasks-per-node=2", "1 1 2 2 3 3"),
    ],
)
def test_srun_arguments_that_choose_nodes(login, arguments, hosts):
    (login.folder / "nodes").write_bytes(b"node1\r\n\r\n# not node2\r\nnode3")
    given = [f"--srun-arg={word}" for word in arguments.split()]
    job = run_job(
        login,
        "salloc",
        "-N3 --ntasks-per-node=2",
        shlex.join(["rankrun", "-q", "-n", "1", *given, "hostname"]),
    )
    assert (sorted(job.out.split()), job.err) == ([f"node{number}" for number in hosts.split()], "")


@pytest.mark.parametrize(
    "argument", ["--exact", "-v", "-c2", "--exclusive", "--overlap", "--gpus-per-node=2", "-Jmine"]
)
def test_srun_arguments_do_not_clash_with_rankruns_own(login, argument):
    options = "-N2 --ntasks-per-node=2 -c2 --gres=gpu:2"
    job = run_job(with_gpus(login), "salloc", options, f"rankrun -q --srun-arg={argument} {WHERE}")
    ranks = ranks_in(job.out)
    assert list(per_host(ranks).values()) == [2, 2] and (argument == "-v") == bool(job.err)
    assert not ON_SITE or len(ranks[0].cpus | ranks[1].cpus) == (2 if argument == "-c2" else 4)


@pytest.mark.parametrize(
    ("argument", "cause"),
    [
        ("--nodelist=node9", "node9"),
        (":", "for a program"),
        ("-xnode[1-3]", "none"),
        ("-wnode[1", "not a list"),
    ],
)
def test_srun_arguments_that_cannot_be_met(login, argument, cause):
    assert cause in run_job(login, "salloc", "-N2", f"rankrun '--srun-arg={argument}' true", code=125).err


@pytest.mark.parametrize("tasks", ["-n2", "-n4 -c2"], ids=["even", "uneven"])
def test_two_at_once_on_a_node_each(login, tasks):
    rank = "touch $(hostname); until [ -e node1 -a -e node2 ]; do sleep 0.1; done; hostname"
    meet = f"rankrun -N 1 -n 1 sh -c '{rank}'"
    job = run_job(login, "salloc", f"-w node[1-2] {tasks}", f"{meet} & {meet}; wait")
    assert sorted(job.out.split()) == ["node1", "node2"]


def test_a_total_is_spread_as_the_tasks_are(login):
    job = run_job(
        login, "salloc", "-N2 -n4 -c2", "rankrun --total 4 hostname | sort; echo; srun -c2 hostname | sort"
    )
    own, slurms = job.out.split("\n\n")
    assert own.split() == slurms.split()


@pytest.mark.parametrize(
    ("options", "launch", "gpus"),
    [
        ("-N1 -n2", "srun rankrun", [0, 0]),
        ("-N1 -n2", "srun -n1 rankrun -n 1", [0]),
        ("-N1 -n2 --gpus=2", "srun --gres=none rankrun", [0, 0]),
        ("-N1 --gpus=2", "srun --gpu-bind=none rankrun -n gpu", [1, 1]),
        ("-N1 --gpus=2", "env -u CUDA_VISIBLE_DEVICES rankrun", [1, 1]),
    ],
)
def test_only_gpus_that_slurm_gave_are_used(login, options, launch, gpus):
    job = run_job(with_gpus(login), "sbatch", options, f"{launch} {WHERE}")
    assert [len(rank.gpus) for rank in ranks_in(job.out)] == gpus


@namespaces
def test_naming_a_gpu_that_the_job_does_not_hold(login):
    assert (
        "Slurm gave this job or step none"
        in with_gpus(login).run("srun", "rankrun", "-g", 0, "true", code=125).err
    )


@pytest.mark.parametrize(
    ("narrow", "gpus"), [("CUDA_VISIBLE_DEVICES=1,3", [1, 3]), ("taskset -c 1", [0, 1, 2, 3])]
)
def test_what_a_batch_script_narrows_stands_even_under_oom_kill_step(login, narrow, gpus):
    job = run_job(
        with_gpus(login), "sbatch", "-N1 --exclusive", f"SLURM_OOM_KILL_STEP=1 {narrow} rankrun {WHERE}"
    )
    ranks = ranks_in(job.out)
    assert [rank.gpus[0] for rank in ranks] == gpus
    assert "taskset" not in narrow or all(rank.cpus == {1} for rank in ranks)


def test_visible_devices_that_srun_replaces_get_a_line(login):
    job = run_job(login, "sbatch", "-N2 --gpus-per-node=2", "CUDA_VISIBLE_DEVICES=1 rankrun true")
    assert ["choose GPUs with -g" in line for line in job.notices] == [True]


def test_gpus_that_a_task_leaves_unused_are_mentioned(login):
    job = with_gpus(login).run("srun", "-N2", "--ntasks-per-node=3", "--gpus-per-node=4", "rankrun", "true")
    assert job.err.count("leaves 1 of 4 unused") == 1
    job = login.run("srun", "-N2", "--gpus-per-node=4", "rankrun", "--passthrough", "true")
    assert job.err.count("leaves 3 of 4 unused") == 1


def test_another_order_of_tasks_is_mentioned(login):
    job = run_job(login, "salloc", "-N2 --ntasks-per-node=2 --distribution=cyclic", "rankrun true")
    assert ["node by node" in line for line in job.notices] == [True]
