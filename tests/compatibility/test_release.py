"""What was written for the latest release, or stored with any release, still works.

Each release has a folder here with that release's own output: lines.jsonl has command lines with their
plans, output and reports, as observing.py records them, and report.jsonl is a whole report.
pairs.jsonl is the report of an --each-pair, and pairs.txt the table that it printed.
"""

import json
import shlex
from pathlib import Path

import pytest
from compatibility.observing import observe
from harness import SOURCE, json_lines, require

HERE = Path(__file__).parent
RELEASES = ["a7fdea1", "a7d633e"]
RELEASE = RELEASES[-1]
LINES = [line for release in RELEASES for line in json_lines((HERE / release / "lines.jsonl").read_text())]


def trimmed(now, then):
    """`now` without the keys that were added since, and without what was not known then."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: trimmed(now[key], value) for key, value in then.items() if key in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return [trimmed(*pair) for pair in zip(now, then, strict=True)]
    return None if then is None else now


@pytest.mark.parametrize("then", LINES, ids=lambda then: then["line"])
def test_a_line_gives_the_same_plan_output_report_and_code(sh, then):
    now = observe(sh, then["line"]) | {"line": then["line"]}
    kinds = {event["event"] for event in then["events"]} | {"rank_failed"}
    now["events"] = [event for event in now["events"] if event["event"] in kinds]
    assert trimmed(now, then) == then


def test_those_lines_use_every_flag_of_its_help():
    used = {word for then in LINES for word in shlex.split(then["line"])}
    assert set((HERE / RELEASE / "flags.txt").read_text().split()) <= used


@pytest.mark.parametrize("release", RELEASES)
def test_a_stored_report_is_read_whole(sh, release):
    stored = HERE / release / "report.jsonl"
    shown = sh.run("rankrun-info", "report", stored, "--svg", "report.svg")
    [failure] = [event for event in json_lines(stored.read_text()) if event["event"] == "rank_failed"]
    assert shown.err == "" and "with code 0" in shown.out and failure["detail"] in shown.out
    assert "attempt 1" in (sh.folder / "report.svg").read_text()


def test_a_stored_report_of_pairs_is_read_whole(sh):
    shown = sh.run("rankrun-info", "report", HERE / RELEASE / "pairs.jsonl", "--svg", "report.svg")
    assert shown.err == "" and shown.out.endswith((HERE / RELEASE / "pairs.txt").read_text())
    assert "node3 with node4: 40" in (sh.folder / "report.svg").read_text()


def assert_outlives_a_rank(sh, program):
    for policy, said in ("shrink", "2 ranks, sum 16"), ("respawn", "3 ranks, sum 24"):
        job = sh.run("rankrun", "-n", 3, "--on-failure", policy, "--hang-timeout", 60, program)
        assert job.out == f"epoch 1: {said}, plan of 2\n"


def test_a_program_written_against_its_headers_builds_and_runs(sh):
    assert_outlives_a_rank(sh, "released-rank")


@pytest.mark.slow
def test_a_rank_built_with_its_library_runs_under_this_launcher(sh):
    archived = sh.run(
        "git", "-C", SOURCE, "archive", "-o", sh.folder / "old.tar", "--prefix=old/", RELEASE, code=None
    )
    require(archived.returncode == 0, f"a clone that has {RELEASE}")
    sh.run("tar", "-xf", "old.tar")
    (sh.folder / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.25)
        project(user CXX)
        add_subdirectory(old EXCLUDE_FROM_ALL)
        add_executable(old-rank {json.dumps(str(HERE / "released_rank.cpp"))})
        target_link_libraries(old-rank rankrun::comm rankrun::placement)
    """)
    sh.run(
        "cmake",
        "-GNinja",
        "-Bout",
        "-DCMAKE_UNITY_BUILD=ON",
        "-DCMAKE_UNITY_BUILD_BATCH_SIZE=0",
        "-DRANKRUN_WITH_CUDA=OFF",
    )
    sh.run("cmake", "--build", "out", limit=400)
    assert_outlives_a_rank(sh, "out/old-rank")
