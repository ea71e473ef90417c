"""What a rank is told under Slurm."""

import pytest
from harness import ON_SITE
from slurm_jobs import run_job

# Rank 0 stays for rank 1, as in a real job: Slurm forgets where a part of a step was once that has ended.
SHOW = """sh -c 'HOST=$(hostname) env | grep -E "^(SLURM|RANK=|LOCAL_RANK=|MASTER_|HOST=)" >env.$RANK
    until [ -e env.1 ]; do sleep 0.1; done'"""


def master_addr(host, mode):
    """A launcher knows an address that works, and a task in passthrough only the name."""
    return host if mode else f"10.78.0.{host[-1]}" if ON_SITE else f"10.77.0.1{host[-1]}"


def variables(login):
    files = sorted(login.folder.glob("env.*"))
    return [dict(line.split("=", 1) for line in path.read_text().splitlines()) for path in files]


@pytest.mark.parametrize(
    ("options", "launch", "counts", "cpus"),
    [
        ("-N2 --ntasks-per-node=2 --gpus-per-node=2", "rankrun", "2(x2)", None),
        ("-N2 --ntasks-per-node=2 --gpus-per-node=2 -c3", "rankrun", "2(x2)", "3"),
        ("-N2 --ntasks-per-node=1 --gpus-per-node=4 -c8", "rankrun", "4(x2)", "2"),
        ("-N2 --gpus-per-node=2 -c4", "srun -c4 rankrun -n 2", "2(x2)", "2"),
        ("-N2 --ntasks-per-node=2", "rankrun --total 3", "2,1", None),
        ("-N1 -n3 -c2", "rankrun", "3", "2"),
    ],
)
def test_slurms_variables_agree_with_the_ranks(login, options, launch, counts, cpus):
    run_job(login, "sbatch", f"-J 'my job' {options}", f"{launch} {SHOW}")
    ranks = variables(login)
    hosts = list(dict.fromkeys(rank["HOST"] for rank in ranks))
    for rank in ranks:
        neighbours = [other["RANK"] for other in ranks if other["HOST"] == rank["HOST"]]
        expected = dict.fromkeys(
            ["SLURM_NTASKS", "SLURM_NPROCS", "SLURM_STEP_NUM_TASKS"], str(len(ranks))
        ) | {
            "SLURM_PROCID": rank["RANK"],
            "SLURM_LOCALID": rank["LOCAL_RANK"],
            "SLURM_NODEID": str(hosts.index(rank["HOST"])),
            "SLURM_NNODES": str(len(hosts)),
            "SLURM_GTIDS": ",".join(neighbours),
            "SLURM_TASKS_PER_NODE": counts,
            "SLURM_NTASKS_PER_NODE": None if "," in counts else str(len(neighbours)),
            "SLURM_CPUS_PER_TASK": cpus,
            "SLURM_JOB_NAME": "my job",
        }
        assert {name: rank.get(name) for name in expected} == expected
        assert rank.get("SLURM_STEP_TASKS_PER_NODE", counts) == counts
        assert ("SLURM_GPUS_PER_NODE" in rank) == ("--gpus-per-node" in options)


@pytest.mark.parametrize(
    "launch",
    [
        f"srun -N2 -n3 rankrun {SHOW}",
        f"srun -n3 --distribution=arbitrary -w node2,node1,node2 rankrun {SHOW}",
        f"srun -N1 -n1 -w node2 rankrun {SHOW} : -N1 -n1 -w node1 rankrun {SHOW}",
        f"rankrun --backend local -n 1 srun -N2 -n2 rankrun {SHOW}",
    ],
    ids=["block", "arbitrary", "two-parts", "left-over"],
)
@pytest.mark.parametrize("mode", ["", "--passthrough"])
def test_master_addr_is_where_rank_0_is(login, launch, mode):
    launch = launch.replace("rankrun sh", f"rankrun {mode} sh")
    job = run_job(
        login,
        "salloc",
        "-w node[1-2] --ntasks-per-node=2",
        f"unset ${{!SLURM_NTASKS*}} SLURM_NPROCS; {launch}",
    )
    ranks = variables(login)
    assert (
        len(ranks) > 1
        and {rank["MASTER_ADDR"] for rank in ranks} == {master_addr(ranks[0]["HOST"], mode)}
        and not job.notices
    )


@pytest.mark.parametrize("mode", ["", "--passthrough"])
def test_master_addr_in_a_heterogeneous_job(login, mode):
    login.run("sh", "-c", f"srun -w node2 rankrun {mode} {SHOW} : -w node1 rankrun {mode} {SHOW}")
    assert [rank["MASTER_ADDR"] for rank in variables(login)] == [master_addr("node2", mode)] * 2


@pytest.mark.parametrize(("address", "lines"), [("node1", 0), ("node2", 1), ("localhost", 1)])
def test_the_users_master_addr_is_kept_with_a_line_if_it_is_wrong(login, address, lines):
    job = login.run(
        "srun", "-w", "node[1-2]", "rankrun", "printenv", "MASTER_ADDR", env={"MASTER_ADDR": address}
    )
    assert (job.out.split(), job.err.count("but rank 0 is on node1")) == ([address] * 2, lines)
