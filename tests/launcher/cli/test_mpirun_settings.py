"""What steers mpirun besides its mapping flags: variables, configuration files, schedulers and logins."""

import os
import re

import pytest
from fake_gpus import FakeGpus
from harness import BUILD, json_lines, prefix_in
from launching import mpi_job
from originals import assert_alike, write_show
from slurm_jobs import with_gpus

MPIRUN = "rankrun-mpirun"
FILES = {
    "four": "node1 slots=4\nnode2 slots=4\nnode3 slots=4\n",
    "one": "/* node2 */\nnode3 slots=2\n",
    "quotes": "-np 1 ./show it's\n",
    "none": "node1 slots=0\nnode2 slots=2 port=22\n",
    "order": "node2\nnode1\nnode2\n",
    "ranks": "rank 0=node2 slot=0\nrank 1=node1 slot=1\n",
    "tuned": "-x A=tuned\n--mca rmaps_ppr_n_pernode 1\n",
    "hydra.conf": "-genv A conf -ppn 2\n",
}


@pytest.fixture
def shell(ssh_login):
    write_show(ssh_login, ["A", "B", "OMPI_COMM_WORLD_RANK"])
    for name, text in FILES.items():
        (ssh_login.folder / name).write_text(text)
    return ssh_login


def variables_of(text):
    return dict(each.split("=", 1) for each in text.split())


@pytest.mark.parametrize(
    ("variables", "line"),
    [
        ("", "--hostfile four -H node2:1,node3:1 -np 2 SHOW"),
        ("OMPI_MCA_orte_default_hostfile=four", "--hostfile one SHOW"),
        ("OMPI_MCA_orte_default_hostfile=one PRTE_MCA_prte_default_hostfile=one", "SHOW"),
        ("B=2", "--mca mca_base_env_list 'A=1;B' -H node1 SHOW"),
        ("OMPI_MCA_rmaps_ppr_n_pernode=1", "--hostfile four SHOW"),
        ("", "--mca orte_rankfile ranks SHOW"),
        ("", "--mca rmaps seq --hostfile order -np 3 SHOW"),
        ("", "--mca orte_fork_agent 'env A=agent' -np 1 SHOW"),
        ("", "--hostfile none SHOW"),
        ("", "-H node1:2 SHOW a : -H node2:2 SHOW b"),
        ("", "-np 1 -x A=first SHOW a : -np 1 SHOW b"),
        ("", "--app quotes"),
        ("", "-np 0 --hostfile one SHOW"),
        ("", "--tune tuned --hostfile four SHOW"),
        ("", "--nolocal -H login,node1 -np 1 SHOW"),
        ("", "-np 1 --hostfile one SHOW a : -np 1 --hostfile order SHOW b"),
    ],
)
def test_as_under_open_mpi(shell, variables, line):
    assert_alike(shell, ["mpirun.openmpi"], [MPIRUN], line, env=variables_of(variables))


@pytest.mark.parametrize(
    ("variables", "line"),
    [
        ("HYDRA_CONFIG_FILE=hydra.conf", "-hosts node1,node2 -n 3 SHOW"),
        ("", "-hosts node1,node2 -ppn 2 SHOW a : -n 1 SHOW b"),
        ("HYDRA_HOST_FILE=order OMPI_MCA_orte_default_hostfile=one", "-genv B 1 SHOW"),
        ("HYDRA_LAUNCHER_EXTRA_ARGS=-oSetEnv=LC_A=1 HYDRA_IFACE=eth0", "-hosts node1 SHOW"),
        ("PBS_NODEFILE=order HYDRA_LAUNCHER=ssh", "-genv B 1 -n 4 SHOW"),
    ],
)
def test_as_under_hydra(shell, variables, line):
    write_show(shell, ["A", "B", "PMI_RANK"])
    assert_alike(shell, ["mpiexec.hydra"], [MPIRUN], line, env=variables_of(variables))


def planned_hosts(sh, *line, **variables):
    (plan,) = json_lines(sh.run(MPIRUN, "--dry-run", "--json", *line, "true", env=variables).out)
    return "".join(rank["host"] for rank in plan["ranks"])


def test_the_users_file_of_parameters_yields_to_variables_and_to_the_line(sh):
    (sh.folder / ".openmpi").mkdir()
    text = b"# mine\r\nrmaps_base_mapping_policy = node  # by turns\r\n\r\n-x A=1\r\n"
    (sh.folder / ".openmpi/mca-params.conf").write_bytes(text)
    home, hosts = {"HOME": sh.folder}, ["-H", "a:2,b:2"]
    assert planned_hosts(sh, *hosts, **home) == "abab"
    assert planned_hosts(sh, *hosts, **home, OMPI_MCA_rmaps_base_mapping_policy="slot") == "aabb"
    assert planned_hosts(sh, *hosts, "--map-by", "slot", **home) == "aabb"
    assert planned_hosts(sh, "-hosts", "a:2,b:2", **home) == "aabb"
    assert sh.run(MPIRUN, "-np", 1, "printenv", "A", env=home).out == "1\n"


def test_the_hosts_of_other_schedulers(sh):
    (sh.folder / "pbs").write_text("a\na\nb\n")
    (sh.folder / "sge").write_text("a 2 all.q@a UNDEFINED\nb 1 all.q@b <NULL>\n")
    for variables in {"PBS_NODEFILE": "pbs"}, {"LSB_MCPU_HOSTS": "a 2 b 1 "}, {"PE_HOSTFILE": "sge"}:
        assert planned_hosts(sh, **variables) == "aab"
        assert planned_hosts(sh, "-H", "b", **variables) == "b"
    assert planned_hosts(sh, "-np", 1, "--mca", "ras", "^tm", PBS_NODEFILE="pbs") != "a"


def test_a_first_program_without_a_count_fills_its_hosts(sh):
    line = ["-H", "a:2", "true", ":", "-np", 1]
    assert planned_hosts(sh, "--oversubscribe", *line) == "aaa"
    sh.run(MPIRUN, "--dry-run", "--nooversubscribe", *line, "true", code=125)


def test_a_program_without_hosts_runs_on_the_schedulers(sh):
    (sh.folder / "pbs").write_text("a\nb\n")
    assert planned_hosts(sh, "-np", 1, "true", ":", "-H", "b", "-np", 1, PBS_NODEFILE="pbs") == "ab"


def test_open_mpi_4_deals_the_numa_nodes_by_turns(sh):
    sh.run("lstopo-no-graphics", "-i", "package:2 numa:2 core:2 pu:1", "machine.xml")
    line = ["--topology", "machine.xml", "--json", "-np", 4, "--map-by", "ppr:4:node", "--bind-to", "numa"]
    (plan,) = json_lines(sh.run(MPIRUN, *line, mpi_job("openmpi")).out)
    assert [rank["cpus"] for rank in plan["ranks"]] == ["0-1", "2-3", "4-5", "6-7"]


def test_an_error_code_need_not_end_the_others(sh):
    rank = (
        "[ $RANK = 0 ] && echo $$ > pid && exit 3; until [ -s pid ] && ! kill -0 $(cat pid); "
        "do sleep 0.05; done"
    )
    line = [
        "--mca",
        "orte_abort_on_non_zero_status",
        0,
        "-np",
        2,
        "sh",
        "-c",
        rank + "; sleep 0.2; echo done",
    ]
    assert sh.run(MPIRUN, *line, code=3).out == "done\n"


def test_the_flags_for_output(sh):
    rank = ["-np", 1, "sh", "-c", "echo a; echo b >&2; echo c"]
    assert sh.run(MPIRUN, "--merge-stderr-to-stdout", "--display-allocation", *rank).out == "a\nb\nc\n"
    assert re.fullmatch(
        r"(\d{4}-\d\d-\d\d [\d:.]{12} [ac]\n){2}", sh.run(MPIRUN, "--timestamp-output", *rank).out
    )
    assert sh.run(MPIRUN, "-prepend-pattern", "$<%r> ", *rank).err == "$<0> b\n"


def test_a_range_of_ports(sh):
    for name, ports in (
        ("MPIEXEC_PORT_RANGE", "23100:23120"),
        ("OMPI_MCA_oob_tcp_dynamic_ipv4_ports", "23100-23120"),
    ):
        assert (
            23100 <= int(sh.run(MPIRUN, "-n", 1, "printenv", "MASTER_PORT", env={name: ports}).out) <= 23120
        )


def test_the_version_names_the_mpi_that_it_stands_in_for(sh):
    for variable, name, other in ("OMPI5", "Open MPI", "MPICH"), ("MPICH5", "MPICH", "Open MPI"):
        path = f"{BUILD}/libexec/rankrun:{prefix_in('RANKRUN_TEST_' + variable)}/bin:{sh.env['PATH']}"
        shown = sh.run("sh", "-c", "mpirun --version", env={"PATH": path}).out
        assert shown.startswith("rankrun") and name in shown and other not in shown


def test_a_hosts_only_rank_is_not_confined_to_one_gpus_share(sh):
    cpus = ["-np", 1, "nproc"]
    assert int(sh.run(MPIRUN, *cpus, env=FakeGpus(sh.folder, 8).env).out) == len(os.sched_getaffinity(0))


def test_a_list_of_gpus_that_the_line_exports(login):
    line = f"export CUDA_VISIBLE_DEVICES=2,3; {MPIRUN} -x CUDA_VISIBLE_DEVICES printenv CUDA_VISIBLE_DEVICES"
    job = with_gpus(login).run("salloc", "--quiet", "-N2", "--gpus-per-node=4", "sh", "-c", line)
    assert (job.out, job.err) == ("2,3\n" * 2, "")


@pytest.mark.parametrize(
    ("mpi", "line", "size"),
    [
        ("mpich5", "", -1),
        ("mpich5", "-usize 7", 7),
        ("openmpi", "-H localhost:5", 5),
        ("openmpi5", "-H localhost:5", 5),
    ],
)
def test_spawned_ranks_have_their_parents_universe(sh, mpi, line, size):
    assert (
        sh.run(MPIRUN, *line.split(), "-n", 1, mpi_job(mpi, "mpi_universe")).out == f"universe {size}\n" * 2
    )


def test_a_lone_mpich_program_spawns_from_its_path(sh):
    program = mpi_job("mpich5", "mpi_universe")
    (sh.folder / "there").mkdir()
    (sh.folder / "there/child").symlink_to(program)
    job = sh.run(program, "child", "there", env={"PATH": f"{BUILD}/libexec/rankrun:{sh.env['PATH']}"})
    assert job.out.count("universe") == 2
