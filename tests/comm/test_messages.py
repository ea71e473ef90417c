"""Messages, one-sided access, links, and what happens when a peer or the launcher goes away."""

import os
import signal
import socket
import struct
from pathlib import Path

import pytest
from harness import DEADLINE, json_lines, wait_until


@pytest.mark.parametrize(
    "name",
    [
        "matching",
        "message_errors",
        "deadlines_and_cancellation",
        "one_sided",
        "own_ucx_code",
        "close_flushes",
    ],
)
def test_two_ranks(run_case, transport, name):
    run_case(2, name)


def test_links(run_case, transport):
    run_case(2, "links", transport)


def test_the_users_ucx_settings_win(run_case):
    run_case(2, "links", "posix", env={"UCX_TLS": "posix,self"})
    run_case(2, "links", "tcp", env={"UCX_SYSV_ERROR_HANDLING": "n"})


def test_an_abandoned_send_never_delivers_the_reused_buffer(stuck_workers, unlaunched, sh):
    # With these, the receiver reads the sender's memory itself, as it does with CUDA IPC.
    sh.env |= {"UCX_TLS": "sysv,cma,self", "UCX_CMA_MEMORY_INVALIDATE": "y"}
    assert [rank.finish().out for rank in unlaunched("abandoned_send")] == ["passed\n"] * 2


def test_waiting_for_a_rank_that_exited_throws(stuck_workers, run_case, transport):
    run_case(2, "peer_finishes")


def test_the_launcher_blames_the_rank_that_died(sh, transport):
    job = sh.run("rankrun", "-n", 2, "--report", "report", "comm-case", "peer_dies", code=137)
    failures = [e for e in json_lines((sh.folder / "report").read_text()) if e["event"] == "rank_failed"]
    assert [(e["rank"], e["reason"]) for e in failures] == [(1, "signal")]
    assert job.out == ""


def test_a_death_is_noticed_without_a_launcher(stuck_workers, unlaunched, transport):
    survivor, _ = unlaunched("peer_dies")
    assert (survivor.finish().out, survivor.err) == ("passed\n", "")


def test_a_death_on_another_node_is_noticed_without_a_launcher(cluster, login):
    job = {"RANKRUN_COORD_DIR": login.folder / "meet", "RANKRUN_NRANKS": 2}
    survivor = login.start("comm-case", "peer_dies", env=job | {"RANKRUN_RANK": 0})
    node = cluster.shell("node1", like=login)
    node.run("comm-case", "peer_dies", env=job | {"RANKRUN_RANK": 1}, code=None)
    assert (survivor.finish().out, survivor.err) == ("passed\n", "")


@pytest.mark.parametrize("how", ["stop", "die"])
def test_close_returns_when_a_peer_is_gone(stuck_workers, unlaunched, transport, how):
    survivor, _ = unlaunched("close_with_peer_gone", how)
    assert (survivor.finish().out, survivor.err) == ("passed\n", "")


def test_a_rank_can_connect_again(run_case):
    run_case(3, "connect_twice")


def test_waits_fail_when_the_control_socket_closes(sh):
    """A dead rankrun takes its ranks with it, so a socket that only says Welcome stands in for it."""
    with socket.socket(socket.AF_UNIX) as launcher:
        launcher.bind(str(sh.tmpdir / "c"))
        launcher.listen()
        launcher.settimeout(DEADLINE)
        env = {"RANKRUN_CONTROL": sh.tmpdir / "c", "RANKRUN_RANK": 0, "RANKRUN_NRANKS": 1}
        rank = sh.start("comm-case", "launcher_dies", env=env)
        with launcher.accept()[0] as connection:
            welcome = struct.pack("<BI??IQQ", 0, 1, False, False, 0, 0, 0)
            connection.sendall(struct.pack("<I", len(welcome)) + welcome)
            wait_until(lambda: "waiting" in rank.out, "the rank to connect")
    assert rank.finish().out.split() == ["waiting", "passed"]


def computing_pids(job, count):
    wait_until(lambda: job.out.count("\n") == count, "the ranks to connect")
    return [line.split()[1] for line in job.out.splitlines()]


def test_a_long_computation_is_no_hang(sh):
    job = sh.start("rankrun", "-n", 2, "--hang-timeout", "1s", "comm-case", "long_computation")
    computing_pids(job, 2)
    # A second job that is declared hung under a longer limit shows that the time has passed.
    other = sh.start("rankrun", "--hang-timeout", "1500ms", "comm-case", "long_computation")
    os.kill(int(computing_pids(other, 1)[0]), signal.SIGSTOP)
    other.finish(124)
    (sh.folder / "computed").touch()
    assert job.finish().out.count("passed") == 2


def test_the_librarys_thread_takes_no_signals(sh):
    job = sh.start("rankrun", "comm-case", "long_computation")
    [pid] = computing_pids(job, 1)
    threads = [
        task
        for task in Path(f"/proc/{pid}/task").iterdir()
        if (task / "comm").read_text() == "rankrun-control\n"
    ]
    [status] = [(task / "status").read_text() for task in threads]
    blocked = int(status.split("SigBlk:")[1].split()[0], 16)
    assert all(blocked >> (number - 1) & 1 for number in (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1))
    (sh.folder / "computed").touch()
    job.finish()


DIRECT = {"RANKRUN_DIRECT_MODEX": 1}


@pytest.mark.parametrize("name", ["matching", "one_sided", "close_flushes", "peer_finishes"])
def test_addresses_may_be_fetched_at_first_use(stuck_workers, run_case, name):
    run_case(2, name, env=DIRECT)


@pytest.mark.parametrize("direct", [(1, 1), (0, 1), (0, 0)])
def test_only_the_addresses_of_peers_in_use_are_fetched(sh, direct):
    """Of a dozen ranks, the first and the last exchange messages, and all join some barriers."""
    line = ["-N", 2, "-d", "meet", "--interface", "lo", "-vv", "rankrun-bench", "latency", "--bytes", 8]
    jobs = [
        sh.start(
            "rankrun", "--node-rank", i, "-n", (1, 11)[i], *line, "--json", env={"RANKRUN_DIRECT_MODEX": on}
        )
        for i, on in enumerate(direct)
    ]
    assert [json_lines(job.finish().out) for job in jobs][0][0]["verified"]
    assert (0 < jobs[0].err.count("from 0: ModexRequest") < 11) if direct[1] else "Modex" not in jobs[0].err
    assert ("from 1: ModexRequest" in jobs[0].err) == bool(direct[0])
