"""--port-range: on one host in a network namespace of its own, and on three hosts behind nftables."""

import contextlib
import os
import re
import shlex
import shutil

import pytest
from harness import require
from launching import IDLE, await_output, python, start_launchers
from slurm_jobs import run_job

LOW, HIGH = 20000, 20019
RANGE = ["--port-range", f"{LOW}:{HIGH}"]
TOKEN = {"RANKRUN_TOKEN": "a-long-enough-secret"}
NODES = ["node1", "node2", "node3"]
SHOW_PORT = ["sh", "-c", "echo $MASTER_PORT; exec sleep 600"]
# Rank 0 serves on MASTER_PORT, as torch does, and on the port in its argument, without SO_REUSEADDR. There
# the other ranks hang up first, or else the port would be blocked for the next minute's tests.
RANKS_MEET = python("""
import os, socket, sys, time
rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
for index, port in enumerate(map(int, [os.environ["MASTER_PORT"], *sys.argv[1:]])):
    with socket.socket() as own:
        if rank == 0:
            own.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, index == 0)
            own.bind(("", port))
            own.listen()
            for _ in range(size - 1):
                with own.accept()[0] as peer:
                    if index > 0:
                        peer.recv(1)
        else:
            while own.connect_ex((os.environ["MASTER_ADDR"], port)):
                time.sleep(0.01)
            if index == 0:
                own.recv(1)
print("met", flush=True)
""")


@pytest.fixture
def host(sh):
    """A shell whose commands share a network with nothing but loopback, in which every port is free."""
    require(os.geteuid() == 0, "root, for a network namespace")
    holder = sh.start("unshare", "--net", "sh", "-c", "ip link set lo up && echo up && exec sleep 600")
    sh.prefix = ["nsenter", f"--net=/proc/{await_output(holder, 'up').pid}/ns/net"]
    return sh


def ports(count):
    return ["--port-range", f"{LOW}:{LOW + count - 1}"]


@pytest.mark.parametrize(
    "text",
    ["20000", "20000-20010", "20010:20000", "0:0", "80:90", "20000:65536", "a:b", ":", "2000:3000:4000"],
)
def test_a_bad_range_is_refused(sh, text):
    said = sh.run("rankrun", "--port-range", text, "true", code=125).err
    assert "--port-range takes LOW:HIGH" in said and f"not '{text}'" in said


@pytest.mark.parametrize("line", ["rankrun", "rankrun-mpirun -n 1", "rankrun-torchrun --no-python"])
def test_every_command_line_takes_it(host, line):
    assert host.run(*line.split(), *ports(1), "printenv", "MASTER_PORT").out == f"{LOW}\n"


def test_jobs_share_a_range_until_it_is_used_up(host):
    rank = ["--expand", "sh", "-c", "echo $MASTER_PORT {port}; exec sleep 600"]
    jobs = [
        start_launchers([host] * 2, "-n", 1, *ports(12), *rank, meet=["-d", f"meet-{n}"]) for n in range(4)
    ]
    picked = [int(port) for job in jobs for port in await_output(job[0], "\n").out.split()]
    listening = map(int, re.findall(r"(?:\*|0\.0\.0\.0):(\d+) ", host.run("ss", "-Hltn").out))
    assert sorted([*picked, *listening]) == list(range(LOW, LOW + 12))

    said = host.run("rankrun", *ports(12), "true", code=125).err
    assert f"no port of --port-range {LOW}:{LOW + 11} is left on" in said and "widen the range" in said
    jobs[0][0].terminate()
    jobs[0][0].finish(143)
    host.run("rankrun", *ports(12), "true")


def test_a_port_of_another_program_is_passed_over(host):
    serve = f"import socket; server = socket.create_server(('', {LOW})); print('up', flush=True)"
    await_output(host.start(*python(serve + "; server.accept()")), "up")
    for _ in range(8):
        assert host.run("rankrun", *ports(2), "printenv", "MASTER_PORT").out == f"{LOW + 1}\n"


def test_the_next_job_can_have_the_ports_at_once(host):
    for _ in range(3):
        for job in start_launchers([host] * 2, "-n", 1, *ports(2), *RANKS_MEET):
            assert job.finish().out == "met\n"


def test_a_restart_gets_another_port(host):
    rank = ["sh", "-c", "echo $MASTER_PORT; [ $RANKRUN_ATTEMPT = 3 ]"]
    seen = host.run("rankrun", *ports(2), "--on-failure", "restart", *rank).out.split()
    assert sorted(seen[:2]) == [str(LOW), str(LOW + 1)] and seen[2:] == seen[:2]


def test_named_ports_are_not_picked_for_something_else(host):
    line = ["-n", 1, *ports(4), "-x", f"MASTER_PORT={LOW + 1}", *RANKS_MEET]
    for _ in range(6):
        for job in start_launchers([host] * 2, *line, meet=["--coord-addr", f"127.0.0.1:{LOW}"]):
            assert job.finish().out == "met\n"


@pytest.mark.parametrize(
    "line",
    [
        "rankrun -N 2 --node-rank 0 --coord-addr 10.77.0.11:29400",
        "env RANKRUN_ADDR=10.77.0.11:29400 rankrun -N 2 --node-rank 1",
        "env RANKRUN_ADDR=10.77.0.11:29400 rankrun -N 1:2",
        "rankrun-torchrun --nnodes 2 --rdzv-backend c10d --rdzv-endpoint 10.77.0.11 --no-python",
    ],
)
def test_a_rendezvous_outside_the_range_is_refused(host, line):
    said = host.run(*line.split(), *RANGE, "true", env=TOKEN, code=125).err
    assert f"10.77.0.11:29400, which is outside --port-range {LOW}:{HIGH}" in said


@pytest.mark.parametrize(
    ("count", "options"),
    [(2, []), (3, ["--on-failure", "restart", "--failover"]), (9, [])],
    ids=["ranks", "failover", "depot"],
)
def test_a_range_that_runs_out_ends_every_launcher(host, count, options):
    jobs = start_launchers([host] * count, "-n", 1, *ports(1), *options, *IDLE)
    for job in jobs:
        job.finish(125)
    assert "no port of --port-range" in jobs[0].err
    assert not any(job.out for job in jobs)


class Firewall:
    """On each node, lets in only connections to the range, to sshd and to slurmd."""

    RULES = f"""
        table inet test {{
            chain input {{
                type filter hook input priority 0
                iif lo accept
                tcp dport {{ 22, 6818, {LOW}-{HIGH} }} accept
                tcp flags & (syn | ack) == syn counter drop
            }}
        }}"""

    def __init__(self, nodes):
        self.nodes = nodes
        (nodes[0].folder / "rules").write_text(self.RULES)
        for node in nodes:
            node.run("nft", "-f", "rules")

    def dropped(self):
        tables = "".join(node.run("nft", "list", "table", "inet", "test").out for node in self.nodes)
        return sum(map(int, re.findall(r"counter packets (\d+)", tables)))

    def close(self):
        for node in self.nodes:
            node.run("nft", "delete", "table", "inet", "test")


@pytest.fixture
def nodes(ssh_cluster, ssh_login):
    with contextlib.ExitStack() as stack:
        yield [
            stack.enter_context(contextlib.closing(ssh_cluster.shell(name, like=ssh_login))) for name in NODES
        ]


@pytest.fixture
def firewall(nodes):
    require(shutil.which("nft"), "nftables")
    with contextlib.closing(Firewall(nodes)) as rules:
        yield rules


def test_without_the_option_the_firewall_stops_a_job(ssh_login, firewall):
    ssh_login.run("rankrun", "-H", "node1,node2", "true", env={"RANKRUN_LINK_TIMEOUT": "2s"}, code=125)
    assert firewall.dropped() > 0


@pytest.mark.parametrize(
    "line",
    [
        ["rankrun", "-H", "node1,node2,node3", "-n", 1, *RANGE, "--expand", *RANKS_MEET, "{port}"],
        ["rankrun-mpirun", "-H", "node1,node2,node3", "-np", 3, *RANGE, *RANKS_MEET],
        ["rankrun-torchrun", "--hosts", "node1,node2,node3", *RANGE, "--no-python", *RANKS_MEET],
    ],
    ids=lambda line: line[0],
)
def test_over_ssh(ssh_login, firewall, line):
    assert ssh_login.run(*line).out == "met\n" * 3
    assert firewall.dropped() == 0


def test_the_ranks_env_backend(ssh_login, firewall):
    line = [
        "-H",
        "node1,node2",
        "-n",
        1,
        *RANGE,
        "-x",
        "RANKRUN_BACKEND=env",
        "bootstrap-participant",
        "gather",
    ]
    assert ssh_login.run("rankrun", *line).out.count('"env"') == 2
    assert firewall.dropped() == 0


@pytest.mark.parametrize(
    "start", ["rankrun -n 1", "srun rankrun -n 1", "srun rankrun", "srun rankrun --passthrough"]
)
def test_under_slurm(ssh_login, firewall, start):
    script = f"SLURM_PMIX_DIRECT_CONN=false {start} {shlex.join([*RANGE, *RANKS_MEET])}"
    assert run_job(ssh_login, "salloc", "-N3 -n3", script).out == "met\n" * 3
    assert firewall.dropped() == 0


def test_passthrough_does_not_run_on_another_jobs_port(ssh_login, nodes):
    await_output(nodes[0].start("rankrun", *ports(1), *SHOW_PORT), f"{LOW}\n")
    script = shlex.join(["srun", "rankrun", "--passthrough", *ports(1), *RANKS_MEET])
    job = run_job(ssh_login, "salloc", "-N3 -n3", script, code=None)
    assert job.code != 0 and job.out == ""
    assert f"port {LOW}, which this step derives" in job.err and "without --passthrough" in job.err


def test_passthrough_keeps_other_jobs_off_its_port(ssh_login, nodes):
    job = ssh_login.start("srun", "-w", "node1", "rankrun", "--passthrough", *ports(1), *SHOW_PORT)
    await_output(job, f"{LOW}\n")
    assert "no port of --port-range" in nodes[0].run("rankrun", *ports(1), "true", code=125).err
    job.terminate()
    job.finish(None)


@pytest.mark.parametrize(
    "meet",
    [
        ["-N", 3, "-d", "meet"],
        ["-N", "2:3", "-d", "meet"],
        ["-N", 3, "--coord-addr", f"node1:{LOW}"],
        ["-N", "2:3", "--coord-addr", f"node1:{LOW}"],
    ],
    ids=["folder", "range-in-folder", "address", "range-at-address"],
)
def test_launchers_started_by_hand(nodes, firewall, meet):
    line = [*meet, "-n", 1, *RANGE, *RANKS_MEET]
    jobs = [node.start("rankrun", "--node-rank", index, *line, env=TOKEN) for index, node in enumerate(nodes)]
    assert [job.finish().out for job in jobs] == ["met\n"] * 3
    assert firewall.dropped() == 0


def test_launchers_pass_long_orders_on(nodes, firewall):
    client = ["pmix-client", "bulk", 30000, 1]
    for job in start_launchers(nodes * 4, "-n", 1, *RANGE, *client):
        assert "verified among 12" in job.finish().out
    assert firewall.dropped() == 0


def test_a_successor_can_be_reached(nodes, firewall):
    options = ["-n", 1, *RANGE, "--on-failure", "restart", "--failover", "--min-ranks", 2]
    rank = ["sh", "-c", '[ $RANKRUN_ATTEMPT = 0 ] && echo up && exec sleep 600; exec "$@"', "sh", *RANKS_MEET]
    jobs = [
        await_output(job, "up")
        for job in start_launchers(nodes, *options, "sh", "-c", 'echo $PPID; exec "$@"', "sh", *rank)
    ]
    nodes[0].run("kill", "-KILL", jobs[0].out.split()[0])
    assert all("met" in job.finish().out for job in jobs[1:])
    assert firewall.dropped() == 0
