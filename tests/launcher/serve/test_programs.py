"""Other people's programs, unchanged: PMIx clients, both MPIs and torch.distributed."""

import os
import shutil

import pytest
from harness import require
from launching import TORCH_JOB, Report, bench, mpi_job, python

MPIS = ["openmpi", "mpich", "openmpi5", "mpich5"]
ONE_JOB_OF_THREE = "size 3 sum 6\n"


@pytest.fixture
def own_shm(sh):
    """A command prefix that lists what is left in a /dev/shm of the command's own."""
    require(os.geteuid() == 0, "root, to mount a private /dev/shm")
    script = 'mount -t tmpfs tmpfs /dev/shm && touch /dev/shm/mpich_shm_older && sleep 0.02; "$@"; code=$?; '
    return ["unshare", "--mount", "sh", "-c", script + "ls -A /dev/shm >shm; exit $code", "sh"]


@pytest.mark.parametrize("mode", ["collect", "direct", "pairs"])
def test_pmix_client(sh, rankrun, mode):
    job = sh.run(*rankrun, "-n", 3, "pmix-client", mode)
    assert (job.out, job.err) == (ONE_JOB_OF_THREE, "")
    sh.assert_nothing_left()


def test_what_a_rank_logs_through_pmix_is_its_output(sh, rankrun):
    job = sh.run(*rankrun, "-n", 2, "--tag-output", "--output-dir", "logs", "pmix-client", "log")
    assert sorted(job.out.splitlines()) == ["[0] news", "[0] size 2 sum 3", "[1] news"]
    assert sorted(job.err.splitlines()) == ["[0] trouble", "[1] trouble"]
    assert (sh.folder / "logs/rank-1.err").read_text() == "trouble\n"


def test_logs_that_nobody_reads_are_refused(sh):
    unread = 'mkfifo pipe && exec "$@" 1<>pipe'
    sh.run("sh", "-c", unread, "sh", "rankrun", "--grace", 0, "pmix-client", "log-flood", code=3)


def test_one_pmix_program_after_another(sh):
    loop = "for i in $(seq 50); do pmix-client || exit; done"
    assert sh.run("rankrun", "-n", 3, "sh", "-c", loop).out == ONE_JOB_OF_THREE * 50


@pytest.mark.parametrize("mpi", MPIS)
def test_mpi(sh, rankrun, mpi):
    job = sh.run(*rankrun, "-n", 3, mpi_job(mpi))
    assert (job.out, job.err) == (ONE_JOB_OF_THREE, "")
    sh.assert_nothing_left()


@pytest.mark.parametrize("mpi", MPIS)
def test_mpi_abort(sh, rankrun, mpi):
    report = Report(sh)
    job = sh.run(*rankrun, "-n", 3, *report.option, mpi_job(mpi), "abort", code=42)
    assert report.failures() == [(2, "abort")] and "aborted with code 42" in job.err
    assert "mpi_abort" in job.err.lower()  # the MPI's own message
    sh.assert_nothing_left()


@pytest.mark.parametrize("mpi", ["openmpi", "mpich5"])
def test_an_abort_leaves_no_shared_memory(sh, own_shm, mpi):
    sh.run(*own_shm, "rankrun", "-n", 3, mpi_job(mpi), "abort", code=42)
    assert (sh.folder / "shm").read_text() == "mpich_shm_older\n"


def test_pmix_abort_gives_its_message(sh):
    assert (
        "aborted with code 42 (no input)" in sh.run("rankrun", "-n", 3, "pmix-client", "abort", code=42).err
    )


def test_torch(sh):
    assert sh.run("rankrun", "-n", 3, *TORCH_JOB, limit=180).out == ONE_JOB_OF_THREE


@pytest.mark.parametrize("program", ["pmix", "openmpi", "mpich"])
def test_a_rank_that_never_joins_ends_the_job(sh, program):
    command = "pmix-client" if program == "pmix" else mpi_job(program)
    job = sh.run("rankrun", "-n", 3, "sh", "-c", '[ $RANK = 1 ] || exec "$0"', command, code=125)
    assert "rank 1 " in job.err and "without joining a fence" in job.err


@pytest.mark.parametrize("backend", ["pmix", "file", "env"])
def test_a_rank_that_never_connects_ends_the_job(sh, backend):
    script = ["sh", "-c", '[ $RANK = 1 ] || exec "$@"', "sh", *bench("wireup")]
    assert "rank 1 " in sh.run("rankrun", "-n", 3, "-x", f"RANKRUN_BACKEND={backend}", *script, code=125).err


def test_a_rank_that_finalizes_early_ends_the_job(sh):
    assert "rank 2 " in sh.run("rankrun", "-n", 3, "pmix-client", "desert", code=125).err


def test_an_mpi_rank_that_exits_without_finalizing_ends_the_job(sh):
    assert "without finalizing" in sh.run("rankrun", "-n", 2, mpi_job("openmpi"), "desert", code=125).err


def test_garbage_on_the_pmi_socket_is_that_ranks_failure(sh):
    script = "head -c 100000 /dev/zero >&$PMI_FD; exec sleep 600"
    assert "broke the PMI-1 protocol" in sh.run("rankrun", "-n", 1, "bash", "-c", script, code=125).err


def test_garbage_at_the_pmix_port_is_ignored(sh):
    script = "head -c 9999 /dev/urandom >/dev/tcp/127.0.0.1/${PMIX_SERVER_URI4##*:}; exec pmix-client"
    assert sh.run("rankrun", "-n", 3, "bash", "-c", script).out == ONE_JOB_OF_THREE


@pytest.mark.parametrize("outer", ["rankrun", "mpirun.openmpi --oversubscribe", "mpiexec.hydra"])
def test_nested_in_a_launcher(sh, outer):
    require(shutil.which(outer.split()[0], path=sh.env["PATH"]), outer)
    job = sh.run(*outer.split(), "-n", 2, "rankrun", "-n", 3, mpi_job("openmpi"))
    assert job.out == ONE_JOB_OF_THREE * 2


def test_a_segment_that_ucx_had_no_time_to_mark_is_removed(sh):
    require(os.geteuid() == 0, "root, for System V segments of the test's own")
    make = python("import ctypes; [ctypes.CDLL(None).shmget(key, 4096, 0o1660) for key in (0, 77)]")
    job = sh.run(
        "unshare", "--ipc", "sh", "-c", '"$@"; cat /proc/sysvipc/shm', "sh", "rankrun", "-n", 1, *make
    )
    assert [line.split()[0] for line in job.out.splitlines()] == ["key", "77"]


def test_another_programs_segment_is_left(sh):
    require(os.geteuid() == 0, "root, for System V segments of the test's own")
    make = python("import ctypes; ctypes.CDLL(None).shmget(0, 4096, 0o1660)")
    job = sh.run(
        "unshare", "--ipc", "sh", "-c", '"$@"; rankrun -n 1 true; cat /proc/sysvipc/shm', "sh", *make
    )
    assert len(job.out.splitlines()) == 2


def test_a_file_that_is_held_in_another_pid_namespace_is_left(sh):
    require(os.geteuid() == 0, "root, to mount a private /dev/shm")
    rank = "touch up; until [ -e held ]; do sleep 0.01; done; "
    rank += "exec 4>/dev/shm/mpich_shm_free 5</dev/shm/mpich_shm_held; sleep 600 &"
    script = f"""mount -t tmpfs tmpfs /dev/shm
        unshare --pid --fork --mount-proc rankrun -n 1 sh -c '{rank}' &
        until [ -e up ]; do sleep 0.01; done; sleep 0.02  # files' times are that coarse
        exec 3>/dev/shm/mpich_shm_held; touch held; wait $!; ls /dev/shm"""
    assert sh.run("unshare", "--mount", "sh", "-ec", script).out == "mpich_shm_held\n"


def uses_shared_store(sh, *line, env=None):
    job = sh.run("rankrun", "-n", 65, *line, "store", env=env)
    assert job.err == ""
    sh.assert_nothing_left()
    return {"shared\nsize 65 sum 2145\n": True, "size 65 sum 2145\n": False}[job.out]


def test_the_shared_store_is_for_many_ranks_that_are_one_client_each(sh):
    assert uses_shared_store(sh, "pmix-client")
    assert not uses_shared_store(sh, "env", "pmix-client")
    assert not uses_shared_store(sh, "--on-failure", "restart", "pmix-client")
    assert not uses_shared_store(sh, "pmix-client", env={"PMIX_MCA_gds": "hash"})


@pytest.mark.parametrize("mode", ["collect", "direct", "pairs", "names"])
def test_the_shared_store_serves_one_launcher_of_two(sh, mode):
    meet = ["-N", 2, "-d", "meet", "--interface", "lo"]
    jobs = [
        sh.start("rankrun", *meet, "--node-rank", index, "-n", count, "pmix-client", mode)
        for index, count in enumerate((65, 2))
    ]
    assert [(job.finish().out, job.err) for job in jobs] == [("size 67 sum 2278\n", ""), ("", "")]
    sh.assert_nothing_left()


def test_the_shared_store_serves_a_spawned_job(sh):
    job = sh.run("rankrun", "-n", 65, "pmix-client", "spawn")
    assert sorted(job.out.splitlines()) == ["size 3 sum 6", "size 65 sum 2145"]
    sh.assert_nothing_left()
