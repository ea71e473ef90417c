"""Another user on the same host gets into no job, and lures no launcher into a job of theirs."""

import pytest
from harness import OTHER_UID, free_port, wait_until
from launching import await_output, python

SHOW = ["-n", 1, "sh", "-c", "echo rank $RANK is $(id -u)"]
# Prints the answer to one line, or nothing if the connection is closed first.
ASK = python("""
import contextlib, socket, sys
host, port = sys.argv[1].split(":")
with contextlib.suppress(ConnectionError), socket.create_connection((host, port)) as server:
    server.sendall(sys.argv[2].encode() + b"\\n")
    print(server.makefile().readline(), end="")
""")


def launcher(shell, index, port, *arguments, **options):
    meet = ["-N", 2, "--node-rank", index, "--coord-addr", f"127.0.0.1:{port}"]
    return shell.start("rankrun", *meet, *arguments, **options)


@pytest.mark.parametrize("owner", ["root", "user"])
def test_without_a_token_launchers_of_two_users_do_not_meet(sh, other_user, owner):
    (own, uid), intruder = ((sh, 0), other_user) if owner == "root" else ((other_user, OTHER_UID), sh)
    port = free_port()
    first = launcher(own, 0, port, *SHOW)
    refused = launcher(intruder, 1, port, *SHOW).finish(125)
    assert f"another user (uid {uid}) listens there" in refused.err and refused.out == ""
    second = launcher(own, 1, port, *SHOW)
    assert first.finish().out + second.finish().out == f"rank 0 is {uid}\nrank 1 is {uid}\n"


def test_torchruns_endpoint_admits_no_other_user(sh, other_user):
    line = ["rankrun-torchrun", "--nnodes=2", "--master-addr=127.0.0.1", f"--master-port={free_port()}"]

    def start(shell, index):
        return shell.start(*line, f"--node-rank={index}", "--no-python", "true", env={"HOME": shell.folder})

    first = start(sh, 0)
    assert "has another key" in start(other_user, 1).finish(125).err
    start(sh, 1).finish()
    first.finish()


def test_the_pmi_port_admits_no_other_user_even_with_a_ranks_id(sh, other_user):
    job = sh.start("rankrun", "-n", 1, "--pmi-port", "sh", "-c", "echo $PMI_PORT $PMI_ID; exec sleep 600")
    address, pmi_id = await_output(job, "\n").out.split()
    assert other_user.run(*ASK, address, f"cmd=initack pmiid={pmi_id}").out == ""
    wait_until(lambda: f"turned away a process of another user (uid {OTHER_UID})" in job.err, "the notice")
    assert "cmd=initack" in sh.run(*ASK, address, f"cmd=initack pmiid={pmi_id}").out


def test_the_pmi_port_admits_a_rank_under_sudo(sh, other_user):
    job = other_user.start("rankrun", "--pmi-port", "sh", "-c", "echo $PMI_PORT $PMI_ID; exec sleep 600")
    address, pmi_id = await_output(job, "\n").out.split()
    assert "cmd=initack" in sh.run(*ASK, address, f"cmd=initack pmiid={pmi_id}").out


def test_rruns_socket_and_pmix_admit_no_other_user(sh, other_user):
    rank = "pmix-client >/dev/null; echo $RRUN_SOCKET_ADDR $PMIX_SERVER_URI4 $RANKRUN_JOB_ID; exec sleep 600"
    job = sh.start("rankrun", "-n", 1, "sh", "-c", rank)
    address, uri, job_id = await_output(job, "\n").out.split()
    assert "OK" not in other_user.run(*ASK, address, f"AUTH rank=0 nranks=1 token={job_id}").out
    pmix = {f"PMIX_SERVER_URI{version}": uri for version in (41, 4, 3, 21, 2)}
    pmix |= {"PMIX_NAMESPACE": f"rankrun-{job_id}", "PMIX_RANK": 0, "PMIX_SECURITY_MODE": "native"}
    assert other_user.run("pmix-client", env=pmix, code=None).returncode != 0
    assert job.poll() is None


@pytest.mark.parametrize(
    "line",
    [
        "rankrun -N 2 --node-rank 0 --coord-addr 127.0.0.1:{}",
        "rankrun -N 2 --node-rank 1 --coord-addr 127.0.0.1:{}",
        "rankrun -N 1:2 --coord-addr 127.0.0.1:{}",
        "rankrun-torchrun --nnodes 2 --rdzv-backend c10d --rdzv-endpoint 127.0.0.1:{} --no-python",
    ],
)
def test_a_short_token_is_refused(sh, line):
    program, *options = line.format(free_port()).split()
    job = sh.run(program, "--startup-timeout=2s", *options, "true", env={"RANKRUN_TOKEN": "secret"}, code=125)
    assert "RANKRUN_TOKEN has fewer than 16 characters" in job.err and "/dev/urandom" in job.err
    sh.assert_nothing_left()
