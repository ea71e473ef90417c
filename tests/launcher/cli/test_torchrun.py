"""Command lines of torchrun, under the original and under rankrun-torchrun."""

import contextlib
import os
import re
import shlex
import signal
import socket
import sys

import pytest
from fake_gpus import FakeGpus
from harness import BUILD, free_port, json_lines, require, wait_until
from launching import TORCH_JOB, await_output
from originals import write_show

# Another Python with another torch may be named, to compare with that.
PYTHON = os.environ.get("RANKRUN_TEST_TORCH_PYTHON", sys.executable)
# torch 1.13 cannot read a choice of 0 on Python 3.11, and that is its default.
ORIGINAL = [
    PYTHON,
    "-c",
    """
from torch.distributed import run
from torch.distributed.elastic.multiprocessing import Std
parse = Std.from_str
Std.from_str = lambda text: Std(int(text)) if text.isdigit() else parse(text)
run.main()""",
]
NAMES = [
    "RANK",
    "LOCAL_RANK",
    "GROUP_RANK",
    "ROLE_RANK",
    "ROLE_NAME",
    "OMP_NUM_THREADS",
    "CUDA_VISIBLE_DEVICES",
]
NAMES += [f"{kind}WORLD_SIZE" for kind in ("", "LOCAL_", "GROUP_", "ROLE_")]
NAMES += ["TORCHELASTIC_RESTART_COUNT", "TORCHELASTIC_MAX_RESTARTS"]
SCRIPT = (
    "import os, sys; os.execv('./show', ['show', ','.join([str(sys.stdout.write_through), *sys.argv[1:]])])\n"
)
ONE_NODE = """
script.py
--nproc_per_node=2 script.py a --nnodes=7
--nproc_per_node 3 --nnodes 1 script.py
--nproc_per_node=cpu script.py
--nproc_per_node=auto script.py
--nproc 2 script.py
--standalone --nproc_per_node=2 script.py
--standalone --nnodes=1 --nproc_per_node=1 -m script x
--module --nproc_per_node=2 script
--no_python --nproc_per_node=2 ./show word
--master_port 29611 --nproc_per_node=2 script.py
--master_addr=login --master_port=29612 --node_rank=0 script.py
--rdzv_endpoint=127.0.0.1:29613 --rdzv_id=7 script.py
--rdzv_backend=c10d --rdzv_endpoint=localhost:0 --rdzv_id=job --nproc_per_node=2 script.py
--max_restarts=2 --monitor_interval 1 --nproc_per_node=2 script.py
--max_restarts 1 --no_python sh -c './show; exit $((1 - TORCHELASTIC_RESTART_COUNT))'
--role trainer --start_method spawn --nproc_per_node=2 script.py
--nproc_per_node=2 --tee 3 --log_dir logs script.py
--nproc_per_node=2 -t 1 --role r script.py
--nproc_per_node=3 --redirects 0:1,2:2 --log_dir logs script.py
--nproc_per_node=2 -r 2 --log_dir=logs script.py
OMP_NUM_THREADS=3 --nproc_per_node=2 script.py
PET_NPROC_PER_NODE=2 PET_ROLE=x script.py
PET_NPROC_PER_NODE=3 PET_NO_PYTHON=1 --nproc_per_node=2 ./show
CUDA_VISIBLE_DEVICES=1,0 script.py
""".strip().splitlines()
TWO_NODES = """
--nnodes=2 --node_rank=N --master_addr=node1 --nproc_per_node=2 script.py
--nnodes 2 --node_rank N --master_addr 10.77.0.11 --master_port 29614 script.py
--nnodes=2 --node_rank=N --rdzv_endpoint=node1:29615 --rdzv_id=x --nproc_per_node=N+1 script.py
--nnodes=2 --rdzv_backend=c10d --rdzv_endpoint=node1:29616 --rdzv_id=9 --nproc_per_node=2 script.py
--nnodes=2 --rdzv_backend c10d --rdzv_endpoint node1 --rdzv_id a --rdzv_conf join_timeout=90 script.py
--nnodes=1:2 --rdzv_backend=c10d --rdzv_endpoint=node1:29617 --rdzv_id=b --max_restarts=1 script.py
""".strip().splitlines()


@pytest.fixture
def hosts(cluster):
    with contextlib.ExitStack() as stack:
        login = stack.enter_context(contextlib.closing(cluster.shell()))
        nodes = [
            stack.enter_context(contextlib.closing(cluster.shell(f"node{n}", like=login))) for n in (1, 2)
        ]
        (login.folder / "script.py").write_text(SCRIPT)
        yield login, *nodes


def seen_by_ranks(shells, launcher, line):
    jobs = []
    for number, shell in enumerate(shells):
        words = shlex.split(re.sub(r"(?<=[= ])N\b", str(number), line.replace("N+1", str(number + 1))))
        variables = dict(words.pop(0).split("=") for _ in list(words) if re.match("[A-Z_]+=", words[0]))
        jobs.append(shell.start(*launcher, *words, env=variables | {"PET_MONITOR_INTERVAL": 0.1}))
    lines = "".join(job.finish(limit=180).out for job in jobs).splitlines()
    logs = shells[0].folder / "logs"
    files = sorted(str(path.relative_to(logs)).partition("/")[2] for path in logs.rglob("std*.log"))
    shells[0].run("rm", "-rf", "logs")
    return sorted(re.sub(r"cpus=\S*", "", line) for line in lines), files


@pytest.mark.sampled(8)
@pytest.mark.parametrize("line", ONE_NODE + TWO_NODES)
def test_originals(hosts, line):
    names = NAMES + ["TORCHELASTIC_RUN_ID"] * ("rdzv_id" in line)
    names += ["MASTER_ADDR", "MASTER_PORT"] * (
        "c10d" not in line and any(word in line for word in ("master", "endpoint"))
    )
    write_show(hosts[0], names)
    shells = hosts[1:] if line in TWO_NODES else hosts[:1]
    theirs, ours = [seen_by_ranks(shells, launcher, line) for launcher in (ORIGINAL, ["rankrun-torchrun"])]
    assert ours == theirs and ours[0]


def test_a_rank_for_each_gpu_sees_them_all(sh):
    line = [
        "rankrun-torchrun",
        "--nproc-per-node",
        "gpu",
        "--no-python",
        "sh",
        "-c",
        "echo ${CUDA_VISIBLE_DEVICES-all}",
    ]
    assert sh.run(*line, env=FakeGpus(sh.folder, 3).env).out == "all\n" * 3
    assert "no GPU can be used" in sh.run(*line, env=FakeGpus(sh.folder, 0).env, code=125).err


def test_only_the_chosen_ranks_reach_the_console(sh):
    line = [
        "--nproc-per-node=3",
        "--local-ranks-filter=0,2",
        "-t3",
        "--log-dir=logs",
        "--no-python",
        "printenv",
        "RANK",
    ]
    assert sorted(sh.run("rankrun-torchrun", *line).out.splitlines()) == ["[default0]:0", "[default2]:2"]
    assert [path.read_text() for path in sh.folder.glob("logs/*/attempt_0/1/stdout.log")] == ["1\n"]


def test_the_python_is_the_active_environments(sh):
    (sh.folder / "python3").symlink_to("/bin/echo")
    active = {"PATH": f"{sh.folder}:{sh.env['PATH']}"}
    assert sh.run("rankrun-torchrun", "-m", "pkg", "--x", env=active).out == "-u -m pkg --x\n"
    (plan,) = json_lines(
        sh.run("rankrun-torchrun", "--dry-run", "--json", "a.py", env={"PYTHON_EXEC": "pypy"}).out
    )
    assert plan["ranks"][0]["command"] == ["pypy", "-u", "a.py"]


@pytest.mark.slow
def test_srun_torchrun_in_an_untouched_batch_script(hosts):
    login = hosts[0]
    (login.folder / "job.sh").write_text(f"""#!/bin/bash
#SBATCH --nodes=2 --ntasks-per-node=1 --gpus-per-node=2
head=$(scontrol show hostnames $SLURM_JOB_NODELIST | head -n 1)
srun torchrun --nnodes 2 --nproc_per_node 2 --rdzv_id $RANDOM --rdzv_backend c10d \\
    --rdzv_endpoint $head:29500 {TORCH_JOB[1]}
""")
    path = f"{BUILD}/libexec/rankrun:{os.path.dirname(sys.executable)}:{login.env['PATH']}"
    login.run("sbatch", "--wait", "-o", "out", "job.sh", env={"PATH": path}, limit=180)
    assert (login.folder / "out").read_text() == "size 4 sum 10\n"
    assert (login.folder / ".config/rankrun/key").stat().st_mode & 0o777 == 0o600


def c10d(*more):
    return [
        "rankrun-torchrun",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=node1:29620",
        *more,
        "--no-python",
        "printenv",
        "WORLD_SIZE",
    ]


def test_nodes_with_other_keys_or_jobs_are_told_so(hosts):
    login, first, second = hosts
    serving = first.start(*c10d("--nnodes=2"))
    said = second.run(*c10d("--nnodes=2"), env={"HOME": login.folder / "other"}, code=125).err
    assert "has another key" in said and "other/.config/rankrun/key" in said and "RANKRUN_TOKEN" in said
    assert "--rdzv-id none" in second.run(*c10d("--nnodes=2", "--rdzv-id=x"), code=125).err
    assert second.run(*c10d("--nnodes=2")).out == "2\n"
    assert "turned away a node with another key" in serving.finish().err


def test_it_never_listens_without_a_key(sh):
    line = [
        "rankrun-torchrun",
        "--nnodes=2",
        f"--master-port={free_port()}",
        "--rdzv-conf=timeout=0.2",
        "a.py",
    ]
    assert "the nodes need a key" in sh.run(*line, env={"HOME": "/proc/none"}, code=125).err
    assert (
        "1 of 2 nodes came"
        in sh.run(*line, env={"HOME": None, "RANKRUN_TOKEN": "a-long-enough-secret"}, code=125).err
    )


def test_a_range_of_nodes_starts_with_those_that_came(hosts):
    jobs = [shell.start(*c10d("--nnodes=2:3", "--rdzv-conf=last_call_timeout=0.1")) for shell in hosts[1:]]
    assert [job.finish().out for job in jobs] == ["2\n"] * 2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--rdzv-backend etcd a.py", "etcd cannot be honoured"),
        ("--logs_specs mine a.py", "--logs_specs mine cannot be honoured"),
        ("--signals-to-handle SIGTSTP a.py", "SIGTSTP cannot be honoured"),
        ("--nnodes 2 --node-rank 2 a.py", "must be below --nnodes 2"),
        ("--nproc-per-nod3 2 a.py", "did you mean --nproc-per-node?"),
        ("--nproc-per-node many a.py", "if not gpu, cpu or auto"),
        ("--tee 4 a.py", "--tee takes"),
        ("--standalone", "no program"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(sh, line, message):
    assert message in sh.run("rankrun-torchrun", *line.split(), code=125).err


def test_auto_counts_the_cpus_that_it_may_use(sh):
    line = ["rankrun-torchrun", "--nproc-per-node", "auto", "--no-python", "printenv", "WORLD_SIZE"]
    assert (
        sh.run("taskset", "-c", min(os.sched_getaffinity(0)), *line, env=FakeGpus(sh.folder, 0).env).out
        == "1\n"
    )


def test_the_current_torchrun_starts_the_same_ranks(sh):
    original = require(os.environ.get("RANKRUN_TEST_FRAMEWORKS"), "RANKRUN_TEST_FRAMEWORKS") + "/bin/torchrun"
    (sh.folder / "rank").write_text(
        'echo "$@" $LOCAL_RANK $CUDA_VISIBLE_DEVICES; echo "a,b $RANK"; sleep 0.3'
    )
    line = [
        "--standalone",
        "--nproc-per-node=2",
        "--virtual-local-rank",
        "--tee=1",
        "--duplicate-stdout-filters=a,,b",
    ]
    line += [
        "--log-line-prefix-template=${rank}/${other}:",
        "--no-python",
        "sh",
        "rank",
        "${local_rank}-$local_rank-$$-$x",
    ]
    seen = []
    for number, launcher in enumerate((original, "rankrun-torchrun")):
        job = sh.run(
            launcher,
            f"--log-dir=logs{number}",
            *line,
            env={"CUDA_VISIBLE_DEVICES": "3,1"} | FakeGpus(sh.folder).env,
        )
        (filtered,) = sh.folder.glob(f"logs{number}/**/filtered_stdout.log")
        seen.append([sorted(job.out.splitlines()), sorted(filtered.read_text().splitlines())])
    assert seen[0] == seen[1] and len(seen[0][1]) == 2


def test_the_signals_and_the_time_to_save(sh):
    rank = "trap 'echo saving' USR1; echo up; while :; do sleep 0.05; done"
    (sh.folder / "rank").write_text(rank)
    line = ["rankrun-torchrun", "--signals-to-handle", "SIGTERM,SIGUSR1", "--no-python", "sh", "rank"]
    job = await_output(sh.start(*line, env={"TORCH_ELASTIC_SHUTDOWN_TIMEOUT": 1}), "up", 1)
    job.send_signal(signal.SIGUSR1)
    assert job.finish(128 + signal.SIGUSR1, limit=20).out == "up\nsaving\n"


@pytest.mark.parametrize(
    ("binding", "cpus"), [("node", "0-3"), ("socket", "0-7"), ("exclusive", "0-3"), ("", "0-15")]
)
def test_numa_binding(sh, binding, cpus):
    sh.run("lstopo-no-graphics", "-i", "package:2 numa:2 core:4 pu:1", "machine.xml")
    ranks = ["--numa-binding", binding, "--nproc-per-node=4"] if binding else []
    (plan,) = json_lines(
        sh.run("rankrun-torchrun", "--topology", "machine.xml", "--json", *ranks, "a.py").out
    )
    assert plan["ranks"][0]["cpus"] == cpus


LATE_RANK = """
import os, pathlib, time, torch.distributed as dist
dist.init_process_group("gloo")
dist.barrier()
if dist.get_rank() == 0:
    pathlib.Path("pid.new").write_text(str(os.getpid()))
    os.rename("pid.new", "pid")
else:
    while not os.path.exists("pid") or os.path.exists("/proc/" + pathlib.Path("pid").read_text()):
        time.sleep(0.05)
    print(dist.distributed_c10d._get_default_store().add("late", 1))
"""


def test_the_store_outlives_rank_0(sh):
    (sh.folder / "late.py").write_text(LATE_RANK)
    python = require(os.environ.get("RANKRUN_TEST_FRAMEWORKS"), "RANKRUN_TEST_FRAMEWORKS") + "/bin"
    variables = {"PATH": f"{BUILD}/bin:{python}:{sh.env['PATH']}", "GLOO_SOCKET_IFNAME": "lo"}
    assert sh.run("rankrun-torchrun", "--nproc-per-node=2", "late.py", env=variables, limit=180).out == "1\n"
    with socket.create_server(("127.0.0.1", 0)) as taken:
        line = [
            "rankrun-torchrun",
            "--nproc-per-node=2",
            f"--master-port={taken.getsockname()[1]}",
            "late.py",
        ]
        assert "cannot use MASTER_PORT" in sh.run(*line, env=variables, code=125).err


def static(number, master):
    return [
        "rankrun-torchrun",
        "--nnodes=2",
        f"--node-rank={number}",
        f"--master-addr={master}",
        "--master-port=29621",
        "--no-python",
        "printenv",
        "MASTER_ADDR",
    ]


@pytest.mark.parametrize(("first", "second", "host"), [("localhost", "node1", 2), ("[::1]", "[::1]", 1)])
def test_ways_to_name_node_0(hosts, first, second, host):
    jobs = [hosts[1].start(*static(0, first)), hosts[host].start(*static(1, second))]
    assert [job.finish().out for job in jobs] == [first.strip("[]") + "\n", second.strip("[]") + "\n"]


def test_a_name_that_resolves_later(hosts):
    login, first, second = hosts
    names = login.folder / "names"
    names.write_text("127.0.0.1 localhost\n")
    apart = ["unshare", "--mount", "sh", "-c", 'mount --bind names /etc/hosts && exec "$@"', "sh"]
    line = [*apart, *c10d("--nnodes=2", "--rdzv-endpoint=late:29622")]
    jobs = [shell.start(*line) for shell in (first, second)]
    wait_until(lambda: "whose name is unknown" in jobs[0].err, "the notice")
    with names.open("a") as file:
        file.write("10.77.0.11 late\n")
    assert [job.finish().out for job in jobs] == ["2\n"] * 2


def test_two_jobs_at_one_endpoint(hosts):
    def start(shell, name):
        return shell.start(*c10d("--nnodes=2", f"--rdzv-id={name}")[:-1], "TORCHELASTIC_RUN_ID")

    jobs = [start(hosts[1], "x"), start(hosts[1], "y"), start(hosts[2], "y"), start(hosts[2], "x")]
    assert [job.finish().out for job in jobs] == ["x\n", "y\n", "y\n", "x\n"]


def test_a_call_that_reaches_another_job_as_it_leaves_the_endpoint_is_repeated(sh):
    """The moment is short, so many pairs of jobs start at once."""
    line = ["rankrun-torchrun", "--interface=lo", "--rdzv-backend=c10d", "--nnodes=2", "--no-python"]
    for _ in range(3):
        endpoints = {f"--rdzv-endpoint=127.0.0.1:{free_port()}" for _ in range(6)}
        jobs = [sh.start(*line, each, f"--rdzv-id={name}", "true") for each in endpoints for name in "xyyx"]
        wait_until(lambda jobs=jobs: all(job.poll() is not None for job in jobs), "all jobs")
        assert [job.returncode for job in jobs] == [0] * len(jobs)
