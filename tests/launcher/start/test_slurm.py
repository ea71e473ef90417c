"""Every mode under a real Slurm of three nodes."""

import contextlib
import json
import re
import shlex
import signal
import subprocess

import pytest
from harness import json_lines, wait_until
from launching import (
    IDLE,
    SRUN_FOR_OPEN_MPI,
    TORCH_JOB,
    Report,
    await_output,
    bench,
    mpi_job,
    python,
    start_launchers,
)
from terminal import Terminal

WHERE = ["sh", "-c", "echo $RANK $(hostname) $LOCAL_RANK $CUDA_VISIBLE_DEVICES"]
# $0 is the report, which also quotes this command.
AWAIT_AN_EXIT = 'until grep -q "rank_[e]xited" "$0"; do sleep 0.01; done'
SAVING = python("""
import os, signal
wanted = {signal.SIGTERM, signal.SIGINT, signal.SIGUSR1}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
def note(text):
    with open("signals", "a") as file:
        file.write(f"{os.environ['RANK']} {text}\\n")
note("up")
while (number := signal.Signals(signal.sigwait(wanted))) == signal.SIGUSR1:
    note(number.name)
note(number.name)
while again := signal.sigtimedwait(wanted, 1):  # the time that saving takes
    note(signal.Signals(again.si_signo).name)
note("saved")
""")


def wired_up(text):
    (result,) = json_lines(text)
    assert result["verified"]
    return result["ranks"], result["nodes"]


def sbatch(login, options, command):
    (login.folder / "job.sh").write_text(f"#!/bin/sh\nexec {shlex.join(map(str, command))}\n")
    return login.start("sbatch", "--wait", "--output=job.out", *options.split(), "job.sh")


def batch_output(login, pattern):
    path = login.folder / "job.out"
    wait_until(lambda: path.exists() and re.search(pattern, path.read_text()), "the batch job's output")
    return path.read_text()


def noted(login, text, ranks=0):
    path = login.folder / "signals"

    def lines():
        return [
            line for line in (path.read_text() if path.exists() else "").splitlines() if line.endswith(text)
        ]

    wait_until(lambda: len(lines()) >= ranks, f"{ranks} ranks to note {text}")
    return sorted(int(line.split()[0]) for line in lines())


def assert_nothing_left(login):
    login.assert_nothing_left()
    wait_until(lambda: not list(login.folder.glob(".rankrun*")), "the home folder to be cleaned", 20)


@pytest.mark.parametrize(
    ("command", "ranks", "nodes"),
    [
        ("srun --mpi=pmix -N3 -n3", 3, 3),
        ("srun --mpi=pmix -N2 -n4 rankrun", 4, 2),
        ("srun --mpi=none -N2 -n4 rankrun --slurm", 4, 2),
        ("srun --mpi=pmix -N2 -n4 rankrun --passthrough", 4, 2),
        ("srun --mpi=pmix -N3 rankrun -n 2", 6, 3),
        ("srun --mpi=pmi2 -N3 rankrun -n 2", 6, 3),
        ("srun --mpi=none -N3 rankrun -n 2", 6, 3),
        ("srun --mpi=pmix -N2 rankrun --file-backend -n 2", 4, 2),
        ("srun --mpi=pmix -N2 -n5 --distribution=cyclic rankrun --timeout 5m", 5, 2),
        ("salloc -N2 --gpus=5 rankrun", 5, 2),
        ("salloc -N3 -n12 -c2 rankrun -N 2 -n 2 --srun-arg=--mpi=none", 4, 2),
        ("salloc -N2 -n4 --gpus-per-task=1 rankrun", 4, 2),
        ("salloc -N2 --gpus=5 rankrun -N 1", 4, 1),
        ("salloc -N3 --gpus=9 rankrun --total 2", 2, 2),
        ("salloc -N3 rankrun --backend local -n 2", 2, 1),
    ],
)
def test_wire_up(login, command, ranks, nodes):
    job = login.run(*command.split(), *bench("wireup"))
    assert wired_up(job.out) == (ranks, nodes) and "rankrun:" not in job.err
    assert_nothing_left(login)


@pytest.mark.parametrize(
    ("options", "ranks", "nodes"), [("-N3 -n6 --gpus-per-node=2", 6, 3), ("-n4 --gpus=3", 3, 1)]
)
def test_sbatch(login, options, ranks, nodes):
    sbatch(login, options, ["rankrun", *bench("wireup")])
    assert wired_up(batch_output(login, "}\n")) == (ranks, nodes)


def test_an_interactive_shell(login):
    with contextlib.closing(Terminal(login)) as terminal:
        terminal.type("srun -N2 -n2 --pty env PS1='node> ' bash --norc --noediting\n")
        terminal.expect(r"\n.*node> ")
        terminal.type("rankrun -n 2 sh -c '[ $RANK = 0 ] || exit 0; read word; echo $word of $WORLD_SIZE'\n")
        terminal.expect("-n 2 is per node")
        terminal.type("one\n")
        terminal.expect(r"one of 4\s+.*node> ")
        # A command that dash has forked and not yet run misses the signal, and the trap waits for its end.
        rank = 'trap "echo saved$RANK; exit" INT; echo up$RANK; while :; do sleep .1; done'
        terminal.type(f"rankrun -N 2 -n 1 sh -c '{rank}'\n")
        terminal.expect(r"(up\d\s+){2}")
        terminal.type("\x03")
        terminal.expect(r"(?s)saved\d.*saved\d.*node> ")


@pytest.mark.sampled(3)
@pytest.mark.parametrize(
    ("launch", "program"),
    [
        ("srun --mpi=none -N2 rankrun -n 2", "openmpi"),
        ("srun --mpi=none -N2 -n4 rankrun -n 1", "openmpi"),
        (f"{SRUN_FOR_OPEN_MPI} -N2 -n4 rankrun --passthrough", "openmpi"),
        ("salloc -N2 rankrun --total 4", "openmpi5"),
        ("srun --mpi=none -N2 rankrun -n 2", "mpich5"),
        ("srun --mpi=none -N2 rankrun -n 2", "torch"),
        ("srun --mpi=none -N2 -n4 rankrun", "torch"),
    ],
)
def test_other_peoples_programs(login, launch, program):
    command = TORCH_JOB if program == "torch" else [mpi_job(program)]
    assert login.run(*launch.split(), *command, limit=180).out == "size 4 sum 10\n"


@pytest.mark.parametrize(
    "launch", ["srun -N2 -n4 --gpus-per-node=2 --ntasks-per-node=2", "salloc -N2 --gpus-per-node=2"]
)
def test_ranks_on_a_node_get_distinct_gpus(login, launch):
    rows = [line.split() for line in sorted(login.run(*launch.split(), "rankrun", *WHERE).out.splitlines())]
    assert [(row[0], row[2]) for row in rows] == [("0", "0"), ("1", "1"), ("2", "0"), ("3", "1")]
    assert len({(host, gpu) for _, host, _, gpu in rows}) == 4


def test_slurms_variables_describe_forked_ranks(login):
    show = "echo $SLURM_PROCID $SLURM_LOCALID $SLURM_NTASKS $RRUN_COORD_DIR"
    show += "; rankrun -n 1 printenv WORLD_SIZE >&2"
    job = login.run("srun", "-N2", "rankrun", "-n", 2, "sh", "-c", show)
    assert (sorted(job.out.splitlines()), job.err) == (["0 0 4", "1 1 4", "2 0 4", "3 1 4"], "1\n" * 4)


@pytest.mark.parametrize("forking", [[], ["-n", "1"]])
def test_gpus_per_task_gets_one_warning(login, forking):
    job = login.run(
        "srun", "-N2", "-n4", "--ntasks-per-node=2", "--gpus-per-task=1", "rankrun", *forking, *WHERE
    )
    assert job.err.count("rankrun: ") == 1 and "--gpus-per-node" in job.err
    assert len({tuple(line.split()[1::2]) for line in job.out.splitlines()}) == 4


def test_dry_run_shows_the_srun_command(login):
    shown = login.run("salloc", "-N2", "rankrun", "--dry-run", "-x", "A=b c", "echo", "it's").out
    words = shlex.split(shown)
    assert words[0] == "srun" and "--nodes=2" in words and "A=b c" not in shown
    started = login.run("salloc", "-N2", "rankrun", "-v", "-x", "A=b c", "echo", "it's").err
    assert f"starting srun --job-name=JOB {shlex.join(words[2:])}\n" in re.sub(
        "rankrun-[0-9a-f]{12}", "JOB", started
    )


def test_dry_run_asks_each_node_for_its_plan(login):
    allocate = ["salloc", "--quiet", "-N2", "--gpus-per-node=2", "rankrun"]
    plan = json.loads(login.run(*allocate, "--dry-run", "--json", "touch", "ran").out)
    real = login.run(*allocate, "sh", "-c", "echo $RANK $(hostname) $CUDA_VISIBLE_DEVICES").out
    assert [f"{r['rank']} {r['host']} {r['env']['CUDA_VISIBLE_DEVICES']}" for r in plan["ranks"]] == sorted(
        real.splitlines()
    )
    assert plan["srun"][0] == "srun" and not (login.folder / "ran").exists()
    assert "on node1: GPU 3 is not in" in login.run(*allocate, "--dry-run", "-g", 3, code=125).err


@pytest.mark.parametrize("launch", ["srun", "salloc"])
def test_stdin_and_stdout_are_plain_streams(login, launch):
    script = 'head -c 20000000 /dev/zero | "$@" -N2 rankrun --total 2 sh -c "[ -t 1 ] || wc -c"'
    assert sorted(login.run("sh", "-c", script, "sh", launch).out.split()) == ["0", "20000000"]


def test_ranks_that_die_of_slurms_signal_are_not_blamed(login):
    report = Report(login)
    job = await_output(login.start("srun", "-N2", "rankrun", "-n", 16, *report.option, *IDLE), "up", 32)
    step = login.run("squeue", "--noheader", "--steps", "--format=%i").out.strip()
    login.run("scancel", "--signal=TERM", step)
    assert "got SIGTERM" in job.finish(143).err and report.failures() == []


def test_a_rank_that_is_terminated_is_blamed_before_those_it_brings_down(login):
    report = Report(login)
    script = f"[ $RANK = 1 ] && kill $$; {AWAIT_AN_EXIT}; exit 9"
    job = login.start("srun", "-N2", "rankrun", "-n", 1, *report.option, "sh", "-c", script, report.path)
    assert "rank 1 on node2" in job.finish(143).err


def test_ranks_that_slurm_signals_before_their_launcher_are_not_blamed(login):
    report = Report(login)
    script = f"({AWAIT_AN_EXIT}; kill $PPID) & kill $$"
    job = login.start("srun", "-N1", "rankrun", "-n", 1, *report.option, "sh", "-c", script, report.path)
    assert "got SIGTERM" in job.finish(143).err and report.failures() == []


def test_stale_pmix_variables(login):
    stale = {"PMIX_NAMESPACE": "gone", "PMIX_RANK": "3", "PMIX_SERVER_URI4": "gone.0;tcp4://127.0.0.1:1"}
    job = login.run("srun", "--mpi=none", "-N2", "rankrun", "-n", 2, *bench("wireup"), env=stale)
    assert wired_up(job.out) == (4, 2)


def test_two_steps_at_once(login):
    step = "srun --overlap --mpi=none -N3 rankrun -n 1 -x RANKRUN_BACKEND={} rankrun-bench wireup --json"
    script = (
        " & ".join(map(step.format, ["env", "env", "file", "file", "pmix -d meet", "pmix -d meet"]))
        + " & wait"
    )
    results = json_lines(login.run("salloc", "-N3", "sh", "-c", script).out)
    assert [(result["ranks"], result["verified"]) for result in results] == [(3, True)] * 6
    assert_nothing_left(login)


@pytest.mark.parametrize("code", [7, 42])
def test_a_failure_on_one_node_ends_all(login, code):
    exiting = ["sh", "-c", "[ $RANK = 5 ] && exit 7; exec sleep 600"]
    command = exiting if code == 7 else [mpi_job("openmpi"), "abort"]
    job = login.run("salloc", "-N3", "rankrun", "-N", 3, "-n", 2, *command, code=code)
    assert job.err.count("rankrun: rank 5 on node3") == 1
    assert_nothing_left(login)


def test_a_killed_launcher_ends_the_rest(login, cluster):
    report = Report(login)
    job = login.start("salloc", "-N3", "rankrun", "--total", 3, *report.option, *IDLE)
    pid = report.pids(3)[1]
    cluster.shell("node2", like=login).run("sh", "-c", f"kill -KILL $(ps -o ppid= -p {pid})")
    assert "lost launcher 1 on node2" in job.finish(125).err
    assert_nothing_left(login)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_signals_to_the_rankrun_that_started_srun(login, number):
    job = login.start(
        "salloc",
        "-N2",
        "sh",
        "-c",
        '"$@" & echo $! >pid; wait $!; echo $? >code; exec sleep 600',
        "sh",
        "rankrun",
        "--total",
        4,
        *SAVING,
    )
    noted(login, "up", 4)
    pid = (login.folder / "pid").read_text().strip()
    login.run("kill", "-USR1", pid)
    noted(login, "SIGUSR1", 4)
    login.run("kill", f"-{number.value}", pid)
    assert noted(login, "saved", 4) == noted(login, "SIGTERM") == noted(login, "SIGUSR1") == [0, 1, 2, 3]
    code = login.folder / "code"
    assert wait_until(lambda: code.exists() and code.read_text(), "its exit") == f"{128 + number}\n"
    wait_until(
        lambda: not any(login.tmpdir.iterdir()) and not list(login.folder.glob(".rankrun*")), "clean-up"
    )
    assert job.poll() is None


@pytest.mark.parametrize(
    ("options", "launch", "usr1"),
    [
        ("-N2", "srun rankrun -n 2", []),
        ("-N2 -n4", "srun rankrun", []),
        ("-N2 -n4", "srun rankrun -n 1", []),
        ("-N2", "rankrun --total 4", []),
        ("-N2", "rankrun --total 4", ["--batch"]),
        ("-N1", "rankrun --total 4", ["--batch"]),
    ],
)
def test_scancel_reaches_each_rank_once_with_time_to_save(login, options, launch, usr1):
    sbatch(login, options, [*launch.split(), *SAVING])
    noted(login, "up", 4)
    job_id = login.run("squeue", "--noheader", "--format=%i", "--states=RUNNING").out.strip()
    login.run("scancel", "--signal=USR1", *usr1, job_id)
    noted(login, "SIGUSR1", 4)
    login.run("scancel", job_id)
    assert noted(login, "saved", 4) == noted(login, "SIGTERM") == noted(login, "SIGUSR1") == [0, 1, 2, 3]


@pytest.mark.parametrize("name", ["no-such-host", "localhost"])
def test_a_host_name_that_leads_nowhere(login, cluster, name):
    shells = [cluster.shell(host, like=login) for host in ("node1", "node2")]
    for shell in shells:
        shell.prefix += ["unshare", "--uts", "sh", "-c", f'hostname {name} && exec "$@"', "sh"]
    jobs = start_launchers(
        shells, "-n", 2, "sh", "-c", "echo $MASTER_ADDR $LOCAL_WORLD_SIZE; exec pmix-client >&2"
    )
    assert [job.finish().out for job in jobs] == ["10.77.0.11 2\n" * 2] * 2


def test_launchers_meet_at_an_address_with_a_token(login, cluster):
    shells = [cluster.shell(f"node{number}", like=login) for number in (1, 2, 3)]
    meet = ["--coord-addr", "node1:29400"]
    jobs = start_launchers(
        shells, "-n", 1, *bench("wireup"), meet=meet, env={"RANKRUN_TOKEN": "0123456789abcdef"}
    )
    assert wired_up("".join(job.finish().out for job in jobs)) == (3, 3)


def test_a_cut_link_ends_both_sides(login, cluster):
    shells = [cluster.shell(host, like=login) for host in ("node1", "node2")]
    jobs = start_launchers(shells, "-n", 1, *IDLE, env={"RANKRUN_LINK_TIMEOUT": "2s"})
    for job in jobs:
        await_output(job, "up")
    with cluster.partition("node2"):
        assert all("silent for" in job.finish(125).err for job in jobs)
    assert_nothing_left(login)


@pytest.mark.slow
def test_an_outage_well_within_the_time_out_is_survived(login, cluster):
    shells = [cluster.shell(host, like=login) for host in ("node1", "node2")]
    rank = "echo up; until [ -e go ]; do sleep 0.1; done; pmix-client"
    jobs = start_launchers(shells, "-n", 1, "sh", "-c", rank, env={"RANKRUN_LINK_TIMEOUT": "30s"})
    for job in jobs:
        await_output(job, "up")
    with cluster.partition("node2"):
        (login.folder / "go").touch()
        with pytest.raises(subprocess.TimeoutExpired):
            jobs[1].wait(15)
    assert [job.finish().err for job in jobs] == ["", ""] and "size 2 sum 3" in jobs[0].out


@pytest.mark.slow
def test_srun_is_not_left_waiting_for_a_node_that_is_cut_off(login, cluster):
    command = ["rankrun", "--total", 2, "--grace", "100ms", *IDLE]
    job = login.start("salloc", "--no-kill", "-N2", *command, env={"RANKRUN_LINK_TIMEOUT": "2s"})
    await_output(job, "up", 2)
    with cluster.partition("node2"):
        assert "lost launcher 1 on node2" in job.finish(125).err
