"""Through the srun that rankrun starts, lines stay whole and the job stays off every command line."""

import collections
import os
import subprocess

import pytest
from faults import PATIENT, await_starts, finish_all
from harness import ON_SITE, wait_until
from launching import python

NODES = ["salloc", "--quiet", "-N2" if ON_SITE else "-N3", "rankrun", "--total", 6]


def lines_of(length, count):
    return python(f"import os\nfor _ in range({count}): print(os.environ['RANK'] * {length}, flush=True)")


@pytest.mark.parametrize(("length", "count"), [(10, 20000), (1100, 2000), (300_000, 10)])
def test_lines_of_different_nodes_stay_whole(login, length, count):
    lines = login.run(*NODES, *lines_of(length, count)).out.splitlines()
    assert collections.Counter(lines) == {str(rank) * length: count for rank in range(6)}


def test_on_a_terminal_too(login):
    line = " ".join(map(str, NODES)) + " python3 lines.py"
    (login.folder / "lines.py").write_text(lines_of(1100, 200)[-1])
    lines = login.run("script", "--quiet", "--return", "--command", line, "/dev/null").out.split()
    assert collections.Counter(lines) == {str(rank) * 1100: 200 for rank in range(6)}


def test_any_bytes_pass_and_each_stream_keeps_its_own(login):
    data = os.urandom(1 << 20) + b"0: no newline"
    (login.folder / "data").write_bytes(data)
    job = login.run(*NODES, "sh", "-c", "[ $RANK != 3 ] || { cat data; printf x$SLURM_LABELIO >&2; }")
    assert job.files["stdout"].read_bytes() == data and job.err == "x"


def test_a_closed_pipe_ends_the_job(login):
    job = login.start(*NODES, "yes", stdout=subprocess.PIPE)
    job.stdout.read(1)
    job.stdout.close()
    assert "cannot write to stdout" in job.finish(125).err


def test_an_app_file_is_on_no_command_line_however_long(login):
    (login.folder / "rank").write_text(f'[ "$HF_TOKEN $#" = "hunter2 20000" ] || exit 1; {PATIENT[2]}')
    (login.folder / "apps").write_text("-n 2 -x HF_TOKEN=hunter2 sh rank" + " filler" * 20000)
    jobs = await_starts([login.start("salloc", "-N2", "rankrun", "--app-file", "apps")], 2)
    assert "hunter2" not in login.run("ps", "-eww", "-o", "args").out
    finish_all(login, jobs)


def test_a_failed_jobs_output_waits_for_its_reader(login):
    rank = "seq 5000; touch up-$RANK; until [ -e up-0 -a -e up-1 ]; do sleep .01; done; exit 3"
    job = login.start(
        "salloc",
        "--quiet",
        "-N2",
        "rankrun",
        "--grace",
        "1s",
        "sh",
        "-c",
        f"seq 20000; {rank}",
        stdout=subprocess.PIPE,
    )
    wait_until(lambda: "exited with code 3" in job.err and "srun: error" in job.err, "the verdict")
    with pytest.raises(subprocess.TimeoutExpired):
        job.wait(3)
    assert len(job.stdout.read().splitlines()) == 2 * 25000
    job.finish(3)


def test_a_stalled_reader_does_not_outlast_the_time_out(login):
    job = login.start(*NODES, "--grace", "1s", "--timeout", "1s", "yes", stdout=subprocess.PIPE)
    assert "dropped output" in job.finish(124).err


@pytest.mark.parametrize(("word", "shown"), [("-l", "0: a\n1: a\n"), ("-olog", ""), ("--out=log", "")])
def test_sruns_own_options_for_output_keep_their_effect(login, word, shown):
    job = login.run("salloc", "-N2", "rankrun", f"--srun-arg={word}", "echo", "a")
    assert sorted(job.out.splitlines()) == shown.splitlines()
    assert shown or (login.folder / "log").read_text() == "a\na\n"
