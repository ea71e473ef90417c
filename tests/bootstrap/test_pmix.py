"""What is special to the pmix backend: stale variables, and calls that cannot be taken back."""

import os
import signal
import socket

import pytest
from bootstrap.jobs import ERROR, INTERRUPTED, PARTICIPANT, TIMEOUT, ByHand, assert_one_job, mpirun
from harness import BUILD, free_port, require, wait_until

# mpirun ends a job at the first failure, and may crash doing so; these ranks note their exit codes instead.
NOTING = ["sh", "-c", '"$@" & echo $! >pid.$PMIX_RANK; wait $!; echo $? >code.$PMIX_RANK; sleep 60', "-"]


def server_at(port, rank=0):
    address = f"stale-server.0;tcp4://127.0.0.1:{port}"
    addresses = {f"PMIX_SERVER_URI{version}": address for version in (2, 21, 3, 4, 41)}
    return addresses | {"PMIX_NAMESPACE": "stale", "PMIX_RANK": rank}


def noted(sh, name):
    file = sh.folder / name
    return int(wait_until(lambda: file.exists() and file.read_text(), name))


def test_a_dead_server_is_an_error_not_a_job_of_one(sh):
    run = sh.run(PARTICIPANT, "gather", env=server_at(free_port()), code=ERROR)
    assert "is gone" in run.err and "unset the PMIX_* variables" in run.err


def test_a_dead_server_gives_way_to_the_next_backend(sh):
    job = ByHand(sh, "file")
    job.succeed(job.start_all(2, "gather", "again", "gather", env=server_at(free_port())))


def test_a_silent_listener_on_the_servers_port_is_no_hang(sh):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        run = sh.run(PARTICIPANT, "timeout=300", env=server_at(listener.getsockname()[1]), code=TIMEOUT)
    assert "did not answer within 0.3 s" in run.err


def test_a_kind_of_security_that_the_library_lacks_is_passed_over_quietly(sh):
    run = sh.run(*mpirun(), "-n", 2, "env", "PMIX_SECURITY_MODE=absent,native", PARTICIPANT, "gather")
    assert_one_job(run.out, "pmix", 2)
    assert run.err == ""


def test_an_inner_launchers_size_wins(sh):
    inner = (
        f"for r in 0 1 2; do RANK=$r WORLD_SIZE=3 RANKRUN_COORD_DIR=meet {PARTICIPANT} gather & done; wait"
    )
    assert_one_job(sh.run(*mpirun(), "-n", 1, "sh", "-c", inner).out, "file", 3)


def test_who_is_late_for_a_fence_is_named(sh):
    run = sh.start(*mpirun(), "-n", 3, *NOTING, PARTICIPANT, "who=1", "patience=1500", "stall", "barrier")
    # The first to leave may end the fence for the other, which is then no time-out.
    assert TIMEOUT in {noted(sh, "code.0"), noted(sh, "code.2")} <= {TIMEOUT, ERROR}
    wait_until(lambda: "rank 1 never arrived within 1.5 s" in run.err, "the message")


def test_a_process_goes_on_after_an_interrupted_fence(sh):
    sh.start(*mpirun(), "-n", 2, *NOTING, PARTICIPANT, "who=1", "ready", "stall", "barrier")
    wait_until((sh.folder / "ready.0").exists, "rank 0 to connect")
    os.kill(noted(sh, "pid.0"), signal.SIGUSR1)
    assert noted(sh, "code.0") == INTERRUPTED


@pytest.mark.parametrize(("order", "sums"), [("mpi-first", "0 3 3 3"), ("bootstrap-first", "3 3 3 3")])
def test_beside_mpi_in_one_process(sh, order, sums):
    require((BUILD / "tests/bin/bootstrap-beside-mpi").exists(), "Open MPI's headers")
    run = sh.run(*mpirun(), "-n", 3, "bootstrap-beside-mpi", order, env={"ASAN_OPTIONS": "detect_leaks=0"})
    assert run.out.splitlines() == [sums] * 3
