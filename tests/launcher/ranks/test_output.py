"""Output through pipes and files. Whole lines under load, and bounded memory, are among the scenarios."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from harness import SANITIZED, wait_until
from launching import Report, await_output, python

FLOOD = "yes 0123456789"


def wait_for(name):
    return f"until [ -e {name} ]; do sleep 0.01; done"


def test_tags(sh):
    job = sh.run("rankrun", "-n", 2, "--tag-output", "sh", "-c", "echo a; echo; echo b >&2; printf c")
    assert sorted(job.out.split("\n")) == ["[0] ", "[0] a", "[0] c", "[1] ", "[1] a", "[1] c"]
    assert sorted(job.err.splitlines()) == ["[0] b", "[1] b"]


def test_the_longest_whole_line(sh):
    lines = python("import os, sys; print(*[os.environ['RANK'] * (2**21 - 1)] * 3, sep='\\n')")
    job = sh.run("rankrun", "-n", 3, *lines)
    assert sorted(job.out.splitlines()) == [digit * (2**21 - 1) for digit in "000111222"]


def test_a_line_without_end_loses_nothing(sh):
    job = sh.run("rankrun", "-n", 2, "sh", "-c", "head -c 9000000 /dev/zero | tr '\\0' $RANK")
    assert (job.out.count("0"), job.out.count("1"), len(job.out)) == (9000000, 9000000, 18000000)


def test_stdout_and_stderr_to_one_pipe_keep_their_lines(sh):
    lines = python("import sys\nfor i in range(200): print('x' * 9999, file=(sys.stdout, sys.stderr)[i % 2])")
    job = sh.run("sh", "-c", '"$@" 2>&1 | cat', "sh", "rankrun", "-n", 4, *lines)
    assert job.out.splitlines() == ["x" * 9999] * 800


@pytest.mark.parametrize("text", ["Password: ", "\r10%\r20%"])
def test_prompts_and_progress_bars_show_before_their_lines_end(sh, text):
    job = sh.start("rankrun", "-n", 2, "sh", "-c", '[ $RANK = 1 ] || printf %s "$0"; exec sleep 600', text)
    wait_until(lambda: job.files["stdout"].read_bytes() == text.encode(), "the unfinished line")


def test_a_line_that_was_shown_early_is_not_torn(sh):
    script = f"""if [ $RANK = 0 ]; then printf 'begun '; {wait_for("said")}; echo ended
                 else {wait_for("go")}; echo other; touch said; fi"""
    job = await_output(sh.start("rankrun", "-n", 2, "sh", "-c", script), "begun ")
    (sh.folder / "go").touch()
    assert sorted(job.finish().out.splitlines()) == ["begun ended", "other"]


def test_an_unfinished_line_does_not_hold_the_others_for_ever(sh):
    script = f"if [ $RANK = 0 ]; then printf '> '; else {wait_for('go')}; echo other; fi; exec sleep 600"
    job = await_output(sh.start("rankrun", "-n", 2, "--tag-output", "sh", "-c", script), "> ")
    (sh.folder / "go").touch()
    assert await_output(job, "other").out == "[0] > \n[1] other\n"


def test_output_dir(sh):
    folder = sh.folder / "new/logs"
    script = "echo out $RANK; printf 'err\\0' >&2"
    for _ in range(2):
        job = sh.run("rankrun", "-n", 2, "--tag-output", "--output-dir", folder, "sh", "-c", script)
    assert sorted(job.out.splitlines()) == ["[0] out 0", "[1] out 1"]
    kept = {path.name: path.read_text() for path in folder.iterdir()}
    assert kept == {
        "rank-0.out": "out 0\n",
        "rank-1.out": "out 1\n",
        "rank-0.err": "err\0",
        "rank-1.err": "err\0",
    }


@pytest.mark.parametrize(("redirection", "cause"), [(">/dev/full", "No space left"), (">&-", "Bad file")])
@pytest.mark.parametrize("program", ["echo hello", "yes"])
def test_unwritable_output_is_an_error(sh, redirection, cause, program):
    job = sh.run("sh", "-c", f"exec rankrun -n 2 {program} {redirection}", code=125)
    assert f"cannot write to stdout: {cause}" in job.err
    sh.assert_nothing_left()


def test_a_closed_stderr_discards_messages(sh):
    line = "rankrun --max-failures 2 -n 2 sh -c 'echo warning >&2; echo ran' 2>&-"
    assert sh.run("sh", "-c", line).out == "ran\nran\n"


def test_a_stalled_reader_does_not_delay_a_failure(sh):
    report = Report(sh)
    script = f"[ $RANK = 1 ] || exec {FLOOD}; {wait_for('go')}; echo why >&2; exit 3"
    job = sh.start(
        "rankrun", "-n", 2, "--grace", 1, *report.option, "sh", "-c", script, stdout=subprocess.PIPE
    )
    assert job.stdout.read(1)
    (sh.folder / "go").touch()
    assert "exited with code 3" in job.finish(3).err and "    why" in job.err and "dropped output" in job.err
    sh.assert_nothing_left()


def test_a_stalled_reader_does_not_delay_a_signal(sh):
    job = sh.start(
        "rankrun", "-n", 2, "--grace", 1, *FLOOD.split(), stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    assert job.stdout.read(1)
    job.send_signal(signal.SIGTERM)
    job.finish(143)
    sh.assert_nothing_left()


def test_a_late_reader_of_a_non_blocking_pipe_gets_everything(sh):
    report = Report(sh)
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    job = sh.start("rankrun", "-n", 8, "--grace", 0, *report.option, "seq", 10000, stdout=writer)
    os.close(writer)
    report.wait("rank_exited", 8)
    with open(reader) as pipe:
        assert sorted(map(int, pipe.read().split())) == sorted([*range(1, 10001)] * 8)
    job.finish()


def test_pythons_output_survives_a_crash(sh):
    crash = [sys.executable, "-c", "import os; print('x'); os.abort()"]
    assert sh.run("rankrun", "-n", 1, *crash, code=134).out == "x\n"
    assert sh.run("rankrun", "-n", 1, *crash, env={"PYTHONUNBUFFERED": ""}, code=134).out == ""


def test_line_buffering_saves_the_output_of_c(sh):
    crash = python("import ctypes; c = ctypes.CDLL(None); c.printf(b'x\\n'); c.abort()")
    assert sh.run("rankrun", "-n", 1, *crash, code=134).out == ""
    assert sh.run("rankrun", "-n", 1, "--line-buffered", *crash, code=134).out == "x\n"


def test_output_ranks_chooses_for_the_console_only(sh):
    rank = "echo out $RANK; echo err $RANK >&2"
    job = sh.run("rankrun", "-n", 5, "--output-ranks", "0,3-4", "--output-dir", "logs", "sh", "-c", rank)
    assert sorted(job.out.split()[1::2]) == sorted(job.err.split()[1::2]) == ["0", "3", "4"]
    assert (sh.folder / "logs/rank-1.out").read_text() == "out 1\n"
    failing = "[ $RANK = 0 ] || { echo why >&2; exit 3; }"
    assert "why" in sh.run("rankrun", "-n", 2, "--output-ranks", 0, "sh", "-c", failing, code=3).err
    for wrong in "2", "1-0", "a", "":
        assert "--output-ranks" in sh.run("rankrun", "-n", 2, "--output-ranks", wrong, "true", code=125).err


def test_a_progress_bar_keeps_its_tag(sh):
    job = sh.run("rankrun", "-n", 1, "--tag-output", "printf", r"10%%\r20%%\r30%%\r\ndone\n")
    assert job.files["stdout"].read_bytes() == b"[0] 10%\r[0] 20%\r[0] 30%\r\n[0] done\n"


def test_attempts_are_marked_in_the_files(sh):
    rank = "printf $RANKRUN_ATTEMPT; [ $RANKRUN_ATTEMPT = 1 ]"
    sh.run("rankrun", "-n", 1, "--on-failure", "restart", "--output-dir", "logs", "sh", "-c", rank)
    assert (sh.folder / "logs/rank-0.out").read_text() == "0\nrankrun: attempt 1\n1"


def test_unfinished_lines_are_bounded_as_a_whole(sh):
    size, ranks = 464 * 4096, 100  # in whole blocks, which pass for lines that stdio has cut
    rank = f"head -c {size} /dev/zero; echo $PPID >&2; until [ -e done ]; do sleep .2; done"
    job = sh.start("sh", "-c", '"$@" | wc -c', "sh", "rankrun", "-n", ranks, "sh", "-c", rank)
    wait_until(lambda: job.err.count("\n") == ranks, "all of the output")
    status = Path(f"/proc/{job.err.split()[0]}/status").read_text()
    (sh.folder / "done").touch()
    assert int(job.finish().out) == size * ranks
    assert SANITIZED or int(status.split("VmHWM:")[1].split()[0]) * 1024 < size * ranks / 2
