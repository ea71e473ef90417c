"""--wrap, --expand and the placeholders."""

import json
import shutil

import pytest
from fake_gpus import FakeGpus
from harness import require
from launching import Report, mpi_job

SERVER = """
import socket, sys, time
time.sleep(0.2)
with socket.socket() as listener:
    listener.bind(("", int(sys.argv[1])))
    listener.listen()
    print("server got", listener.accept()[0].recv(99).decode())
"""
CLIENT = """
import socket, sys
socket.create_connection((sys.argv[1], sys.argv[2])).sendall(socket.gethostname().encode())
"""


def test_only_the_chosen_ranks_are_wrapped_and_no_shell_runs(sh):
    wrap = ["--wrap", "printf '%s|' {rank}/{nranks} '$HOME; x' %q{RANK} {{rank}} {{", "--wrap-ranks", "1"]
    job = sh.run("rankrun", "-n", 2, "--tag-output", *wrap, "echo", "{rank}")
    assert sorted(job.out.splitlines()) == ["[0] {rank}", "[1] 1/2|$HOME; x|%q{RANK}|{rank}|{|echo|{rank}|"]


def test_expand_fills_arguments_variables_and_files(sh, tmp_path):
    report = "r-{job}-{nranks}.jsonl"
    options = [
        "--expand",
        "-x",
        "MINE=gpu{gpu}.{local_rank}",
        "--report",
        report,
        "--output-dir",
        "o/{rank}.{attempt}",
    ]
    show = ["sh", "-c", 'echo $MINE "$@"', "-", "{job}", '{"a":{"b":1}}', "[{nic}]"]
    job = sh.run("rankrun", "-g", "3,1", *options, *show, env=FakeGpus(tmp_path).env)
    words = (sh.folder / "o/1.0/rank-1.out").read_text().split()
    assert words[0] == "gpu1.1" and words[2] == '{"a":{"b":1}}'
    assert ("{nic} is left empty" in job.err) == (words[3] == "[]")
    assert (
        json.loads((sh.folder / f"r-{words[1]}-2.jsonl").read_text().splitlines()[0])["event"]
        == "job_started"
    )


def test_a_dry_run_shows_each_command(sh):
    plan = sh.run(
        "rankrun",
        "-n",
        2,
        "--dry-run",
        "--json",
        "--wrap",
        "perf -o p.{rank}.{job}",
        "--wrap-ranks",
        1,
        "app",
    )
    assert [rank["command"] for rank in json.loads(plan.out)["ranks"]] == [
        ["app"],
        ["perf", "-o", "p.1.{job}", "app"],
    ]


def test_a_wrapped_program_need_not_be_here(sh):
    assert sh.run("rankrun", "--wrap", "echo in", "/image/app").out == "in /image/app\n"
    assert "cannot run 'no-such-tool'" in sh.run("rankrun", "--wrap", "no-such-tool", "true", code=127).err


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--wrap", "x {rnak}", "true"], "--wrap cannot have {rnak}; it takes {rank}"),
        (["--wrap", "x 'y", "true"], "is never closed"),
        (["--wrap", " ", "true"], "names no program"),
        (["--wrap-ranks", "0", "true"], "needs --wrap"),
        (["--wrap", "env", "--wrap-ranks", "4", "true"], "--wrap-ranks"),
        (["--expand", "--report", "{rank}", "true"], "one file for the job"),
        (["--app-line", "true", "--app-line", "--wait-for-port true"], "give the first app that placeholder"),
        (
            ["--expand", "--app-line", "echo {port}", "--app-line", "--wait-for-port true"],
            "ended without listening",
        ),
        (
            [
                "--expand",
                "--startup-timeout",
                "1",
                "--app-line",
                "sleep {port}",
                "--app-line",
                "--wait-for-port true",
            ],
            "did not listen",
        ),
    ],
)
def test_mistakes_are_named(sh, words, cause):
    assert cause in sh.run("rankrun", *words, code=125).err


def test_a_client_waits_for_a_server_that_takes_one_connection(login):
    (login.folder / "server.py").write_text(SERVER)
    (login.folder / "client.py").write_text(CLIENT)
    (login.folder / "apps").write_text(
        "python3 server.py {port}\n--wait-for-port python3 client.py {host0} {port}"
    )
    assert login.run("salloc", "-N2", "rankrun", "--expand", "--app-file", "apps").out == "server got node2\n"


@pytest.mark.parametrize(
    ("wrapper", "file"),
    [
        ("perf record -q -e cpu-clock -o perf.{rank}", "perf.3"),
        ("strace -f -o strace.{rank}.{host}", "strace.3.node2"),
        ("valgrind --tool=none --log-file=valgrind.{rank}", "valgrind.3"),
    ],
)
def test_a_profiler_runs_on_one_rank_of_an_mpi_job(login, wrapper, file):
    tool = wrapper.split()[0]
    require(shutil.which(tool), tool)
    report = Report(login)
    login.run(
        "salloc",
        "-N2",
        "rankrun",
        "--total",
        4,
        *report.option,
        "--wrap",
        wrapper,
        "--wrap-ranks",
        3,
        mpi_job("openmpi"),
    )
    assert [path.name for path in login.folder.glob(f"{tool}.*") if path.stat().st_size > 0] == [file]
    assert report.events("job_started")[0]["versions"]["slurm"][0].isdigit()
