"""What is special to the env backend: a port that anyone can reach."""

import contextlib
import resource
import shutil
import socket
import struct
import sys
from pathlib import Path

import pytest
from bootstrap.jobs import ERROR, PARTICIPANT, TIMEOUT, TOKEN, ByHand
from harness import DEADLINE, OTHER_UID, require, wait_until


@pytest.fixture
def job(sh):
    return ByHand(sh, "env")


def framed(payload):
    return struct.pack("<I", len(payload)) + payload


def greeting(version):
    return framed(framed(b"rankrun store") + framed(version) + framed(b"0" * 32))


def connect(job):
    def attempt():
        with contextlib.suppress(ConnectionRefusedError):
            return socket.create_connection(("127.0.0.1", job.port), DEADLINE)

    return wait_until(attempt, "the store to listen")


def listening_addresses(port):
    tables = [Path("/proc/net", name) for name in ("tcp", "tcp6")]
    rows = [line.split() for table in tables if table.exists() for line in table.read_text().splitlines()]
    return [row[1].partition(":")[0] for row in rows if row[1].endswith(f":{port:04X}") and row[3] == "0A"]


@pytest.mark.parametrize("descriptors", [32, 1024])
def test_strangers_are_shrugged_off(job, descriptors):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (descriptors, descriptors))

    first = job.start(0, 2, "gather", env=TOKEN, preexec_fn=limit)
    with contextlib.ExitStack() as strangers:
        noises = [
            b"GET / HTTP/1.1\r\n\r\n",
            b"\xff" * 999,
            b"\x05",
            framed(b""),
            greeting(b"1"),
            greeting(b"1") * 3,
        ]
        for noise in noises + [b""] * 100:
            strangers.enter_context(connect(job)).sendall(noise)
        connect(job).close()
        job.succeed([first, job.start(1, 2, "gather", env=TOKEN)])


@pytest.mark.parametrize(
    ("other", "words"),
    [
        ({"RANKRUN_TOKEN": "a-long-but-wrong-guess"}, "holds another token"),
        ({"RANKRUN_TOKEN": None}, "holds another token"),
        ({"RANKRUN_JOB_ID": "other"}, "belongs to another job"),
    ],
)
def test_another_jobs_rank_is_turned_away_and_the_job_goes_on(job, other, words):
    first = job.start(0, 2, "gather", env=TOKEN)
    assert words in job.start(1, 2, "gather", env=TOKEN | other).finish(ERROR).err
    job.succeed([first, job.start(1, 2, "gather", env=TOKEN)])


def test_a_port_in_use_is_an_error(job):
    with socket.create_server(("127.0.0.1", job.port)):
        assert "choose another port" in job.start(0, 2).finish(ERROR).err
        assert "what listens there does not answer" in job.start(1, 2, "timeout=200").finish(TIMEOUT).err


@pytest.mark.parametrize(
    ("answer", "words"),
    [(greeting(b"99"), "is version 99, and this is version 1"), (b"SSH-2.0-x\r\n", "check the address")],
)
def test_a_store_of_another_kind_is_an_error(job, answer, words):
    with socket.create_server(("127.0.0.1", job.port)) as listener:
        listener.settimeout(DEADLINE)
        rank = job.start(1, 2, env=TOKEN)
        with listener.accept()[0] as peer:
            peer.sendall(answer)
            assert words in rank.finish(ERROR).err


def test_the_token_is_never_sent(job):
    with socket.create_server(("127.0.0.1", job.port)) as listener:
        listener.settimeout(DEADLINE)
        rank = job.start(1, 2, env=TOKEN)
        with listener.accept()[0] as peer:
            peer.sendall(greeting(b"1") + framed(b"x" * 32))
            assert "holds another token" in rank.finish(ERROR).err
            heard = peer.makefile("rb").read()
    assert len(heard) == len(greeting(b"1") + framed(b"x" * 32))  # a greeting and a proof
    assert TOKEN["RANKRUN_TOKEN"].encode() not in heard


def test_without_a_token_it_listens_on_loopback_only(job):
    job.start(0, 2, env={"RANKRUN_ADDR": f"localhost:{job.port}"})
    assert wait_until(lambda: listening_addresses(job.port), "the store to listen") == ["0100007F"]


# A client that does not care whose store it is. It prints the length of the store's proof: 0 if refused.
BARE_CLIENT = """
import hmac, socket, struct, sys
framed = lambda payload: struct.pack("<I", len(payload)) + payload
store = socket.create_connection(("127.0.0.1", int(sys.argv[1]))).makefile("rwb")
def ask(message):
    store.write(framed(message)), store.flush()
    return store.read(*struct.unpack("<I", store.read(4)))
service, nonce = framed(b"rankrun store"), framed(b"0" * 32)
theirs = ask(service + framed(b"1") + nonce)[-36:]
print(len(ask(hmac.digest(b"", bytes(4) + service + nonce + theirs, "sha256"))))
"""


def as_user_of(shell, job):
    """The same meeting place, for another shell."""
    theirs = ByHand(shell, "env")
    theirs.port, theirs.env = job.port, job.env
    return theirs


def test_without_a_token_the_store_admits_only_its_own_user(sh, other_user, job):
    first = job.start(0, 2, "gather")
    connect(job).close()
    client = [sys.executable, "-IS", "-c", BARE_CLIENT, job.port]
    assert other_user.run(*client).out == "0\n"
    assert sh.run(*client).out == "32\n"
    job.succeed([first, job.start(1, 2, "gather")])


def test_without_a_token_a_rank_joins_no_other_users_store(other_user, job):
    theirs = as_user_of(other_user, job)
    first = theirs.start(0, 2, "gather")
    assert f"another user (uid {OTHER_UID}) listens there" in job.start(1, 2, "gather").finish(ERROR).err
    theirs.succeed([first, theirs.start(1, 2, "gather")])


def test_a_store_that_waits_in_vain_names_the_user_that_it_refused(other_user, job):
    as_user_of(other_user, job).start(1, 2)
    assert f"it runs as another user (uid {OTHER_UID})" in job.start(0, 2, "timeout=3000").finish(TIMEOUT).err


def test_a_token_lets_a_job_span_users(other_user, job):
    job.succeed(
        [job.start(0, 2, "gather", env=TOKEN), as_user_of(other_user, job).start(1, 2, "gather", env=TOKEN)]
    )


def test_torchruns_variables_admit_only_their_own_user(sh, other_user, job):
    def start(shell, rank):
        torch = {"MASTER_ADDR": "localhost", "MASTER_PORT": job.port, "WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 2}
        return shell.start(PARTICIPANT, "gather", env=torch | {"RANK": rank, "HOME": None})

    first = start(sh, 0)
    assert "another user (uid 0)" in start(other_user, 1).finish(ERROR).err
    job.succeed([first, start(sh, 1)])


@pytest.mark.parametrize("host", ["127.0.0.1", "[::1]", "[::ffff:127.0.0.1]"])
@pytest.mark.parametrize("sock_diag", [True, False], ids=["sock_diag", "proc"])
def test_users_are_told_apart_at_any_loopback_address_and_without_sock_diag(
    sh, other_user, job, host, sock_diag
):
    require(host == "127.0.0.1" or Path("/proc/net/if_inet6").exists(), "IPv6")
    job.env = {"RANKRUN_ADDR": f"{host}:{job.port}", "ASAN_OPTIONS": "detect_leaks=0"}
    if not sock_diag:
        # Only the request to sock_diag is sent with sendmsg().
        strace = [require(shutil.which("strace"), "strace"), "-o", "/dev/null"]
        for shell in sh, other_user:
            shell.prefix += [*strace, "-e", "inject=sendmsg:error=EPERM"]
    first = job.start(0, 2, "gather")
    assert "another user (uid 0)" in as_user_of(other_user, job).start(1, 2).finish(ERROR).err
    job.succeed([first, job.start(1, 2, "gather")])


def test_a_user_namespace_that_shows_everyone_as_nobody_needs_a_token(sh, job):
    require(sh.run("unshare", "--user", "true", code=None).returncode == 0, "user namespaces")
    sh.prefix += ["unshare", "--user"]
    for rank in job.start_all(2):
        assert "set RANKRUN_TOKEN" in rank.finish(ERROR).err
    job.succeed(job.start_all(2, "gather", env=TOKEN))


@pytest.mark.parametrize("rank", [0, 1])
def test_a_short_token_is_refused(job, rank):
    said = job.start(rank, 2, "timeout=500", env={"RANKRUN_TOKEN": "x" * 15}).finish(ERROR).err
    assert "RANKRUN_TOKEN has fewer than 16 characters" in said and "/dev/urandom" in said
    said = job.start(rank, 2, "timeout=500", "token=secret", env=TOKEN).finish(ERROR).err
    assert "the token option has fewer than 16 characters" in said and "secret" not in said


def test_too_few_descriptors_are_named(job):
    first = job.start(0, 24, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (16, 16)))
    for rank in range(1, 24):
        job.start(rank, 24)
    assert "ulimit -n" in first.finish(ERROR).err
