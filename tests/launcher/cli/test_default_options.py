"""RANKRUN_OPTIONS holds defaults for all three programs, which their command lines override."""

import pytest
from fake_gpus import FakeGpus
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
        ("-n 2", ["-H", "localhost:1"], "1\n"),
        ("--total 2", ["-H", "localhost:1"], "1\n"),
        ("-n 2", ["-H", "localhost"], "2\n" * 2),
        ("--bind-to core", ["--bind-to", "none"], "1\n"),
        ("--cpus-per-rank 1", ["--cpu-list", "0"], "1\n"),
        ("--on-failure restart --spare-nodes 1", ["-H", "localhost"], "1\n"),
        ("--on-failure restart --spare-nodes 1", [], "1\n"),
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


@pytest.mark.parametrize(
    "flags",
    [
        ["--map-by", "slot:PE=1"],
        ["--cpus-per-proc", 1],
        ["--rankfile", "ranks"],
        ["--map-by", "rankfile:file=ranks"],
    ],
)
def test_mpiruns_other_ways_to_bind_override_them(sh, flags):
    (sh.folder / "ranks").write_text("rank 0=localhost slot=0\n")
    line = ["rankrun-mpirun", "-np", 1, *flags, "grep", "Cpus_allowed_list", "/proc/self/status"]
    assert run(sh, "--bind-to none", *line).out == sh.run(*line).out


@pytest.mark.parametrize("flags", [["--disable-recovery"], ["--mca", "state_base_max_restarts", 0]])
def test_an_mpirun_line_can_forbid_restarts(sh, flags):
    assert (
        run(sh, "--on-failure restart", "rankrun-mpirun", "-np", 1, *flags, *FAILS_ONCE, code=1).out
        == "try\n"
    )


@pytest.mark.parametrize("program", PROGRAMS)
def test_they_fill_in_paths_but_not_the_command(sh, program):
    job = run(sh, "--expand --output-dir logs-{nranks}", *PROGRAMS[program], "echo", "{rank}", "{epoch}")
    assert job.out == (sh.folder / "logs-1/rank-0.out").read_text() == "{rank} {epoch}\n"


@pytest.mark.parametrize("defaults", ["--bind-to none", "--cpu-list 1:0"])
def test_an_apps_count_of_cores_overrides_them(sh, defaults):
    line = ["rankrun", "--app-line", "--cpus-per-rank 1 grep Cpus_allowed_list /proc/self/status"]
    assert run(sh, defaults, *line).out == sh.run(*line).out


@pytest.mark.parametrize(
    ("defaults", "line"),
    [
        ("--gpus-per-rank 2", "rankrun -n gpu"),
        ("--gpus-per-rank all", "rankrun -n gpu"),
        ("--gpu-visibility own", "rankrun-torchrun --nproc-per-node 4 --no-python"),
    ],
)
def test_the_gpus_that_a_line_asks_for_stay(sh, defaults, line):
    line, gpus = [*line.split(), "sh", "-c", "echo $RANK $CUDA_VISIBLE_DEVICES"], FakeGpus(sh.folder, 4).env
    plain, given = (sh.run(*line, env=gpus | more).out for more in ({}, {"RANKRUN_OPTIONS": defaults}))
    assert sorted(given.splitlines()) == sorted(plain.splitlines()) and plain.count("\n") == 4


def test_torchruns_filter_overrides_them(sh):
    line = ["rankrun-torchrun", "--nproc-per-node", 2, "--local-ranks-filter", 1, "--no-python"]
    assert run(sh, "--output-ranks 0", *line, "printenv", "RANK").out == "1\n"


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
        ("--srun-arg=-x --srun-arg=node2", "goes on the command line"),
        ("--srun-arg=--gres=gpu:1", "goes on the command line"),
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
    assert (
        "in RANKRUN_OPTIONS, --output-ranks 4" in run(sh, "--output-ranks 4", "rankrun", "true", code=125).err
    )
    assert "--min-ranks 4 in RANKRUN_OPTIONS" in run(sh, "--min-ranks 4", "rankrun", "true", code=125).err
    assert (
        "RANKRUN_OPTIONS" not in run(sh, "--min-ranks 4", "rankrun", "--min-ranks", 2, "true", code=125).err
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
    job = run(ssh_login, "-N 1", "rankrun", "-H", "node1,node2", "hostname")
    assert sorted(job.out.split()) == ["node1", "node2"]


@pytest.mark.parametrize(
    "defaults",
    ["--backend local", "-g 0", "--fold-output", "--gpus-per-rank 1", "--cpus-per-rank 1", "--stdin none"],
)
def test_sruns_tasks_get_what_its_line_gave_them(login, defaults):
    shows = "echo $RANK $WORLD_SIZE $CUDA_VISIBLE_DEVICES $(nproc) $(cat)"
    line = f"echo hi | srun -N2 -c2 --gpus-per-node=2 --input=0 rankrun sh -c '{shows}' | sort"
    gpus = FakeGpus(login.folder, 4).env
    plain = login.run("sh", "-c", line, env=gpus).out
    assert plain.startswith("0 2 ") and " hi\n" in plain
    assert login.run("sh", "-c", line, env=gpus | {"RANKRUN_OPTIONS": defaults}).out == plain


@pytest.mark.parametrize(
    "line",
    [
        "srun -w node1,node2 --ntasks-per-node=2 rankrun",
        "rankrun-mpirun -np 4 -H node1:2,node2:2",
        "salloc -w node1,node2 --ntasks-per-node=2 rankrun-mpirun",
        "salloc -w node1,node2 rankrun -N 2 -n 2",
        "salloc -w node1,node2 rankrun --total 4",
        "srun -w node1,node2 rankrun-torchrun --nnodes 2 --nproc-per-node 2 --rdzv-backend c10d "
        "--rdzv-endpoint node1 --no-python",
    ],
)
def test_a_spare_node_is_not_taken_from_a_line_that_gives_the_size(ssh_login, line):
    job = run(ssh_login, "--on-failure restart --spare-nodes 1", *line.split(), "hostname")
    assert sorted(job.out.split()) == ["node1", "node1", "node2", "node2"]


def test_an_allocation_gives_the_nodes(login):
    line = ["salloc", "-w", "node1,node2", "rankrun", "hostname"]
    for defaults in "-H node1", "-N 1", "--backend local":
        assert sorted(run(login, defaults, *line).out.split()) == ["node1", "node2"]
    job = run(login, "--on-failure restart --spare-nodes 1", *line)
    assert (
        job.out == "node1\n" and "leaves 1 node without ranks; RANKRUN_OPTIONS has --spare-nodes" in job.err
    )


# Task 0 fails, and task 3 outlives it by a second.
OUTLIVES = """
case $RANK in 0) touch failed; exit 3;; 3) until [ -e failed ]; do sleep .01; done; sleep 1;; esac
echo done"""


@pytest.mark.parametrize(
    ("defaults", "more", "last"),
    [
        ("--tag-output --line-buffered --backtrace --output-dir out --pmi-port", [], "[3] done"),
        ("--output-ranks 3 --grace 1 --gpu-health warn --link-timeout 20 --max-failures 9", [], "done"),
        ("--interface eth0 -d meet --timestamp-output", [], " done"),
        ("--notify true", ["--notify", ""], "done"),
    ],
)
def test_sruns_tasks_still_outlive_a_failed_one(login, defaults, more, last):
    srun = ["srun", "-N2", "--ntasks-per-node=2", "-K0", "rankrun", *more]
    lines = run(login, defaults, *srun, "sh", "-c", OUTLIVES, code=3).out.splitlines()
    assert len(lines) == 3 and any(line.endswith(last) for line in lines)


@pytest.mark.parametrize("tasks", [2, 4])
def test_a_default_that_stops_sruns_other_tasks_is_named(login, tasks):
    srun, rank = (
        ["srun", "-N2", f"-n{tasks}", "-K0", "rankrun"],
        ["sh", "-c", "[ $RANK = 1 ] && exit 3; sleep 600"],
    )
    said = run(login, "--notify true", *srun, *rank, code=3).err
    assert "--notify in RANKRUN_OPTIONS makes srun's tasks fail as one job" in said
    assert "RANKRUN_OPTIONS" not in run(login, "--notify true", *srun, "--timeout", "1m", *rank, code=3).err


@pytest.mark.parametrize("defaults", ["--tag-output", "--notify true", "--timeout 1m"])
@pytest.mark.parametrize("tasks", [2, 4])
def test_sruns_tasks_keep_their_input_and_addresses(login, defaults, tasks):
    (login.folder / "input").write_text("hello\n")
    line = f"MASTER_ADDR=node1 MASTER_PORT=29876 srun -N2 -n{tasks} --input=all rankrun"
    job = run(login, defaults, "sh", "-c", line + " sh -c 'echo $(cat) $MASTER_ADDR $MASTER_PORT' <input")
    assert job.out.count("hello node1 29876\n") == tasks


def test_an_excluded_node_does_not_shrink_an_allocations_job_unasked(login):
    salloc = ["salloc", "-w", "node1,node2", "rankrun"]
    job = run(login, "--exclude node2", *salloc, "-q", "hostname", code=125)
    assert job.out == "" and "RANKRUN_OPTIONS excludes node2, so the job would be smaller" in job.err
    run(login, "--exclude node2", "salloc", "-w", "node1,node2", "rankrun-mpirun", "-N", 1, "true", code=125)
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
