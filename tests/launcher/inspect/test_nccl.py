"""Hangs in which every rank waits for its GPU. NCCL's RAS, NVML and the ranks are stand-ins."""

import json
import os

import pytest
from fake_gpus import FakeGpus
from fake_ras import FakeRas
from harness import require
from launching import Report, compiled
from looking import SOON, Watched

BOTH_FORMS = pytest.mark.parametrize("speaks_json", [True, False], ids=["json", "text"])
# Rank 0 synchronizes at every step, and so is always behind.
USUAL = [{"AllReduce": 40}, *[{"AllReduce": 42}] * 3]


@pytest.fixture(scope="module")
def program():
    return compiled("cc", "gpu_wait", [], "gpu-wait")


@pytest.fixture
def ras(speaks_json):
    with FakeRas(speaks_json) as server:
        yield server


def hung(sh, program, ras, counts):
    job = Watched(sh, "-n", 4, program, env=ras.env).until("up")
    ras.counts = {job.pids[rank]: each for rank, each in enumerate(counts)}
    return job


@BOTH_FORMS
def test_nccls_own_client_accepts_the_stand_in(sh, ras):
    client = (
        require(os.environ.get("RANKRUN_TEST_NCCL"), "RANKRUN_TEST_NCCL, a prefix with ncclras")
        + "/bin/ncclras"
    )
    ras.counts = dict(enumerate(USUAL, 100))
    command = [client, "-h", "127.0.0.1", "-p", ras.port, "-t", 1, "-v"]
    assert sh.run(*command).out == ras.text()
    as_json = sh.run(*command, "-f", "json", code=0 if ras.speaks_json else 1).out
    assert not ras.speaks_json or json.loads(as_json)["communicators"][0]["size"] == 4


@BOTH_FORMS
def test_a_rank_that_is_only_behind_is_not_named(sh, program, ras):
    verdict = hung(sh, program, ras, USUAL).why("--for", "2s")
    assert verdict[:2] == ("unknown", [])
    assert "40 AllReduce operations where the others have 42, as is normal" in verdict.evidence
    assert f"ncclras -v -h 127.0.0.1 -p {ras.port}" in verdict.evidence


@BOTH_FORMS
@pytest.mark.parametrize(
    ("counts", "text"),
    [
        ({"AllReduce": 41, "Broadcast": 1}, "and 1 Broadcast operations where the others have 0"),
        (None, "does not answer"),
    ],
    ids=["differs", "silent"],
)
def test_ras_gives_a_rank_away(sh, program, ras, counts, text):
    verdict = hung(sh, program, ras, [*USUAL[:3], counts]).why(*SOON)
    assert verdict[:2] == ("hang", [3]) and text in verdict.evidence


@pytest.mark.parametrize("speaks_json", [True])
def test_counts_that_rise_mean_progress(sh, program, ras):
    ras.rises = True
    assert hung(sh, program, ras, [*USUAL[:3], None]).why("--for", "3s").kind != "hang"


@pytest.mark.parametrize("sign", ["idle", "xid"])
def test_a_gpu_gives_a_rank_away(sh, program, sign):
    gpus = FakeGpus(sh.folder)
    job = Watched(sh, "--gpu-health", "warn", program, env=gpus.env).until("up")
    for gpu in range(4):
        gpus.set(gpu, busy=0 if (gpu, sign) == (2, "idle") else 100)
    if sign == "xid":
        gpus.xid(2, 74)
    verdict = job.why(*SOON)
    assert verdict[:2] == ("hang", [2])
    assert {"idle": "only its GPU is idle", "xid": "it reported Xid 74"}[sign] in verdict.evidence
    assert job.ranks()[0]["nccl_ras"] in job.info("ps").out


def test_a_stall_kills_no_rank_for_being_the_smallest_group(sh, program):
    report = Report(sh)
    job = sh.run(
        "rankrun",
        "-n",
        4,
        "--stall-timeout",
        "1s",
        "--on-failure",
        "continue",
        *report.option,
        program,
        code=124,
    )
    assert "nothing shows which rank is at fault" in job.err
    assert [event["code"] for event in report.events("rank_exited")] == [143] * 4
