"""Jobs run in spite of interfaces that lead nowhere and broken PMIx libraries, or else end at once."""

import json
import shutil

import pytest
from harness import BUILD, ON_SITE, json_lines, wait_until
from launching import SRUN_FOR_OPEN_MPI, TORCH_JOB, bench, mpi_job
from slurm_jobs import run_job

namespaces = pytest.mark.namespaces
DEAD_END = "eth0" if ON_SITE else "docker0"
GOOD = "eth1" if ON_SITE else "eth0"
OLD_PMIX = BUILD / "tests/lib/old-pmix"


@pytest.fixture
def add_interface(login, cluster):
    """Gives nodes a live docker0, a bridge or a plain interface, with an address each."""
    shells = []

    def add(addresses, bridge=True):
        for host, address in addresses.items():
            shells.append(cluster.shell(host, like=login))
            lines = [
                f"link add {'port' if bridge else 'docker0'} type veth peer name inner",
                "link set inner up",
            ]
            lines += ["link add docker0 type bridge", "link set port master docker0 up"] if bridge else []
            lines += [f"address add {address} dev docker0", "link set docker0 up"]
            shells[-1].run("sh", "-ec", "; ".join(f"ip {line}" for line in lines))
        # The kernel reports the carrier up to a second later: perhaps between rankrun's look and UCX's.
        wait_until(
            lambda: all("state UP" in shell.run("ip", "link", "show", "docker0").out for shell in shells),
            "the carrier",
        )

    yield add
    for shell in shells:
        shell.run("sh", "-c", "ip link delete docker0; ip link delete inner; true")


@pytest.fixture
def docker0(add_interface):
    if not ON_SITE:
        add_interface(dict.fromkeys(["node1", "node2", "node3"], "172.17.0.1/16"), bridge=False)


@pytest.mark.parametrize("arguments", ["", f"--interface {GOOD}"])
def test_the_library_keeps_off_an_address_that_all_nodes_have(login, docker0, arguments):
    job = run_job(
        login,
        "salloc",
        "-N2",
        f"rankrun {arguments} --total 2 rankrun-bench latency --bytes 8 --iterations 10 --json",
    )
    assert json_lines(job.out)[0]["verified"] and job.err == ""


@pytest.mark.sampled(4)
@pytest.mark.parametrize(
    "program",
    ["openmpi", *(pytest.param(name, marks=namespaces) for name in ("openmpi5", "mpich5", "torch"))],
)
def test_other_peoples_programs_keep_off_it(login, docker0, program):
    command = TORCH_JOB if program == "torch" else [mpi_job(program)]
    assert login.run("salloc", "-N2", "rankrun", "--total", 4, *command).out == "size 4 sum 10\n"


@namespaces
@pytest.mark.parametrize(
    ("addresses", "bridge", "launch"),
    [
        ({"node2": "172.17.0.1/16"}, False, "salloc -N2 rankrun"),
        ({"node1": "172.17.0.1/16", "node2": "172.17.0.2/16"}, True, "salloc -N2 rankrun"),
        (
            {"node1": "172.17.0.1/16", "node2": "172.17.0.1/16"},
            True,
            f"{SRUN_FOR_OPEN_MPI} -N2 rankrun --passthrough",
        ),
    ],
    ids=["on-one-node", "unjoined-bridges", "passthrough"],
)
def test_other_interfaces_that_lead_nowhere(login, add_interface, addresses, bridge, launch):
    add_interface(addresses, bridge)
    assert login.run(*launch.split(), mpi_job("openmpi")).out == "size 2 sum 3\n"
    assert json_lines(login.run(*launch.split(), *bench("wireup")).out)[0]["verified"]


def test_the_users_choice_of_interfaces_stands(login, docker0):
    (login.folder / ".nccl.conf").write_text("NCCL_SOCKET_IFNAME=mine\n")
    show = "echo $UCX_NET_DEVICES ${OMPI_MCA_btl_tcp_if_exclude-unset}"
    show += " ${NCCL_SOCKET_IFNAME-unset} $GLOO_SOCKET_IFNAME"
    chosen = {"UCX_NET_DEVICES": "mine", "OMPI_MCA_btl_tcp_if_include": "mine"}
    job = login.run("salloc", "-N2", "rankrun", "sh", "-c", show, env=chosen)
    assert job.out == f"mine unset unset {GOOD}\n" * 2


@namespaces
def test_nothing_is_set_where_all_interfaces_work(login):
    assert (
        login.run("salloc", "-N2", "rankrun", "sh", "-c", "env | grep -E '^UCX_|IFNAME|_if_' || true").out
        == ""
    )


def test_the_doctor_names_the_interface(login, docker0):
    report = json.loads(run_job(login, "salloc", "-N2", "rankrun-info doctor --json").out)
    (network,) = [check for check in report["checks"] if check["check"] == "network"]
    assert network["status"] == "note" and f"on node2, ranks are kept off {DEAD_END} (" in network["found"]


@namespaces
def test_a_pmix_plugin_that_srun_lists_but_cannot_load(login):
    libraries = "$(find /usr/lib -name 'libpmix.so.2.*')"
    script = (
        f"for f in {libraries}; do mount --bind /dev/null $f; done; srun --mpi=list; ! srun --mpi=pmix true"
    )
    job = login.run(
        "salloc", "-N2", "unshare", "--mount", "sh", "-ec", f"{script}; rankrun printenv WORLD_SIZE"
    )
    assert "pmix_v" in job.out + job.err and job.out.endswith("2\n2\n")


@pytest.mark.parametrize("launch", ["rankrun -n 2", "salloc -N2 rankrun", "srun -N2 --mpi=pmix rankrun -n 1"])
def test_an_old_pmix_library_first_on_the_path(login, launch):
    words = launch.replace("rankrun", f"env LD_LIBRARY_PATH={OLD_PMIX} rankrun").split()
    job = login.run(*words, "-x", "LD_LIBRARY_PATH=", "pmix-client")
    assert job.out == "size 2 sum 3\n"


@pytest.mark.parametrize(
    "launch", ["srun --mpi=none -N2 rankrun -n 1", "salloc -N2 rankrun --srun-arg=--mpi=none"]
)
def test_without_a_folder_to_meet_in_the_job_ends_at_once(login, launch):
    no_home = {"HOME": "/proc/none"}
    job = login.run(*launch.split(), "true", env=no_home, cwd="/proc", code=125)
    assert "give -d" in job.err and "never arrived" not in job.err
    login.run(*launch.split(), "-d", login.folder / "meet", "true", env=no_home, cwd="/proc")
    login.run(*launch.split(), "true", env=no_home)  # they meet in the working folder
    assert not list(login.folder.glob(".rankrun*"))


@pytest.mark.parametrize("node", [0, 1])
def test_a_launcher_that_cannot_come_does_not_hold_the_others(login, node):
    script = f'[ $SLURM_PROCID = {node} ] && set -- --interface nothing0; exec rankrun -n 1 "$@" true'
    job = login.run("srun", "--mpi=none", "-N2", "sh", "-c", script, "sh", code=125)
    assert job.err.count("rankrun: ") == 1 and "nothing0" in job.err


def test_without_scontrol_the_job_runs_and_says_so(login):
    (login.folder / "scontrol").symlink_to(shutil.which("false"))
    job = run_job(
        login, "salloc", "-N2 -n3 --gpus-per-node=2", f"PATH={login.folder}:$PATH rankrun printenv WORLD_SIZE"
    )
    assert job.out == "4\n" * 4 and "scontrol does not show this job" in job.notices[0]
