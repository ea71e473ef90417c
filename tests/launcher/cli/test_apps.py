"""Several programs in one job."""

import json

import pytest
from fake_gpus import FakeGpus
from launching import mpi_job

FILE = """# a manager, and workers
-n 1 --gpus-per-rank 0 -x ROLE=manager echo 'a b' "c\\"d"

-np 2 --gpus-per-rank=1 \\
    echo worker  # these have GPUs
--gpus-per-rank 2 echo '#'
"""


def plan_of(sh, *arguments, gpus=4):
    return json.loads(
        sh.run("rankrun", "--dry-run", "--json", *arguments, env=FakeGpus(sh.folder, gpus).env).out
    )["ranks"]


@pytest.mark.parametrize(
    "text",
    [FILE, FILE.replace("\n", "\r\n"), FILE.replace("\n", "\r"), "\ufeff" + FILE.rstrip()],
    ids=["plain", "crlf", "cr", "bom"],
)
def test_each_app_has_its_own_gpus_and_variables(sh, text):
    (sh.folder / "apps").write_bytes(text.encode())
    ranks = plan_of(sh, "-x", "ROLE=worker", "--app-file", "apps")
    assert [
        (r["app"], r["command"][1:], r["env"]["ROLE"], r["env"]["CUDA_VISIBLE_DEVICES"]) for r in ranks
    ] == [
        (0, ["a b", 'c"d'], "manager", ""),
        (1, ["worker"], "worker", "2"),
        (1, ["worker"], "worker", "3"),
        (2, ["#"], "worker", "0,1"),
    ]


@pytest.mark.parametrize("mpi", ["openmpi", "mpich"])
def test_the_apps_are_one_world(sh, mpi):
    program = mpi_job(mpi, "mpi_dynamic")
    assert (
        sh.run("rankrun", "--app-line", f"{program} apps", "--app-line", f"-n 2 {program} apps").out
        == "0 1 1\n"
    )


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (b"true\necho 'open\n", [], "apps, line 2: a ' is never closed"),
        (b"-n 2\n", [], "line 1: no program"),
        (b"-n none true", [], "line 1: -n takes"),
        (b"--timeout 1 true", [], "other options go on the command line"),
        (b"# nothing\n", [], "names no program"),
        ("true\n".encode("utf-16"), [], "not UTF-8"),
        (b"true", ["-n", 2], "counts its ranks with -n"),
        (b"true", ["false"], "'false' cannot follow"),
        (b"-n 262144 true\ntrue", [], "at most 262144"),
    ],
)
def test_a_bad_app_file_is_refused(sh, text, options, message):
    (sh.folder / "apps").write_bytes(text)
    assert message in sh.run("rankrun", "--app-file=apps", *options, code=125).err


def test_no_app_starts_if_one_is_missing(sh):
    job = sh.run("rankrun", "--app-line", "echo ran", "--app-line", "./missing", code=127)
    assert job.out == "" and "./missing" in job.err


def test_a_colon_stays_the_programs_with_a_word(sh):
    job = sh.run("rankrun", "-n", 1, "echo", ":", "-n", 2, "./b")
    assert job.out == ": -n 2 ./b\n" and "only echo runs" in job.err and "--app-file" in job.err
    assert sh.run("rankrun", "-n", 1, "sort", "-t", ":", "-n", "/dev/null").err == ""


def test_a_rank_may_have_all_gpus(sh):
    (rank,) = plan_of(sh, "--gpus-per-rank", "all")
    assert rank["env"]["CUDA_VISIBLE_DEVICES"] == "0,1,2,3" and "NCCL_TESTS_DEVICE" not in rank["env"]
    assert [r["gpus"] for r in plan_of(sh, "--gpus-per-rank", "all", gpus=0)] == [[]]


def test_programs_that_choose_by_local_rank_are_told_their_gpus(sh):
    own = plan_of(sh, "--gpus-per-rank", 2)[1]["env"]
    assert (own["NCCL_TESTS_DEVICE"], own["JAX_LOCAL_DEVICE_IDS"]) == ("0", "0,1")
    everyones = plan_of(sh, "--gpus-per-rank", 2, "--gpu-visibility", "all")[1]["env"]
    assert not {"NCCL_TESTS_DEVICE", "JAX_LOCAL_DEVICE_IDS"} & everyones.keys()


@pytest.mark.parametrize(
    ("launcher", "text", "said"),
    [
        (["rankrun", "--app-file"], "echo a # C:\\\necho b\n", "a b"),
        (["rankrun", "--app-file"], "echo a#1 '#' \\\nb\n", "# a#1 b"),
        (["rankrun-mpirun", "--app"], "-np 1 echo a # C:\\\n-np 1 echo b\n", "a b"),
    ],
)
def test_a_backslash_in_a_comment_continues_nothing(sh, launcher, text, said):
    (sh.folder / "apps").write_text(text)
    assert sorted(sh.run(*launcher, "apps").out.split()) == said.split()


@pytest.mark.parametrize("comment", ["a # C:\\", "a // C:\\", "// C:\\\na"])
def test_nor_does_one_in_a_host_file(sh, comment):
    (sh.folder / "hosts").write_text(comment + "\nb\n")
    plan = sh.run("rankrun", "--hostfile", "hosts", "-n", 1, "--dry-run", "--json", "true").out
    assert [rank["host"] for rank in json.loads(plan)["ranks"]] == ["a", "b"]
