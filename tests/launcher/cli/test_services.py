"""An app with --service is stopped, without counting as a failure, when the others have ended."""

import json
import re
import shlex
import signal

import pytest
from fake_gpus import FakeGpus
from harness import SOURCE, prefix_in, wait_until
from launching import TORCH_JOB, Report, await_output, bench, mpi_job
from looking import SOON, Watched, faulty

SERVER = "--service sh -c 'trap \"echo stopped; exit 9\" TERM; touch up-$RANK; while :; do sleep .01; done'"


def client(then):
    return f"sh -c 'until [ -e up-0 ]; do sleep .01; done; {then}'"


def run(shell, *lines, options=(), **more):
    (shell.folder / "apps").write_text("\n".join(lines))
    return shell.run("rankrun", *options, "--app-file", "apps", **more)


def test_the_job_ends_with_its_last_client(sh):
    report = Report(sh)
    late = client("until [ -e first ]; do sleep .01; done; echo second")
    job = run(sh, SERVER, client("touch first"), late, options=[*report.option, "--on-failure", "restart"])
    assert job.out == "second\nstopped\n" and "rankrun:" not in job.err
    assert report.failures() == [] and report.events("job_ended")[0]["code"] == 0
    sh.assert_nothing_left()


def test_a_service_that_ignores_term_is_killed(sh):
    job = run(
        sh,
        "--service sh -c 'trap \"\" TERM; touch up-0; sleep 600'",
        client("true"),
        options=["--grace", 0.1],
    )
    assert "still ran after the --grace of 100 ms" in job.err
    sh.assert_nothing_left()


@pytest.mark.parametrize("policy", ["abort", "continue"])
@pytest.mark.parametrize(("death", "code"), [("exit 3", 3), ("kill -9 $$", 137)])
def test_a_client_that_fails_fails_the_job(sh, policy, death, code):
    assert "rank 1" in run(sh, SERVER, client(death), options=["--on-failure", policy], code=code).err


def test_a_service_may_end_early_but_not_fail(sh):
    assert run(sh, "--service touch up-0", client("sleep .2; echo done")).out == "done\n"
    assert "rank 0" in run(sh, "--service sh -c 'exit 4'", "sleep 600", code=4).err


def test_a_restart_starts_the_services_again(sh):
    job = run(sh, SERVER, client("rm up-0; [ $RANKRUN_ATTEMPT = 1 ]"), options=["--on-failure", "restart"])
    assert job.out == "stopped\nstopped\n"


def test_stdin_goes_to_the_first_client(sh):
    (sh.folder / "input").write_text("hello\n")
    with (sh.folder / "input").open() as text:
        assert run(sh, "--service -n 2 sleep 600", "cat", stdin=text).out == "hello\n"


def test_stdin_goes_to_a_service_that_the_defaults_name(sh):
    (sh.folder / "input").write_text("hello\n")
    server, defaults = "--service sh -c 'cat >got; touch up-0'", {"RANKRUN_OPTIONS": "--stdin 0"}
    with (sh.folder / "input").open() as text:
        run(sh, server, client("true"), stdin=text, env=defaults)
    assert (sh.folder / "got").read_text() == "hello\n"


def test_the_log_of_a_service_does_not_hide_a_stall(sh):
    logs = "--service sh -c 'while sleep .05; do echo log; done'"
    assert "--stall-timeout" in run(sh, logs, "sleep 600", options=["--stall-timeout", 1], code=124).err


@pytest.mark.parametrize("line", ["import torch", "from mpi4py import MPI"])
def test_a_service_that_the_ranks_would_wait_for_is_named(sh, line):
    (sh.folder / "train.py").write_text(f"if False:\n    {line}\n")
    assert "the service sleep counts in WORLD_SIZE" in run(sh, "--service sleep 600", "python3 train.py").err
    assert run(sh, "python3 train.py", "--service sleep 600").err == ""


SIDECAR = "--service --gpus-per-rank 0 sleep 600"


def line_of(*command):
    return shlex.join(map(str, command))


def test_a_last_service_is_outside_the_world(sh):
    shows = "sh -c 'echo $RANK $WORLD_SIZE $LOCAL_WORLD_SIZE $PMI_SIZE $RANKRUN_NRANKS {nranks}'"
    job = run(sh, f"-n 2 {shows}", SIDECAR, options=["--expand"])
    assert sorted(job.out.splitlines()) == ["0 2 2 2 2 2", "1 2 2 2 2 2"]
    plan = json.loads(run(sh, "-n 2 true", SIDECAR, options=["--dry-run", "--json"]).out)
    assert [rank["env"]["WORLD_SIZE"] for rank in plan["ranks"][:2]] == ["2", "2"]


def test_a_sidecar_is_told_that_it_is_alone(sh):
    sidecar = (
        "--service sh -c 'echo $RANKRUN_RANK $RANK $WORLD_SIZE $PMIX_RANK $PMIX_PREFIX {nranks}; touch up-0'"
    )
    job = run(sh, "-n 2 " + client("true"), sidecar, options=["--expand"], env={"PMIX_PREFIX": "/usr"})
    assert job.out == "2 0 1 /usr 2\n"


@pytest.mark.parametrize(
    "launch", ["salloc --quiet -N2 rankrun", "srun -N2 rankrun", "rankrun -H node1:2,node2:2"]
)
@pytest.mark.parametrize("ranks", [2, 4])
def test_a_sidecar_moves_no_rank(ssh_login, launch, ranks):
    work = [
        "--app-line",
        f"-n {ranks} sh -c 'echo $RANK $(hostname) $LOCAL_WORLD_SIZE $SLURM_TASKS_PER_NODE'",
    ]
    options = [*launch.split(), *work]
    if "-H" not in launch:
        options.insert(1, "--nodelist=node1,node2")
    beside, alone = (ssh_login.run(*options, *more).out for more in (["--app-line", SIDECAR], []))
    assert sorted(beside.splitlines()) == sorted(alone.splitlines()) and "node2" in alone


def test_a_host_that_is_counted_for_a_sidecar_gets_no_other_rank(ssh_login):
    job = run(ssh_login, "-n 4 hostname", SIDECAR, options=["-H", "node1:4,node2:1"])
    assert job.out == "node1\n" * 4


def test_a_sidecar_takes_the_last_core(sh):
    sh.run("lstopo-no-graphics", "-i", "pack:2 numa:1 core:8 pu:1", "machine.xml")
    options = ["--topology", "machine.xml"]
    plan = run(sh, "-n 4 true", "--service --gpus-per-rank 0 --cpus-per-rank 1 true", options=options).out
    header, *rows = (line.split() for line in plan.splitlines()[:6])
    assert [row[header.index("CPUS")] for row in rows] == ["0-3", "4-7", "8-11", "12-14", "15"]


def test_a_sidecar_takes_no_gpu_unasked_that_the_ranks_need(sh):
    gpus = FakeGpus(sh.folder, 2).env
    job = run(sh, "-n 2 echo ran", "--service sleep 600", env=gpus, code=125)
    assert job.out == "" and "share them with the service sleep" in job.err
    for lines in (
        ("-n 2 true", SIDECAR),
        ("true", "--service sleep 600"),
        ("-n 3 true", "--service sleep 600"),
    ):
        run(sh, *lines, env=gpus)
    assert "3 ranks share" in run(sh, "-n 2 true", "--service --gpus-per-rank 1 sleep 600", env=gpus).err


def test_a_service_that_a_smaller_job_leaves_out_is_named(ssh_login):
    options = ["-H", "node1,node2", "--on-failure", "restart", "--drop-node-after", 1, "--min-ranks", 1]
    job = run(ssh_login, "-n 2 sh -c '[ $(hostname) = node1 ]'", SIDECAR, options=options)
    assert "the service sleep does not run" in job.err


# On the warning, rank 0 saves at once. Rank 1 saves only after that, and needs the service for it.
SAVES = """
trap 'until [ $RANK = 0 ] || grep -q rank_[f]ailed events; do sleep .01; done
      [ $RANK = 0 ] || until rm beat; do sleep .01; done
      touch saved-$RANK; exit 75' USR1
rm -f beat; touch up-$RANK; while :; do sleep .01; done
"""


@pytest.mark.parametrize("whom", ["--batch", "--full"])
def test_a_service_outlives_a_warning_and_then_does_not_hold_up_the_end(login, whom):
    (login.folder / "saves").write_text(SAVES)
    (login.folder / "beats.py").write_text("import time\nwhile True:\n open('beat', 'w'); time.sleep(.01)")
    (login.folder / "apps").write_text("-n 2 sh saves\n--service python3 beats.py")
    line = "exec rankrun --on-failure restart --no-restart-on 75 --grace 10m --report events --app-file apps"
    job = login.run("sbatch", "--parsable", "-o", "log", "-N2", "--wrap", line).out.strip()
    wait_until(
        lambda: len(list(login.folder.glob("up-*"))) == 2 and (login.folder / "beat").exists(), "ranks"
    )
    login.run("scancel", whom, "--signal=USR1", job)
    wait_until(lambda: not login.run("squeue", "-h").out, "the job to end")
    log = (login.folder / "log").read_text()
    assert len(list(login.folder.glob("saved-*"))) == 2 and "code 75 is final" in log, log
    assert "SIGUSR1" not in log and "restarting" not in log


# To save, it needs the service to beat a few more times.
SAVES_ON_TERM = """
trap 'for _ in 1 2 3; do until rm beat 2>/dev/null; do sleep .01; done; done; echo saved; exit' TERM
until [ -e beat ]; do sleep .01; done; echo up; while :; do sleep .01; done
"""


@pytest.mark.parametrize("hosts", [[], ["-H", "node1:1,node2:1,node3:1"]], ids=["here", "apart"])
@pytest.mark.parametrize(
    ("cause", "options", "code"),
    [
        ("signal", [], 143),
        ("failure", [], 3),
        ("failure", ["--save-signal", "TERM"], 3),
        ("failure", ["--on-failure", "restart", "--max-failures", 1], 3),
    ],
)
def test_a_service_is_stopped_after_the_other_ranks(ssh_login, hosts, cause, options, code):
    (ssh_login.folder / "saves").write_text(SAVES_ON_TERM)
    lines = [
        "sh -c 'until rm fail 2>/dev/null; do sleep .01; done; exit 3'",
        "sh saves",
        "--service sh -c 'trap \"echo stopped; exit\" TERM; while :; do touch beat; sleep .01; done'",
    ]
    (ssh_login.folder / "apps").write_text("\n".join(lines))
    job = ssh_login.start("rankrun", *hosts, *options, "--grace", "10m", "--app-file", "apps")
    attempts = 2 if "restart" in options else 1
    for attempt in range(attempts):
        await_output(job, "up", attempt + 1)
        if cause == "signal":
            job.terminate()
        else:
            (ssh_login.folder / "fail").touch()
    assert job.finish(code).out.count("saved") == job.out.count("stopped") == attempts


def test_a_client_that_never_started_does_not_hold_up_the_services(sh):
    apps = ["--app-line", SERVER + " {port}", "--app-line", "--wait-for-port true"]
    job = sh.start("rankrun", "--expand", "--grace", "10m", *apps)
    wait_until((sh.folder / "up-0").exists, "the service")
    job.terminate()
    assert job.finish(143).out == "stopped\n"


@pytest.mark.parametrize("service", ["sh traps", "python3 handles.py", "sh -c 'python3 handles.py; true'"])
def test_a_service_that_handles_the_warning_gets_it(sh, service):
    (sh.folder / "traps").write_text("trap 'touch got' USR1; echo up; while :; do sleep .01; done")
    (sh.folder / "handles.py").write_text(
        "import signal, time\nsignal.signal(signal.SIGUSR1, lambda *_: open('got', 'w'))\n"
        "print('up', flush=True)\ntime.sleep(600)"
    )
    work = """sh -c 'trap : USR1; echo ready; until [ -e got ]; do sleep .01; done'"""
    job = sh.start("rankrun", "--app-line", work, "--app-line", f"--service {service}")
    await_output(await_output(job, "up"), "ready").send_signal(signal.SIGUSR1)
    job.finish()


def test_a_sidecar_does_not_count_towards_min_ranks(sh):
    assert "has only 2 ranks" in run(sh, "-n 2 true", SIDECAR, options=["--min-ranks", 3], code=125).err
    options = ["--on-failure", "continue", "--min-ranks", 2]
    assert "1 rank would remain" in run(sh, "sleep 600", "false", SIDECAR, options=options, code=1).err


def test_a_respawned_sidecar_does_not_fail_the_job(sh):
    once = "until [ -s out/rank-0.out ]; do sleep .01; done; mkdir once 2>/dev/null && exit 3; exec sleep 600"
    work = "-n 2 " + line_of(*bench("recovery", "--seconds", 3))
    options = ["--on-failure", "respawn", "--output-dir", "out"]
    assert "respawning it" in run(sh, work, f"--service sh -c '{once}'", options=options).err


def test_the_heartbeat_of_a_service_does_not_hide_a_stall(sh):
    beats = "--service sh -c 'while sleep .05; do touch $RANKRUN_HEARTBEAT; done'"
    assert "--stall-timeout" in run(sh, "sleep 600", beats, options=["--stall-timeout", 1], code=124).err


def test_the_summary_marks_a_service(sh):
    summary = run(sh, SERVER, client("true"), options=["--summary"]).err.splitlines()
    assert [line.split()[-1] for line in summary[-3:]] == ["SERVICE", "yes", "-"]


@pytest.mark.parametrize("kind", ["openmpi", "mpich5", "torch"])
@pytest.mark.parametrize(("ranks", "sidecars"), [(3, 1), (2, 2)], ids=["beside", "alone-on-a-node"])
def test_no_rank_waits_for_a_sidecar(login, kind, ranks, sidecars):
    program = line_of(*(TORCH_JOB if kind == "torch" else [mpi_job(kind)]))
    lines = f"-n {ranks} {program}\n--service -n {sidecars} sleep 600\n"
    (login.folder / "apps").write_text(lines)
    job = login.run("salloc", "--quiet", "-N2", "rankrun", "--app-file", "apps")
    assert job.out == f"size {ranks} sum {sum(range(ranks + 1))}\n" and "rankrun:" not in job.err


@pytest.mark.parametrize("kind", ["openmpi", "torch"])
def test_a_sidecar_is_a_job_of_its_own(sh, kind):
    program = line_of(*(TORCH_JOB if kind == "torch" else [mpi_job(kind)]))
    work = f"-n 2 sh -c '{program} && until [ -e up-0 ]; do sleep .01; done'"
    job = run(sh, work, f"--service sh -c '{program} && touch up-0'")
    assert sorted(job.out.splitlines()) == ["size 1 sum 1", "size 2 sum 3"]


@pytest.mark.parametrize("policy", ["abort", "continue", "restart"])
def test_a_sidecar_may_end_early_but_not_fail(sh, policy):
    options = ["--on-failure", policy]
    assert "sum 3" in run(sh, "-n 2 " + client("pmix-client"), "--service touch up-0", options=options).out
    # The report also holds this command, which must not match itself.
    await_failure = "sh -c 'until grep -q rank_[f]ailed events; do sleep .01; done'"
    work = await_failure if policy == "continue" else "sleep 600"
    job = run(sh, work, "--service sh -c 'exit 4'", options=[*options, "--report", "events"], code=4)
    assert "rank 1 on" in job.err and "rank 1 is a --service" in job.err


@pytest.mark.parametrize(
    ("policy", "victim", "sizes"), [("shrink", 1, [3, 2]), ("respawn", 1, [3, 3]), ("respawn", 3, [3])]
)
def test_the_library_recovers_beside_a_sidecar(sh, policy, victim, sizes):
    report = Report(sh)
    apps = ["--app-line", "-n 3 " + line_of(*bench("recovery", "--seconds", 2)), "--app-line", SIDECAR]
    job = await_output(sh.start("rankrun", "--on-failure", policy, *report.option, *apps), '"epoch"')
    sh.run("kill", "-KILL", report.pids(4)[victim])
    assert [json.loads(line)["ranks"] for line in job.finish().out.splitlines()] == sizes
    assert len(report.events("rank_started")) == 4 + (policy == "respawn")


def test_why_does_not_blame_a_sidecar(sh):
    job = Watched(sh, "--app-line", "-n 3 " + line_of(*faulty("openmpi", "read", 1)), "--app-line", SIDECAR)
    assert job.until("at step 3", 3).why(*SOON)[:2] == ("hang", [1])
    assert len(job.ranks()) == 4


def test_a_job_of_services_alone_is_refused(sh):
    assert "every app is a --service" in run(sh, "--service true", "--service true", code=125).err


def test_the_client_runs_although_its_node_is_dropped(login):
    (login.folder / "apps").write_text("--service sleep 600\necho client\n")
    check = ["--node-check", "sh -c '[ $(hostname) != node2 ]'", "--min-ranks", 1]
    job = login.run("salloc", "-w", "node1,node2", "rankrun", *check, "--app-file", "apps", code=None)
    assert (job.returncode, job.out) == (0, "client\n"), job.err


@pytest.mark.slow
def test_the_manuals_dask_cluster(login):
    """A scheduler, and workers and a client with --wait-for-port, on two nodes."""
    prefix = prefix_in("RANKRUN_TEST_DASK")
    page = (SOURCE / "docs/programs.md").read_text()
    (block,) = re.findall(r"test_services.py -->\n```sh\n(.*?)```", page, re.S)
    job = login.run("bash", "-e", "-c", block, env={"PATH": f"{prefix}/bin:{login.env['PATH']}"}, limit=180)
    assert job.out == "328350\n" and "rankrun:" not in job.err
