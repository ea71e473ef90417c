"""Command lines of Open MPI and Hydra, under the originals and under rankrun-mpirun."""

import os
import re
import shutil

import pytest
from fake_gpus import FakeGpus
from harness import BUILD, SOURCE, json_lines, prefix_in, require
from launching import mpi_job
from originals import assert_alike, write_show

FILES = {
    "slots": "node1 slots=2\nnode2 slots=3 max_slots=4  # the large one\n\nnode3 slots=1\n",
    "bare": "node1\nnode2\n",
    "repeats": "node2\nnode2\nnode1\nnode2\n",
    "colons": "node1:2\n# a comment\nnode2:1\nnode3:3\n",
    "apps": "-np 1 -x A=1 ./show one\n# a comment\n-np 2 -x A=1 ./show two\n",
    "config": "-n 1 -env A 1 ./show one\n-n 2 ./show two\n",
}
OPEN_MPI = """
-np 2 SHOW
-n 1 SHOW word
-c 2 show
SHOW
--np 3 --oversubscribe SHOW
-np 2 -x A=1 -x B SHOW
-np 1 --mca btl self,tcp -mca pml ob1 SHOW
-np 2 -wdir sub SHOW
-np 2 --bind-to core SHOW
-np 2 --map-by core SHOW
-np 1 --map-by slot:PE=2 SHOW
-np 2 -bind-to none SHOW
-np 2 --map-by socket --bind-to socket --allow-run-as-root SHOW
-np 1 SHOW a : -np 1 SHOW b
--oversubscribe --app apps
-H node1,node2 SHOW
-np 3 -H node2:2,node1:2 SHOW
-host node1,node1,node3 SHOW
-np 4 --host node1:2,node2:2 --map-by node SHOW
-np 4 -H node1:2,node2:2 --rank-by node --map-by slot SHOW
-np 4 -H node1:2,node2:2 --map-by node --rank-by slot SHOW
-np 4 -H node1,node2 --oversubscribe SHOW
-hostfile slots SHOW
-np 4 --hostfile slots SHOW
-np 5 -machinefile slots --map-by node SHOW
-np 3 --hostfile bare SHOW
--hostfile repeats SHOW
-hostfile slots -N 1 SHOW
-npernode 2 -H node1:2,node3:2 SHOW
-hostfile bare --map-by ppr:1:node:PE=2 SHOW
-np 3 -hostfile bare --map-by ppr:2:node --bind-to core SHOW
-hostfile bare --map-by ppr:1:socket --bind-to core SHOW
-np 1 -H node3 SHOW a : -np 2 -H node1:2 SHOW b
-np 2 -H login,node1 --mca plm_rsh_args '-o Compression=no' -x A=x SHOW
""".strip().splitlines()
HYDRA = """
-n 2 SHOW
-np 5 SHOW word
-l SHOW
-n 2 -genv A 1 SHOW
-n 2 -genv A=1 -genvall SHOW
-n 1 -env A 1 SHOW a : -n 2 -env A 2 SHOW b
-genv A 1 -n 1 SHOW a : SHOW b
-n 2 -wdir sub SHOW
-n 2 -bind-to core -genv A 1 SHOW
-n 4 -ppn 4 -bind-to core SHOW
-n 1 -ppn 1 -bind-to core:2 SHOW
-n 2 -ppn 2 -bind-to socket SHOW
-n 2 -ppn 2 -bind-to none SHOW
-configfile config
-prepend-rank -n 2 SHOW
-hosts node1,node2 SHOW
-hosts node1,node2 -n 5 SHOW
-host node1,node2 -n 4 SHOW
-hosts node2:2,node1:1 -n 7 SHOW
-hosts node1,node2,node3 -ppn 2 -n 5 SHOW
-hosts node1,node2 -ppn 2 -n 6 SHOW
--hosts=node3,node1 -n 3 SHOW
-hosts node1,node1,node2 -n 4 SHOW
-f colons SHOW
-f colons -n 4 SHOW
-f colons -n 9 SHOW
-machinefile colons -ppn 1 -n 4 SHOW
-f bare -n 3 SHOW
-f repeats -n 3 SHOW
-f bare -n 1 SHOW a : -n 2 SHOW b
-f bare -ppn 2 -n 4 -bind-to core SHOW
-launcher ssh -hosts login,node1 -n 2 -iface eth0 SHOW
""".strip().splitlines()
OF_OPEN_MPI = [
    f"OMPI_COMM_WORLD_{name}" for name in ("RANK", "SIZE", "LOCAL_RANK", "LOCAL_SIZE", "NODE_RANK")
]
OF_OPEN_MPI += ["OMPI_NUM_APP_CTX", "OMPI_MCA_btl", "A", "OMP_NUM_THREADS", "CUDA_VISIBLE_DEVICES"]
OF_HYDRA = ["PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS", "A", "B", "OMP_NUM_THREADS"]
LINKS = BUILD / "libexec/rankrun"


@pytest.fixture
def shell(ssh_login):
    require(
        len(os.sched_getaffinity(0)) == os.cpu_count() >= 2, "all of the machine's CPUs, and at least two"
    )
    ssh_login.env |= {"B": "inherited"}
    for name, text in FILES.items():
        (ssh_login.folder / name).write_text(text)
    return ssh_login


@pytest.mark.sampled(4)
@pytest.mark.parametrize("line", OPEN_MPI)
def test_originals_open_mpi(shell, line):
    write_show(shell, OF_OPEN_MPI)
    assert_alike(shell, ["mpirun.openmpi"], ["rankrun-mpirun"], line)


@pytest.mark.sampled(4)
@pytest.mark.parametrize("line", HYDRA)
def test_originals_hydra(shell, line):
    write_show(shell, OF_HYDRA)
    assert_alike(shell, ["mpiexec.hydra"], ["rankrun-mpirun"], line)


@pytest.fixture
def large(sh):
    """Variables that make hwloc show two sockets of two NUMA nodes of two cores, as large.xml does."""
    shape = {"HWLOC_SYNTHETIC": "package:2 numa:2 core:2 pu:2", "HWLOC_THISSYSTEM": "0"}
    sh.run("lstopo-no-graphics", "large.xml", env=shape)
    return shape


def planned_cpus(sh, line, program):
    (plan,) = json_lines(
        sh.run("rankrun-mpirun", "--topology", "large.xml", "--json", *line.split(), program).out
    )
    return [span(rank["cpus"]) for rank in plan["ranks"]]


def span(text):
    first, _, last = text.partition("-")
    return int(first), int(last or first)


BINDINGS = """
-np 4 --bind-to core
-np 3 --bind-to socket
-np 4 --map-by socket
-np 3 --map-by numa
-np 4 --map-by socket --bind-to core
-np 4 --map-by socket:PE=2
-np 3 --map-by slot:PE=2
-np 4 --map-by slot --bind-to core
-np 4 --map-by ppr:2:socket --bind-to socket
-np 4 --map-by ppr:2:socket:PE=2
-np 8 --map-by ppr:2:numa --bind-to core
-np 3 --map-by ppr:3:node --bind-to core
""".strip().splitlines()


@pytest.mark.parametrize(
    "line",
    [
        *BINDINGS,
        "-np 3 --bind-to numa",
        "-np 4 --map-by slot --bind-to numa",
        "-np 3 --use-hwthread-cpus",
        "-np 2 --use-hwthread-cpus --map-by slot:PE=3",
        "--map-by slot:PE=4",
    ],
)
def test_originals_open_mpi_5_on_two_sockets(sh, large, line):
    program = mpi_job("openmpi5")
    mpirun = prefix_in("RANKRUN_TEST_OMPI5") + "/bin/mpirun"
    shown = sh.run(
        mpirun, "--do-not-launch", "--display", "map", *line.split(), "true", env=large, code=None
    ).out
    theirs = [
        (kind, *span(ids)) for kind, ids in re.findall(r"Bound: package\[\d\]\[(core|hwt):L([\d-]+)\]", shown)
    ]
    assert planned_cpus(sh, line, program) == [
        (a, b) if kind == "hwt" else (2 * a, 2 * b + 1) for kind, a, b in theirs
    ]


@pytest.mark.sampled(4)
@pytest.mark.parametrize(
    "line", [*BINDINGS, "-np 2 --bind-to core", "-np 4 --map-by socket --rank-by core --bind-to core"]
)
def test_originals_open_mpi_4_on_two_sockets(sh, large, line):
    real = large | {"HWLOC_THISSYSTEM": "1"}  # or it gives up before it shows the map
    shown = sh.run("mpirun.openmpi", "--display-map", *line.split(), "true", env=real, code=None).out
    theirs = sorted(
        (int(rank), re.sub("[^B.]", "", marks))
        for rank, marks in re.findall(r"rank: (\d+) Bound: .*:(\[.*\])", shown)
    )
    assert planned_cpus(sh, line, mpi_job("openmpi")) == [
        (marks.index("B"), marks.rindex("B")) for _, marks in theirs
    ]


@pytest.mark.parametrize(
    "line",
    [
        "-bind-to core",
        "-bind-to core:2",
        "-bind-to socket",
        "-bind-to numa",
        "-bind-to hwthread",
        "-bind-to core -map-by socket",
    ],
)
def test_originals_hydra_on_two_sockets(sh, large, line):
    line = f"-n 3 -ppn 3 {line}"
    shown = sh.run(
        "mpiexec.hydra", *line.split(), "true", env=large | {"HYDRA_TOPO_DEBUG": "1"}, code=None
    ).out
    theirs = sorted(
        (rank, marks.replace(" ", ""))
        for rank, marks in re.findall(r"process (\d+) binding: ([01 ]+)", shown)
    )
    assert planned_cpus(sh, line, "true") == [(marks.index("1"), marks.rindex("1")) for _, marks in theirs]


def test_all_gpus_stay_visible(sh):
    gpus = FakeGpus(sh.folder, 4).env
    show = ["sh", "-c", "echo ${CUDA_VISIBLE_DEVICES-all}"]
    job = sh.run("rankrun-mpirun", "-np", 5, *show, env=gpus)
    assert (job.out, job.err) == ("all\n" * 5, "")
    assert (
        sh.run("rankrun-mpirun", "-np", 1, "-x", "CUDA_VISIBLE_DEVICES=3,1", *show, env=gpus).out == "3,1\n"
    )
    (plan,) = json_lines(
        sh.run(
            "rankrun-mpirun", "-np", 3, "--dry-run", "--json", "-x", "CUDA_VISIBLE_DEVICES=3,1", env=gpus
        ).out
    )
    assert [rank["gpus"][0]["index"] for rank in plan["ranks"]] == [3, 1, 3]


@pytest.mark.parametrize(("mpi", "hosts"), [("mpich", "abab"), ("openmpi", "aabb")])
def test_the_program_decides_where_the_line_does_not(sh, mpi, hosts):
    (sh.folder / "hosts").write_text("a\nb\n")
    sh.run("lstopo-no-graphics", "-i", "core:2 pu:1", "small.xml")
    (plan,) = json_lines(
        sh.run(
            "rankrun-mpirun",
            "-np",
            4,
            "-hostfile",
            "hosts",
            "--topology",
            "small.xml",
            "--json",
            mpi_job(mpi),
        ).out
    )
    assert "".join(rank["host"] for rank in plan["ranks"]) == hosts


@pytest.mark.parametrize("mpi", ["openmpi", "openmpi5", "mpich5"])
def test_an_mpi_job_whose_ranks_are_numbered_by_turns(shell, mpi):
    job = shell.run("rankrun-mpirun", "-np", 5, "-H", "node1:3,node2:3", "--map-by", "node", mpi_job(mpi))
    assert job.out == "size 5 sum 15\n"


def test_output_as_under_open_mpi(sh):
    crash = "import ctypes; c = ctypes.CDLL(None); c.printf(b'x\\n'); c.abort()"
    job = sh.run(
        "rankrun-mpirun",
        "-np",
        1,
        "--tag-output",
        "--output-filename",
        "out",
        "--report-bindings",
        "python3",
        "-I",
        "-c",
        crash,
        code=134,
    )
    assert job.out == "[1,0]<stdout>:x\n" and (sh.folder / "out/1/rank.0/stdout").read_text() == "x\n"
    assert "rank 0 on" in job.err and "bound to CPUs" in job.err


def test_the_remaining_flags(sh):
    (sh.folder / "in").write_text("text\n")
    with (sh.folder / "in").open() as text:
        assert sh.run("rankrun-mpirun", "-n", 2, "--stdin", 1, "-l", "cat", stdin=text).out == "[1] text\n"
    assert sh.run("rankrun-mpirun", "-n", 1, "--prefix", "/opt/x", "printenv", "PATH").out.startswith(
        "/opt/x/bin:"
    )
    assert sh.run("rankrun-mpirun", "-n", 1, "printenv", "MASTER_PORT", env={"MASTER_PORT": 77}).out == "77\n"
    sh.run("rankrun-mpirun", "-n", 1, "--timeout", "0.1", "sleep", 600, code=124)
    assert sh.run("rankrun-mpirun", "--version").out.startswith("rankrun ")
    assert (
        "after size 2"
        in sh.run(
            "rankrun-mpirun", "-n", 3, "--with-ft", "ulfm", mpi_job("openmpi5", "mpi_dynamic"), "ulfm"
        ).out
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--preload-binary true", "--preload-binary cannot be honoured"),
        ("--map-by dist true", "--map-by dist cannot be honoured"),
        ("--map-by socket:device=x true", "--map-by device=x cannot be honoured"),
        ("--mca orte_xml_output 1 true", "orte_xml_output cannot be honoured"),
        ("--cpu-set 4000 -np 1 true", "no CPU with the logical number 4000"),
        ("--mca plm isolated -H elsewhere true", "the host elsewhere cannot be honoured"),
        ("--oversubscibe true", "did you mean --oversubscribe?"),
        ("-np", "-np needs a value"),
        ("-np 2", "no program"),
        ("-np 3 -H localhost:2 --nooversubscribe true", "free slots are only 2"),
        ("-np 3 -N 2 true", "allows only 2"),
        ("-H -oProxyCommand=x true", "is not a host name"),
        ("-np 1 -wdir nowhere true", "cannot enter"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(sh, line, message):
    assert message in sh.run("rankrun-mpirun", *line.split(), code=125).err


@pytest.mark.sampled(4)
@pytest.mark.parametrize(
    ("allocation", "line"),
    [
        ("-N2 --ntasks-per-node=2", "SHOW"),
        ("-N2 -n5", "-np 3 SHOW"),
        ("-N3 --ntasks-per-node=2", "--map-by node -np 5 SHOW"),
        ("-N2 --ntasks-per-node=2", "-N 1 SHOW"),
        ("-N1 -n3", "SHOW"),
    ],
)
def test_originals_in_a_batch_script(shell, allocation, line):
    write_show(shell, OF_OPEN_MPI)
    (shell.folder / "job.sh").write_text('#!/bin/sh\nmpirun "$@"\n')
    originals = shell.folder / "originals"
    originals.mkdir()
    (originals / "mpirun").write_text('#!/bin/sh\nexec mpirun.openmpi --bind-to none "$@"\n')
    (originals / "mpirun").chmod(0o755)
    batch = f'PATH=$0:$PATH sbatch {allocation} -o out job.sh "$@"; '
    batch += "while squeue -h | grep -q .; do sleep 0.05; done; cat out"
    assert_alike(shell, ["sh", "-c", batch, originals], ["sh", "-c", batch, LINKS], line)


def test_listed_hosts_in_an_allocation(shell):
    where = ["sh", "-c", "echo $RANK $(hostname) $(cat)"]
    job = shell.run("sh", "-c", 'echo in | salloc -N3 rankrun-mpirun -H node3,node2:2 "$@"', "sh", *where)
    assert sorted(job.out.splitlines()) == ["0 node3 in", "1 node2", "2 node2"]
    assert shell.run("salloc", "-N3", "rankrun", "-H", "node2:2", "hostname").out == "node2\n" * 2
    assert shell.run("salloc", "-N2", "rankrun", "--exclude", "node1", "hostname").out == "node2\n"
    assert (
        "not in this allocation" in shell.run("salloc", "-N1", "rankrun", "-H", "node3", "true", code=125).err
    )


def test_ctest_in_an_allocation(shell):
    shutil.copy(SOURCE / "tests/launcher/programs/mpi_job.c", shell.folder)
    (shell.folder / "CMakeLists.txt").write_text("""cmake_minimum_required(VERSION 3.20)
        project(uses_mpi C)
        find_package(MPI REQUIRED)
        add_executable(job mpi_job.c)
        target_link_libraries(job MPI::MPI_C)
        enable_testing()
        add_test(NAME three COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 3 $<TARGET_FILE:job>)
        set_tests_properties(three PROPERTIES PASS_REGULAR_EXPRESSION "size 3 sum 6")""")
    shell.run("cmake", "-S.", "-Bout", f"-DMPIEXEC_EXECUTABLE={BUILD}/bin/rankrun-mpirun", limit=180)
    shell.run("cmake", "--build", "out")
    shell.run("salloc", "-N2", "--ntasks-per-node=2", "ctest", "--test-dir", "out", "--output-on-failure")
