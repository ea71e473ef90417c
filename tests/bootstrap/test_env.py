"""What is special to the env backend: a port that anyone can reach."""

import contextlib
import resource
import socket
import struct
from pathlib import Path

import pytest
from bootstrap.jobs import ERROR, TIMEOUT, TOKEN, ByHand
from harness import DEADLINE, wait_until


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
        ({"RANKRUN_TOKEN": "guess"}, "holds another token"),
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


def test_too_few_descriptors_are_named(job):
    first = job.start(0, 24, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (16, 16)))
    for rank in range(1, 24):
        job.start(rank, 24)
    assert "ulimit -n" in first.finish(ERROR).err
