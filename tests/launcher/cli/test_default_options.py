"""RANKRUN_OPTIONS holds defaults for all three programs, which their command lines override."""

import pytest
from harness import json_lines
from launching import Report

SIZE = ["sh", "-c", "echo $WORLD_SIZE $A $B"]
FAILS_ONCE = ["sh", "-c", "echo try; [ $RANKRUN_ATTEMPT = 1 ]"]
PROGRAMS = {
    "rankrun": ["rankrun", "-n", 1],
    "mpirun": ["rankrun-mpirun", "-np", 1],
    "torchrun": ["rankrun-torchrun", "--no-python"],
}


def run(shell, defaults, *line, **options):
    return shell.run(*line, env={"RANKRUN_OPTIONS": defaults}, **options)


@pytest.mark.parametrize("program", PROGRAMS)
def test_each_program_takes_them_and_shows_them(sh, program):
    report = Report(sh)
    defaults = f"--on-failure=restart -x 'A=a b' -x TOKEN=secret --report {report.path}"
    job = run(sh, defaults, *PROGRAMS[program], "--verbose", *FAILS_ONCE)
    shown = ["-x", "A=***", "-x", "TOKEN=***", "--report", str(report.path), "--on-failure", "restart"]
    assert job.out == "try\ntry\n" and report.events("job_started")[0]["default_options"] == shown
    assert job.err.count("rankrun: from RANKRUN_OPTIONS: -x ") == 1 and "secret" not in job.err
    assert f"defaults  {' '.join(shown)}\n" in sh.run("rankrun-info", "report", report.path).out


@pytest.mark.parametrize(
    ("defaults", "line", "out"),
    [
        ("-n 2 -x A=1 -x B=2", ["-x", "A=3"], "2 3 2\n" * 2),
        ("-n 2", ["-n", 1], "1\n"),
        ("-n 2", ["--total", 1], "1\n"),
        ("--bind-to core", ["--bind-to", "none"], "1\n"),
        ("--cpus-per-rank 1", ["--cpu-list", "0"], "1\n"),
        ("--wrap 'env A=1' --wrap-ranks 5", ["--wrap", "env B=2"], "1 2\n"),
        ("--backend file", ["--backend", "local"], "1\n"),
        ("-H nowhere.invalid", ["-H", "localhost"], "1\n"),
        ("--on-failure restart --warm-restart --failover --max-failures 9", ["--on-failure", "abort"], "1\n"),
        ("--drop-node-after 2 --spare-nodes 1 --stacks", [], "1\n"),
        ("-v", ["-q"], "1\n"),
        ("--notify false", ["--notify", ""], "1\n"),
        ("--exclude a --srun-arg=-v --requeue-on 75", [], "1\n"),
        ("", [], "1\n"),
        ("# ours\r\n\r\n  -x A=1 \\\r\n\t-x B=2 # both\r\n", [], "1 1 2\n"),
    ],
)
def test_the_line_overrides_them_without_a_word(sh, defaults, line, out):
    job = run(sh, defaults, "rankrun", *line, *SIZE)
    assert (job.out, job.err) == (out, "")


def test_the_flags_of_mpirun_and_torchrun_override_them(sh):
    assert run(sh, "-n 3 -x A=1", "rankrun-mpirun", "-np", 1, "-x", "A=2", *SIZE).out == "1 2\n"
    assert run(sh, "--total 3", "rankrun-torchrun", "--no-python", *SIZE).out == "1\n"
    line = ["rankrun-torchrun", "--max_restarts=0", "--no-python", *FAILS_ONCE]
    assert run(sh, "--on-failure restart", *line, code=1).out == "try\n"
    line = ["env", "PET_MAX_RESTARTS=0", "rankrun-torchrun", "--no-python", *FAILS_ONCE]
    assert run(sh, "--on-failure restart", *line, code=1).out == "try\n"
    plan = run(sh, "--bind-to none", "rankrun-mpirun", "-np", 1, "--bind-to", "hwthread", "nproc")
    assert plan.out == "1\n"


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize(
    ("defaults", "cause"),
    [
        ("--tag-ouput", "--tag-output"),
        ("--timeout", "needs a value"),
        ("--timeout soon", "'soon'"),
        ("--tag-output echo", "'echo' is no option"),
        ("--wrap 'env", "never closed"),
        ("--help", "goes on the command line"),
        ("--dry-run", "goes on the command line"),
        ("--notify ./tell https://chat.invalid/xyz", "a URL is no option"),
        ("""--notify './tell "https://chat.invalid/xyz'""", "never closed"),
        ("--notify 'URL=https://chat.invalid/xyz ./tell'", "put env before"),
    ],
)
def test_a_bad_value_is_named(sh, program, defaults, cause):
    job = run(sh, defaults, *PROGRAMS[program], "echo", "ran", code=125)
    assert job.out == "" and job.err.startswith("rankrun: in RANKRUN_OPTIONS: ") and cause in job.err
    assert "xyz" not in job.err
    assert "Usage" in run(sh, defaults, PROGRAMS[program][0], "--help").out


def test_a_contradiction_says_what_the_variable_added(sh):
    assert (
        "(RANKRUN_OPTIONS adds --wrap-ranks 0)" in run(sh, "--wrap-ranks 0", "rankrun", "true", code=125).err
    )


def test_the_size_and_the_nodes_that_a_line_gives_stay(ssh_login):
    for more in [], ["--passthrough"]:
        assert (
            run(ssh_login, "-n 2 --interface eth0", "srun", "-N1", "-n3", "rankrun", *more, *SIZE).out
            == "3\n" * 3
        )
    job = run(ssh_login, "--exclude node2", "rankrun-mpirun", "-np", 2, "-H", "node1,node2", "hostname")
    assert sorted(job.out.split()) == ["node1", "node2"]
    assert run(ssh_login, "-H node1,node2", "rankrun-torchrun", "--no-python", "hostname").out == "login\n"


def test_an_excluded_node_does_not_shrink_an_allocations_job_unasked(login):
    salloc = ["salloc", "-w", "node1,node2", "rankrun"]
    job = run(login, "--exclude node2", *salloc, "-q", "hostname", code=125)
    assert job.out == "" and "RANKRUN_OPTIONS excludes node2, so the job would be smaller" in job.err
    job = run(login, "--exclude node2", *salloc, "-N1", "hostname")
    assert job.out == "node1\n" and "the job does not use node2; RANKRUN_OPTIONS has --exclude" in job.err
    for defaults in "--exclude node2", "--exclude node3":
        job = run(login, defaults, *salloc, "--exclude", "node2", "hostname")
        assert job.out == "node1\n" and "rankrun:" not in job.err


@pytest.mark.parametrize(
    "launch",
    [
        ["salloc", "--quiet", "-N2", "rankrun"],
        ["srun", "-N2", "rankrun"],
        ["srun", "-N1", "-n2", "rankrun"],
        ["rankrun", "-H", "node1,node2"],
    ],
    ids=["allocation", "srun", "shared", "ssh"],
)
def test_they_are_applied_once(ssh_login, launch):
    """The rank starts a rankrun of its own, as a wrapper script would."""
    (ssh_login.folder / "count").write_text('#!/bin/sh\nN=$((N + 1)) exec "$@"\n')
    (ssh_login.folder / "count").chmod(0o755)
    defaults = "--wrap ./count --tag-output --report events"
    job = run(ssh_login, defaults, *launch, "-v", "rankrun", "-n", 1, "sh", "-c", "echo $N")
    assert sorted(job.out.splitlines()) == ["[0] 1", "[1] 1"] and job.err.count("from RANKRUN_OPTIONS") == 1
    first = json_lines((ssh_login.folder / "events").read_text())[0]
    assert first["options"] == [*launch[launch.index("rankrun") + 1 :], "-v"]
    assert first["default_options"] == defaults.split()
