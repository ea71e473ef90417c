"""Starting over a real sshd on three hosts, as a user without root."""

import contextlib
import os
import shutil
import signal
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from harness import BUILD, SOURCE, json_lines, wait_until
from launching import IDLE, TORCH_JOB, Report, await_output, mpi_job, python
from terminal import Terminal

USER = 4242
THREE = ["-H", "node1,node2,node3"]
WHERE = ["sh", "-c", "echo $RANK $(hostname)"]


@pytest.fixture(scope="module")
def programs(ssh_cluster):
    """Copies that the user can run, wherever the build is."""
    folder = ssh_cluster.folder / "shared/programs"
    shutil.rmtree(folder, ignore_errors=True)  # an earlier file may have used this cluster
    shutil.copytree(BUILD / "bin", folder, symlinks=True)
    for file in mpi_job("openmpi"), TORCH_JOB[1], SOURCE / "tests/tools/scenarios.py":
        shutil.copy(file, folder)
    return folder


@pytest.fixture
def user(ssh_cluster, programs):
    with contextlib.closing(ssh_cluster.shell()) as shell:
        shell.prefix += ["setpriv", f"--reuid={USER}", f"--regid={USER}", "--clear-groups"]
        shell.env |= {"PATH": f"{programs}:/usr/bin:/bin", "USER": "user"}
        for folder in shell.folder, shell.tmpdir:
            os.chown(folder, USER, USER)
        yield shell


def processes_of_user():
    names = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if os.stat(f"/proc/{pid}").st_uid == USER and (name := Path(f"/proc/{pid}/cmdline").read_bytes()):
                names.append(name)
    return names


def assert_nothing_left(user):
    user.assert_nothing_left()
    wait_until(lambda: not processes_of_user(), "the relays and their sshd to end", 20)


def places(job):
    return [line.split()[1] for line in sorted(job.out.splitlines())]


@pytest.mark.parametrize(
    ("options", "hosts"),
    [
        ("-H node2,login:2,node1", ["node2", "login", "login", "node1"]),
        ("-H node[1-3] --exclude node2 -n 2", ["node1", "node1", "node3", "node3"]),
        ("-H node1,node2,node1,10.77.0.13 -N 2", ["node1", "node1", "node2"]),
        ("-H node1:3,user@node2:1 --total 8", ["node1"] * 6 + ["node2"] * 2),
    ],
)
def test_the_ranks_are_where_the_list_says(user, options, hosts):
    job = user.run("rankrun", *options.split(), *WHERE)
    assert (places(job), job.err) == (hosts, "")
    assert_nothing_left(user)


def test_a_dry_run_lists_all_hosts_and_logs_in_nowhere(user):
    (plan,) = json_lines(
        user.run("rankrun", "-H", "a:2,b", "--ssh", "false", "--dry-run", "--json", "app").out
    )
    assert [(rank["host"], rank["local_rank"]) for rank in plan["ranks"]] == [("a", 0), ("a", 1), ("b", 0)]


def test_mpi_and_torch(user):
    assert (
        user.run("rankrun-mpirun", "-np", 6, "--map-by", "node", *THREE, "mpi-job-openmpi").out
        == "size 6 sum 21\n"
    )
    job = user.run(
        "rankrun-torchrun",
        "--hosts",
        "node1,node2,node3",
        user.env["PATH"].split(":")[0] + "/torch_job.py",
        limit=180,
    )
    assert job.out == "size 3 sum 6\n"
    assert_nothing_left(user)


def test_words_variables_and_folder_arrive_as_they_are(user):
    words = ["a b", "$HOME", "'", '"', ";true", "\n", "", "é*"]
    (user.folder / "a 'folder").mkdir()
    show = python(
        "import json, os, sys;"
        "print(json.dumps({'a': sys.argv[1:], 'v': os.environ['V'], 'd': os.getcwd(), 'u': os.umask(0)}))"
    )
    job = user.run(
        "rankrun",
        "-v",
        "-H",
        "node1,node2",
        *show,
        *words,
        env={"V": "$(secret)\n"},
        cwd=user.folder / "a 'folder",
        umask=0o027,
    )
    assert (
        json_lines(job.out)
        == [{"a": words, "v": "$(secret)\n", "d": str(user.folder / "a 'folder"), "u": 0o027}] * 2
    )
    assert all(line.endswith("/rankrun --ssh-relay'") for line in job.err.splitlines() if "starting" in line)


def test_stdin_reaches_its_rank_and_the_rest_is_given_back(user):
    long = "head -c 5000000 /dev/zero | rankrun -H node1,node2 --stdin 1 sh -c 'echo $RANK $(wc -c)' | sort"
    loop = "printf 'a\\nb\\n' | while read x; do rankrun -H node1 echo $x; done"
    assert user.run("sh", "-c", f"{long}; {loop}").out == "0 0\n1 5000000\na\nb\n"


def test_a_terminal(user):
    with contextlib.closing(Terminal(user)) as terminal:
        rank = '[ $RANK = 0 ] && printf "name""? " && read n && echo hi $n; exec sleep 600'
        terminal.type(f"rankrun -H node1,node2 sh -c '{rank}'\n")
        terminal.expect(r"name\? ")
        terminal.type("there\n")
        terminal.expect("hi there")
        terminal.type("\x03")
        terminal.expect("got SIGINT")


@pytest.mark.parametrize("code", [3, 255])
def test_a_failure_gives_its_code_and_the_verdict_comes_last(user, code):
    rank = f"[ $RANK = 2 ] || exec sleep 600; echo oops >&2; exit {code}"
    job = user.run("rankrun", *THREE, "sh", "-c", rank, code=code)
    assert "rank 2 on node3" in job.err and job.err.endswith("    oops\n")
    assert_nothing_left(user)


def test_each_rank_gets_each_signal_once(user):
    rank = "trap 'echo USR1' USR1; trap 'echo TERM; sleep 0.5; exit' TERM; "
    rank += "(echo up; exec sleep 600) & while :; do wait; done"
    job = await_output(user.start("rankrun", *THREE, "sh", "-c", rank), "up", 3)
    job.send_signal(signal.SIGUSR1)
    await_output(job, "USR1", 3).terminate()
    assert sorted(job.finish(143).out.split()) == ["TERM"] * 3 + ["USR1"] * 3 + ["up"] * 3


@pytest.mark.slow
def test_the_supervision_scenarios(user, programs):
    job = user.run(sys.executable, programs / "scenarios.py", "rankrun -H user@login -n {n}", limit=400)
    assert job.out.endswith("30 passed, 0 failed\n")


def test_a_noisy_login_script_does_no_harm(user, ssh_cluster):
    script = ssh_cluster.folder / "shared/user/.bashrc"
    script.write_text(
        "echo Welcome; head -c 100000 /dev/urandom; echo 'module: not found' >&2; export FROM_LOGIN=yes\n"
    )
    try:
        job = user.run("rankrun", "-H", "node1,node2", "printenv", "FROM_LOGIN")
    finally:
        script.unlink()
    assert (job.out, job.err) == ("yes\nyes\n", "")


def test_every_host_that_fails_is_named_with_its_cause(user):
    job = user.run("rankrun", "-H", "node1,nowhere,stranger@node2,elsewhere", "echo", "ran", code=125)
    assert job.out == "" and "on node2: ssh would need a password" in job.err
    assert any(
        "nowhere" in line and "elsewhere" in line and "unknown" in line for line in job.err.splitlines()
    )
    assert (
        "on node1: ssh was refused"
        in user.run("rankrun", "-H", "node1", "--ssh", "ssh -p 1", "true", code=125).err
    )
    assert (
        "cannot run 'no-ssh'" in user.run("rankrun", "-H", "node1", "--ssh", "no-ssh", "true", code=125).err
    )
    assert_nothing_left(user)


def test_hosts_that_lack_rankrun_or_its_version_or_the_folder(user, ssh_cluster, programs):
    """Each node has a /tmp of its own."""
    here = Path(user.run("mktemp", "-d", "-p", "/tmp").out.strip())
    other = b"\n\1rankrun is here\1\n" + struct.pack("<I", 3) + b"9.9"
    scripts = {
        "node2": f"printf '{''.join(f'{chr(92)}{byte:03o}' for byte in other)}'; cat",
        "node3": "echo \"rankrun: unknown option '$1'; see rankrun --help\" >&2; exit 125",
    }
    try:
        assert (
            f"on node1: cannot enter the working folder {here}"
            in user.run("rankrun", "-H", "node1", "true", cwd=here, code=125).err
        )
        shutil.copy(programs / "rankrun", here)
        for host, script in scripts.items():
            folder = ssh_cluster.folder / "hosts" / host / "tmp" / here.name
            folder.mkdir()
            (folder / "rankrun").write_text(f"#!/bin/sh\n{script}\n")
            (folder / "rankrun").chmod(0o755)
        said = user.run(here / "rankrun", *THREE, "true", code=125).err
    finally:
        shutil.rmtree(here)
    assert f"on node1: it has no rankrun at {here}/rankrun" in said
    assert "on node2: its rankrun is of another version, 9.9" in said
    assert "on node3: its rankrun is of another version, older" in said


@pytest.mark.parametrize(
    "route", [["unreachable", "10.77.0.11"], ["10.77.0.11", "via", "10.77.0.1"]], ids=["refused", "silent"]
)
def test_a_host_with_no_route_back(user, ssh_cluster, route):
    def change(verb):
        subprocess.run(
            [ssh_cluster.TOOL, "on", ssh_cluster.folder, "node2", "ip", "route", verb, *route], check=True
        )

    change("add")
    try:
        job = user.run("rankrun", *THREE, "true", env={"RANKRUN_LINK_TIMEOUT": "3s"}, code=125, limit=15)
    finally:
        change("del")
    assert "on node2: it has no route back: cannot reach launcher 0 on node1" in job.err
    assert_nothing_left(user)


@pytest.mark.parametrize("whom", ["first", "all"])
def test_killing_the_starter_leaves_nothing(user, whom):
    rank = "setsid sleep 600 & echo up; exec sleep 600"
    job = await_output(user.start("rankrun", *THREE, "sh", "-c", rank), "up", 3)
    if whom == "all":
        os.kill(int(Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text()), signal.SIGKILL)
    job.kill()
    assert_nothing_left(user)


@pytest.mark.parametrize("host", ["login", "node1", "node2"])
def test_a_dropped_network_leaves_nothing(user, ssh_cluster, host):
    job = await_output(user.start("rankrun", *THREE, *IDLE, env={"RANKRUN_LINK_TIMEOUT": "2s"}), "up", 3)
    with ssh_cluster.partition(host):
        assert "lost" in job.finish(125).err
        user.assert_nothing_left()
        wait_until(lambda: not any(b"rankrun" in name for name in processes_of_user()), "the relays to end")


def test_a_restart_goes_on_without_a_lost_host(user, ssh_cluster):
    report = Report(user)
    rank = "[ $RANKRUN_ATTEMPT = 0 ] || exec echo $WORLD_SIZE; echo up; exec sleep 600"
    job = user.start(
        "rankrun",
        *THREE,
        "--on-failure",
        "restart",
        "--min-ranks",
        2,
        *report.option,
        "sh",
        "-c",
        rank,
        env={"RANKRUN_LINK_TIMEOUT": "2s"},
    )
    await_output(job, "up", 3)
    with ssh_cluster.partition("node3"):
        assert job.finish().out.endswith("2\n2\n")
    assert report.failures() == [(2, "node")]


@contextlib.contextmanager
def in_home(ssh_cluster, name, text):
    file = ssh_cluster.folder / "shared/user" / name
    file.parent.mkdir(exist_ok=True)
    file.write_text(text)
    try:
        yield
    finally:
        file.unlink()


def test_a_login_script_that_goes_on_printing(user, ssh_cluster):
    with in_home(
        ssh_cluster, ".bashrc", "(while kill -0 $$; do echo noise; sleep 0.001; done) 2>/dev/null &\n"
    ):
        job = user.run("rankrun", "-H", "node1", "head", "-c", 20_000_000, "/dev/zero")
    assert job.out == "\0" * 20_000_000


def test_open_mpis_rules_keep_what_a_login_sets(user, ssh_cluster):
    show = ["-H", "node1", "sh", "-c", "echo $A $B $C"]
    with in_home(ssh_cluster, ".bashrc", "export A=login B=login\n"):
        job = user.run("rankrun-mpirun", "-x", "B", *show, env=dict.fromkeys("ABC", "typed"))
    assert job.out == "login typed typed\n"


def test_a_configuration_that_is_meant_for_logins(ssh_login, ssh_cluster, programs):
    key = ssh_cluster.folder / "shared/user/key"
    settings = (
        f"Include /etc/ssh/ssh_config\nUser user\nIdentityFile {key}\nRequestTTY force\nRemoteCommand tmux\n"
    )
    (ssh_login.folder / "config").write_text(settings)
    line = [
        programs / "rankrun-mpirun",
        "--ssh",
        "ssh -F config",
        "-hosts",
        "node1",
        "-wdir",
        "/",
        "printenv",
        "HOME",
    ]
    ssh_login.folder.chmod(0o700)  # the other user cannot enter it, and with -wdir need not
    assert ssh_login.run(*line, env={"TMPDIR": "/tmp"}).out == f"{key.parent}\n"


def test_this_hosts_long_name_needs_no_ssh(ssh_login):
    (ssh_login.folder / "names").write_text("127.0.0.1 localhost login.example.org\n")
    line = "mount --bind names /etc/hosts && rankrun --ssh false -H login.example.org hostname"
    assert ssh_login.run("unshare", "--mount", "sh", "-c", line).out == "login\n"


def test_many_hosts_behind_one_jump_host(ssh_login, ssh_cluster):
    settings = (
        (ssh_cluster.folder / "etc/sshd_config")
        .read_text()
        .replace("MaxStartups 200", "MaxStartups 3\nPort 2222")
    )
    (ssh_login.folder / "sshd_config").write_text(settings)
    jump = ssh_login.start("/usr/sbin/sshd", "-De", "-f", ssh_login.folder / "sshd_config")
    wait_until(lambda: "listening" in jump.err, "the jump host's sshd")
    (ssh_login.folder / "config").write_text(
        "Include /etc/ssh/ssh_config\nHost h*\nHostName node1\nProxyJump jump\nHost jump\n"
        "HostName login\nPort 2222\nHostKeyAlias login\n"
    )
    job = ssh_login.run("rankrun", "--ssh", "ssh -F config", "-H", "h[1-32]", "-n", 1, "hostname", limit=180)
    assert job.out == "node1\n" * 32 and "MaxStartups" in jump.err
    jump.terminate()
    jump.finish(None)
