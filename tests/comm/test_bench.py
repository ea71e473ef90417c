"""rankrun-bench's output and its errors."""

import json
import re
import shutil
import time

import pytest
from harness import json_lines, require


@pytest.mark.parametrize("backend", ["pmix", "file", "env"])
def test_wireup(sh, backend):
    job = sh.run("rankrun", "-n", 4, "-x", f"RANKRUN_BACKEND={backend}", "rankrun-bench", "wireup", "--json")
    expected = {"test": "wireup", "ranks": 4, "nodes": 1, "backend": backend, "verified": True}
    assert expected.items() <= json.loads(job.out).items()
    assert job.err == ""


def test_wireup_alone_and_under_mpirun(sh):
    assert json.loads(sh.run("rankrun-bench", "wireup", "--json").out)["ranks"] == 1
    mpirun = require(shutil.which("mpirun.openmpi"), "Open MPI")
    result = json.loads(sh.run(mpirun, "--oversubscribe", "-n", 3, "rankrun-bench", "wireup", "--json").out)
    assert (result["ranks"], result["backend"], result["verified"]) == (3, "pmix", True)


@pytest.mark.parametrize(
    ("test", "smallest", "largest"),
    [("latency", 0, 22), ("bandwidth", 0, 22), ("allreduce", 3, 22), ("alltoall", 0, 20)],
)
def test_a_sweep_prints_a_table(sh, test, smallest, largest):
    job = sh.run("rankrun", "-n", 3, "rankrun-bench", test, "--iterations", 2)
    title, heading, *rows = job.out.splitlines()
    assert title == f"# rankrun-bench {test}: 3 ranks on 1 node, backend pmix, host memory"
    assert ("Bandwidth (MB/s)" if test == "bandwidth" else "Latency (us)") in heading
    table = [row.split() for row in rows]
    assert [int(row[0]) for row in table] == [2**power for power in range(smallest, largest + 1)]
    assert all(row[2:] == ["2", "yes"] for row in table)
    assert job.err == ""


@pytest.mark.parametrize("size", [0, 8])
@pytest.mark.parametrize("test", ["latency", "bandwidth", "putget", "allreduce", "alltoall"])
def test_one_size_as_json(sh, test, size):
    job = sh.run("rankrun", "-n", 2, "rankrun-bench", test, "--bytes", size, "--seconds", 0.01, "--json")
    result = json.loads(job.out)
    assert (result["test"], result["bytes"], result["verified"]) == (test, size, True)
    assert result["usec"] > 0


def test_recovery_runs_without_failures(sh):
    start = time.time()
    [result] = json_lines(
        sh.run("rankrun", "-n", 3, "rankrun-bench", "recovery", "--seconds", 0.05, "--json").out
    )
    assert (result["epoch"], result["ranks"], result["verified"]) == (0, 3, True)
    assert start < result["time"] < time.time()


def test_a_wrong_payload_fails_the_run(sh):
    """Rank 1 sends less than rank 0 expects, and has room for no more."""
    uneven = "exec rankrun-bench latency --iterations 1 --bytes $((8 - RANKRUN_RANK))"
    assert "sent more than the 7 bytes" in sh.run("rankrun", "-n", 2, "sh", "-c", uneven, code=1).err
    uneven = "exec rankrun-bench bandwidth --iterations 1 --json --bytes $((8 + 8 * RANKRUN_RANK))"
    job = sh.run("rankrun", "-n", 2, "sh", "-c", uneven, code=1)
    assert json.loads(job.out)["verified"] is False


def test_version_and_transports(sh):
    version = sh.run("rankrun-bench", "--version").out
    ucx, cuda = re.fullmatch(
        r"rankrun-bench \S+ \(UCX (\S+), (with|without) CUDA support\)\n", version
    ).groups()
    found = json.loads(sh.run("rankrun-bench", "transports", "--json").out)
    assert (found["ucx_version"], found["cuda_built"]) == (ucx, cuda == "with")
    assert {"tcp/lo", "sysv/memory"} <= set(found["transports"])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "TEST"),
        ("speed", "speed"),
        ("latency --fast", "--fast"),
        ("latency --bytes -1", "--bytes"),
        ("latency --bytes 1k", "--bytes"),
        ("latency --iterations 0", "--iterations"),
        ("latency --seconds nan", "--seconds"),
        ("latency --seconds 1 --iterations 1", "not both"),
        ("latency --memory disk", "disk"),
        ("latency", "needs 2 ranks"),
        ("allreduce --bytes 12", "multiple of 8"),
    ],
)
def test_usage_errors(sh, arguments, cause):
    job = sh.run("rankrun-bench", *arguments.split(), code=125)
    [line] = job.err.splitlines()
    assert line.startswith("rankrun-bench: ") and cause in line
    assert job.out == ""


def test_unusable_ucx_settings_and_unwritable_output_are_errors(sh):
    assert "UCX_TLS" in sh.run("rankrun-bench", "wireup", env={"UCX_TLS": "nonsense"}, code=1).err
    with open("/dev/full", "w") as full:
        assert "cannot write" in sh.run("rankrun-bench", "wireup", stdout=full, code=1).err


def test_the_transports_of_ucx_conf_are_kept(sh):
    (sh.folder / "ucx.conf").write_text("# mine\n\n  UCX_TLS = posix,self\n")
    found = json.loads(sh.run("rankrun-bench", "transports", "--json").out)["transports"]
    assert {name.partition("/")[0] for name in found} == {"posix", "self"}
