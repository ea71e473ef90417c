"""rankrun replaces and removes only what is its own job's, or a dead job's."""

import contextlib
import os
import signal
import subprocess

import pytest
from faults import PATIENT, await_starts, finish_all, signal_all, tree_of
from harness import require, wait_until
from launching import Report, await_output, mpi_job, python


@pytest.mark.parametrize(
    "line",
    [
        '{"event":"epoch_end","loss":1}',
        '{"event":"start","time":1.5,"version":1,"lr":1}',
        '{"event":"job_started"}',
    ],
)
def test_a_log_that_looks_like_a_report_is_kept(sh, line):
    (sh.folder / "log").write_text(line + "\n")
    assert "would overwrite" in sh.run("rankrun", "-n", 1, "--report", "log", "true", code=125).err
    assert (sh.folder / "log").read_text() == line + "\n"


def test_only_rankruns_own_picture_is_replaced(sh):
    sh.run("rankrun", "-n", 1, "--report", "report", "true")
    (sh.folder / "logo.svg").write_text("<svg></svg>\n")
    assert "would overwrite" in sh.run("rankrun-info", "report", "report", "--svg", "logo.svg", code=None).err
    assert (sh.folder / "logo.svg").read_text() == "<svg></svg>\n"
    for _ in range(2):
        sh.run("rankrun-info", "report", "report", "--svg", "own.svg")


def files_in(folder):
    return {path: path.read_text() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("ranks", [1, 4])
@pytest.mark.parametrize(
    "option", [["--output-dir", "kept"], ["--report", "kept/report"]], ids=["dir", "report"]
)
def test_a_second_job_is_refused_and_names_the_first(sh, option, ranks):
    (sh.folder / "kept").mkdir()
    rank = ["sh", "-c", f"echo $RANKRUN_JOB_ID >id; {PATIENT[2]}"]
    [first] = await_starts([sh.start("rankrun", "-n", 2, *option, *rank)], 2)
    wait_until(
        lambda: (
            "".join(files_in(sh.folder / "kept").values()).count(
                "up 0" if "kept" in option else "rank_started"
            )
            == 2
        ),
        "its files",
    )
    before = files_in(sh.folder / "kept")
    second = sh.run("rankrun", "-n", ranks, *option, "echo", "ran", code=125)
    assert f"job {(sh.folder / 'id').read_text().strip()} is still writing" in second.err and second.out == ""
    assert files_in(sh.folder / "kept") == before
    first.kill()
    assert sh.run("rankrun", "-n", 1, *option, "echo", "ran").out == "ran\n"


def test_of_two_jobs_that_start_together_one_runs(sh):
    for _ in range(5):
        (sh.folder / "done").unlink(missing_ok=True)
        jobs = [sh.start("rankrun", "-n", 1, "--output-dir", "out", *PATIENT) for _ in range(2)]
        await_starts(jobs, 1)
        wait_until(lambda jobs=jobs: any(job.poll() for job in jobs), "one to be refused")
        finish_all(sh, jobs, code=None)
        assert sorted(job.returncode for job in jobs) == [0, 125]


def test_a_second_job_on_other_nodes_is_refused_on_all_of_them(cluster, login):
    with contextlib.closing(cluster.shell("node1", like=login)) as node:
        first = await_starts([node.start("rankrun", "-n", 1, "--output-dir", "out", *PATIENT)], 1)
        line = ["salloc", "-w", "node2,node3", "rankrun", "-n", 2, "--output-dir", "out", "echo", "ran"]
        second = login.run(*line, code=125)
        assert "is still writing" in second.err and second.out == ""
        finish_all(login, first)
    assert sorted(os.listdir(login.folder / "out")) == ["rank-0.err", "rank-0.out"]


@pytest.fixture
def inside(sh):
    """A command prefix that gives all commands one /dev/shm of their own, and that folder's path."""
    require(os.geteuid() == 0, "root, to mount a private /dev/shm")
    script = "mount -t tmpfs tmpfs /dev/shm && echo up && exec sleep 600"
    keeper = await_output(sh.start("unshare", "--mount", "sh", "-c", script), "up")
    return [
        "nsenter",
        "--mount",
        "--target",
        keeper.pid,
        f"--wd={sh.folder}",
    ], f"/proc/{keeper.pid}/root/dev/shm"


def test_another_processs_shared_memory_is_left_and_the_jobs_own_removed(sh, inside):
    prefix, shm = inside
    rank = f"exec 4>/dev/shm/mpich_shm_ours; {PATIENT[2]}"
    [job] = await_starts([sh.start(*prefix, "rankrun", "-n", 1, "sh", "-c", rank)], 1)
    sh.run(*prefix, "touch", "/dev/shm/mpich_shm_theirs")
    job.terminate()
    job.finish(143)
    assert os.listdir(shm) == ["mpich_shm_theirs"]


@pytest.mark.parametrize("mpi", ["openmpi", "mpich5"])
def test_a_later_job_removes_what_a_killed_one_left_and_not_a_live_ones(sh, inside, mpi):
    prefix, shm = inside
    live = await_starts([sh.start(*prefix, "rankrun", "-n", 1, "sh", "-c", f"pmix-client; {PATIENT[2]}")], 1)
    before = set(os.listdir(shm)), set(os.listdir(sh.tmpdir))
    job = await_output(sh.start(*prefix, "rankrun", "-n", 2, mpi_job(mpi, "mpi_hang")), "at step 2", 2)
    pids = set(tree_of(job.pid))
    for number in signal.SIGSTOP, signal.SIGKILL:
        signal_all(pids, number)
    wait_until(lambda: not pids & set(sh.pids()), "them to die")
    assert set(os.listdir(shm)) > before[0]
    sh.run(*prefix, "rankrun", "-n", 1, "true")
    assert (set(os.listdir(shm)), set(os.listdir(sh.tmpdir))) == before
    finish_all(sh, live)


def test_secrets_reach_neither_the_report_nor_its_picture_nor_the_list_of_jobs(sh):
    report = Report(sh)
    words = ["--hf-token=hunter2", "--api_key", "hunter2", "https://me:hunter2@host/x", "--max-tokens", "512"]
    options = [
        "-H",
        "localhost",
        "--ssh",
        "sshpass -p hunter2 ssh",
        "--interface",
        "lo",
        "-n",
        1,
        *report.option,
    ]
    jobs = await_starts(
        [sh.start("rankrun", *options, *python(f"import os; os.system({PATIENT[2]!r})"), *words)], 1
    )
    job_id = report.wait("job_started")[0]["job_id"]
    listed = sh.run("rankrun-info", "jobs", "--json").out
    finish_all(sh, jobs)
    shown = sh.run("rankrun-info", "report", report.path, "--svg", "svg").out
    assert job_id in listed and all("512" in text for text in (listed, shown))
    assert "hunter2" not in listed + shown + report.path.read_text() + (sh.folder / "svg").read_text()


def test_endless_noise_is_no_report(sh):
    assert "is no report" in sh.run("rankrun-info", "report", "/dev/urandom", code=None).err


@pytest.mark.parametrize(("last", "left"), [("exit 3", []), ("say cmd=finalize", ["mpich_shar_tmpRandom"])])
def test_a_file_of_mpich_4_is_removed_only_if_a_rank_died_unfinalized(sh, inside, last, left):
    prefix, shm = inside
    rank = f"""
        say() {{ echo "$@" >&$PMI_FD; read -r _ <&$PMI_FD; }}
        say cmd=init pmi_version=1 pmi_subversion=1; say cmd=get_my_kvsname
        touch /dev/shm/mpich_shar_tmpOthers; umask 077; touch /dev/shm/mpich_shar_tmpRandom; {last}"""
    sh.run(*prefix, "rankrun", "-n", 1, "bash", "-c", rank, code=0 if left else 3)
    assert sorted(os.listdir(shm)) == ["mpich_shar_tmpOthers", *left]


def test_a_pmix_client_that_comes_after_the_end_does_not_bring_the_folders_back(sh, inside):
    prefix, shm = inside
    rank = "export -p >variables; head -c 330000 /dev/zero"
    job = sh.start(*prefix, "rankrun", "-n", 1, "bash", "-c", rank, stdout=subprocess.PIPE)
    wait_until(lambda: (sh.folder / "variables").exists() and not any(sh.tmpdir.iterdir()), "the job's end")
    sh.run(*prefix, "bash", "-c", ". ./variables; exec pmix-client", code=None)
    assert len(job.stdout.read()) == 330000
    job.finish()
    assert os.listdir(shm) + os.listdir(sh.tmpdir) == []


@pytest.mark.parametrize("mpi", ["openmpi", "openmpi5"])
def test_open_mpi_makes_no_trial_file_that_a_kill_could_leave(sh, mpi):
    env = {"ASAN_OPTIONS": "detect_leaks=0"}  # LeakSanitizer cannot run under a tracer
    trace = sh.run("strace", "-f", "-e", "trace=openat", "rankrun", "-n", 2, mpi_job(mpi), env=env).err
    assert "segment" in trace and "/dev/shm/open_mpi" not in trace


def test_ucx_keeps_its_files_in_the_jobs_folder_unless_a_wrapper_may_hide_that(sh):
    report = Report(sh)
    await_output(sh.start("rankrun", "-n", 1, *report.option, mpi_job("mpich", "mpi_hang")), "at step 2")
    with open(f"/proc/{report.pids(1)[0]}/environ") as variables:
        folder = dict(each.split("=", 1) for each in variables.read().split("\0") if each)["UCX_POSIX_DIR"]
    assert os.path.isdir(folder) and report.events()[0]["job_id"] in folder
    assert "UCX_POSIX_DIR" not in sh.run("rankrun", "-n", 1, "env").out
