"""What the report records, --summary, and rankrun-info report."""

import json
import os
import platform
from xml.etree import ElementTree

import pytest
from fake_gpus import FakeGpus
from harness import SANITIZED, require, wait_until
from launching import Report, python

WORK = python("import time; held = b'x' * (200 << 20); sum(range(20_000_000)); time.sleep(0.3)")
# As the first release wrote it.
RELEASED = """\
{"event":"job_started","time":1700000000.0,"version":1,"job_id":"0a1b","ranks":2,"nodes":2,"command":["./a","<&>\\u0001\\uffff"]}
{"event":"rank_started","time":1700000000.5,"rank":0,"pid":7,"host":"a<b","gpus":"0","attempt":0}
{"event":"rank_started","time":1700000000.5,"rank":1,"pid":8,"host":"c&d","gpus":"","attempt":0}
{"event":"rank_failed","time":1700000002.0,"rank":1,"host":"c&d","reason":"node","code":125,"detail":"c&d"}
{"event":"rank_exited","time":1700000002.5,"rank":0,"code":143}
{"event":"job_restarted","time":1700000003.0,"attempt":1,"ranks":1}
{"event":"rank_started","time":1700000003.0,"rank":0,"pid":9,"host":"a<b","gpus":"0","attempt":1}
{"event":"rank_exited","time":1700000007.0,"rank":0,"code":0}
{"event":"job_ended","time":1700000007.0,"code":0,"detail":""}
"""


@pytest.mark.parametrize("wrapper", [[], ["sh", "-c", '"$@"; true', "-"]], ids=["plain", "behind a script"])
def test_time_and_memory_agree_with_gnu_time(sh, wrapper):
    require(os.path.exists("/usr/bin/time"), "GNU time")
    report = Report(sh)
    sh.run(
        "rankrun", *report.option, "--wrap", "/usr/bin/time -o time.{rank} -f '%e %U %S %M'", *wrapper, *WORK
    )
    wall, user, system, kib = map(float, (sh.folder / "time.0").read_text().split())
    [end] = report.events("rank_exited")
    assert end["wall_seconds"] >= wall - 0.01
    assert (end["user_seconds"], end["system_seconds"]) == pytest.approx(
        (user, system), rel=0.1, abs=0.1 if SANITIZED else 0.03
    )
    assert end["max_rss_bytes"] == pytest.approx(kib * 1024, rel=0.1)
    assert end["max_gpu_bytes"] is None


def test_the_start_is_recorded_without_secrets(sh, tmp_path):
    gpus, report = FakeGpus(tmp_path), Report(sh)
    options = [
        "-g",
        "2",
        "-x",
        "mine=hunter2",
        "-xHF_TOKEN=hunter2",
        "-x",
        "NCCL_DEBUG=INFO",
        "--wrap",
        "env A=hunter2",
    ]
    sh.run("rankrun", *options, *report.option, "true", "-v", env=gpus.env | {"AWS_SECRET": "hunter2"})
    [job], [rank] = report.events("job_started"), report.events("rank_started")
    assert "hunter2" not in report.path.read_text()
    assert job["options"] == [word.replace("hunter2", "***") for word in options] + list(
        map(str, report.option)
    )
    assert (job["cwd"], job["slurm_job_id"]) == (str(sh.folder), None)
    assert (
        job["versions"].items()
        >= {"kernel": platform.release(), "driver": "570.00.01", "slurm": None}.items()
    )
    [planned] = json.loads(sh.run("rankrun", "-g", 2, "--dry-run", "--json", env=gpus.env).out)["ranks"]
    assert [rank[key] for key in ("cpus", "numa", "nics")] == [
        planned[key] for key in ("cpus", "numa", "nics")
    ]
    assert rank["gpu_uuids"] == [gpus.uuid(2)]


def test_the_peak_of_gpu_memory_is_kept_for_a_process_behind_a_script(sh, tmp_path):
    gpus, report = FakeGpus(tmp_path, 1), Report(sh)
    inner = "echo $$; until [ -e done ]; do sleep .02; done"
    job = sh.start(
        "rankrun", *report.option, "--summary", "sh", "-c", 'sh -c "$0"; true', inner, env=gpus.logging_env
    )
    pid = int(wait_until(lambda: job.out, "the rank"))
    for processes in 3, 1:
        gpus.set(0, users=",".join([str(pid)] * processes))
        polls = gpus.calls()["nvmlDeviceGetComputeRunningProcesses_v3"]
        wait_until(
            lambda polls=polls: gpus.calls()["nvmlDeviceGetComputeRunningProcesses_v3"] > polls + 1,
            "two polls",
        )
    (sh.folder / "done").touch()
    assert "3.0 GiB" in job.finish().err
    assert report.events("rank_exited")[0]["max_gpu_bytes"] == 3 << 30


def test_the_summary_has_a_line_for_each_process(sh):
    job = sh.run(
        "rankrun",
        "-n",
        2,
        "--summary",
        "--on-failure",
        "restart",
        "sh",
        "-c",
        "[ $RANK$RANKRUN_ATTEMPT != 10 ]",
    )
    heading, *rows = [line.split() for line in job.err.partition("summary:\n")[2].splitlines()]
    assert {"CPUS", "WALL", "MEMORY", "CODE"} <= set(heading) and job.out == ""
    assert [(row[0], row[2]) for row in rows] == [("0", "0"), ("0", "1"), ("1", "0"), ("1", "1")]
    assert rows[2][-2:] == ["1", "exit"]


@pytest.mark.parametrize(
    "text", [RELEASED, "\ufeff" + RELEASED.replace("\n", "\r\n\r\n")], ids=["clean", "resaved"]
)
def test_a_released_report_is_shown_and_drawn(sh, text):
    (sh.folder / "r").write_bytes(text.encode())
    shown = sh.run("rankrun-info", "report", "r", "--svg", "r.svg")
    assert shown.err == "" and "with code 0 after 7.00 s" in shown.out and "2.00 s  c&d" in shown.out
    assert ["0", "a<b", "1", "0", "4.00", "s", "0", "-"] in [line.split() for line in shown.out.splitlines()]
    words = set(ElementTree.parse(sh.folder / "r.svg").getroot().itertext())
    assert {"./a <&>?\ufffd", "a<b", "c&d", "attempt 1", "rank 1: node"} <= words


def test_a_report_that_was_cut_short_says_so(sh):
    (sh.folder / "r").write_text(RELEASED[: RELEASED.index('"attempt":1')])
    shown = sh.run("rankrun-info", "report", "r", "--svg", "r.svg")
    assert "the report stops after 2.50 s" in shown.out and "left out 1 line" in shown.err


@pytest.mark.parametrize(
    ("text", "words", "cause"),
    [
        ("[" * 100000, [], "is no report"),
        (RELEASED.replace('"version":1', '"version":2'), [], "needs a later rankrun"),
        (RELEASED, ["--svg", "r"], "would overwrite r"),
    ],
    ids=["something else", "later", "onto itself"],
)
def test_bad_input_is_refused_and_kept(sh, text, words, cause):
    (sh.folder / "r").write_text(text)
    assert cause in sh.run("rankrun-info", "report", "r", *words, code=125).err
    assert (sh.folder / "r").read_text() == text
