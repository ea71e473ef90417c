"""Keys, prompts and job control, through a real pseudo-terminal."""

import contextlib
import os
import shlex
import shutil
import signal
import sys
import termios

import pytest
from harness import require, wait_until
from launching import Report, bench, parent_of, state_of
from terminal import Terminal

INTERRUPTIBLE = """
import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGUSR1})
print("up")
while True:
    print("got", signal.Signals(signal.sigwait({signal.SIGINT, signal.SIGUSR1})).name)
"""


@pytest.fixture
def terminal(sh):
    with contextlib.closing(Terminal(sh)) as opened:
        yield opened


def test_ranks_see_a_terminal_and_flush_by_line(sh, terminal):
    (sh.folder / "rank.py").write_text("import os, time; print(os.get_terminal_size()); time.sleep(600)")
    terminal.type(f"rankrun -n 2 {sys.executable} -IS rank.py\n")
    terminal.expect(r"(os.terminal_size\(columns=100, lines=40\)\r\n){2}")


def test_a_new_window_size_reaches_the_ranks(sh, terminal):
    (sh.folder / "rank.sh").write_text("trap 'stty size <&1' WINCH; echo up; while :; do sleep 0.01; done")
    terminal.type("rankrun -n 2 sh rank.sh\n")
    terminal.expect(r"(up\s+){2}")
    termios.tcsetwinsize(terminal.master, (50, 120))
    terminal.expect("50 120")


def test_ctrl_c_reaches_each_rank_once_and_a_second_kills(sh, terminal):
    (sh.folder / "rank.py").write_text(INTERRUPTIBLE)
    terminal.type(f"rankrun -n 3 --grace 10m {sys.executable} -IS rank.py\n")
    terminal.expect(r"(up\s+){3}")
    terminal.type("\x03")
    assert terminal.expect("rankrun: got SIGINT").count("got SIGINT\r\n") == 3
    terminal.type("\x03")
    assert terminal.exit_code() == 130
    wait_until(lambda: len(sh.pids()) == 1, "only the shell to be left")


def test_ctrl_z_and_fg(sh, terminal):
    report = Report(sh)
    (sh.folder / "rank.sh").write_text('echo up; [ $RANK = 0 ] || exec sleep 600; read word; exit "$word"')
    terminal.type(f"rankrun -n 3 --hang-timeout 10m --report {report.path} sh rank.sh\n")
    terminal.expect(r"(up\s+){3}")
    pids = report.pids(3).values()
    terminal.type("\x1a")
    terminal.expect(r"(?s)Stopped.*ready> ")
    wait_until(lambda: all(state_of(pid) == "T" for pid in pids), "the ranks to stop")
    terminal.type("fg\n")
    wait_until(lambda: all(state_of(pid) != "T" for pid in pids), "the ranks to resume")
    terminal.type("7\n")
    assert terminal.exit_code() == 7


def let_time_pass(sh, time):
    """For a test that something does not happen."""
    sh.run("rankrun", "--timeout", time, "sleep", 600, code=124)


@pytest.mark.parametrize("check", ["", "--node-check 'touch checked'"], ids=["ranks", "node check"])
def test_ctrl_z_holds_a_restart(sh, terminal, check):
    report = Report(sh)
    rank = "sh -c 'rm -f checked; [ $RANKRUN_ATTEMPT = 1 ]'"
    terminal.type(f"rankrun --on-failure restart --restart-delay 2s {check} --report {report.path} {rank}\n")
    terminal.expect("restarting with 1 rank in")
    terminal.type("\x1a")
    terminal.expect(r"(?s)Stopped.*ready> ")
    let_time_pass(sh, "3s")
    assert len(report.events("rank_started")) == 1 and not (sh.folder / "checked").exists()
    terminal.type("fg\n")
    assert terminal.exit_code() == 0 and len(report.events("rank_started")) == 2


@pytest.mark.parametrize("policy", ["restart", "respawn"])
def test_a_rank_that_dies_in_a_stopped_job_is_replaced_only_after_fg(sh, terminal, policy):
    report = Report(sh)
    command = " ".join(map(str, bench("recovery", "--seconds", 600)))
    terminal.type(f"rankrun -n 2 --on-failure {policy} --report {report.path} {command}\n")
    terminal.expect('"epoch":0')
    terminal.type("\x1a")
    terminal.expect(r"(?s)Stopped.*ready> ")
    pid = report.pids(2)[1]
    wait_until(lambda: state_of(pid) == "T", "the rank to stop")
    os.kill(pid, signal.SIGKILL)
    report.wait("rank_failed")
    let_time_pass(sh, "1s")
    assert len(report.events("rank_started")) == 2
    terminal.type("fg\n")
    terminal.expect('"ranks":2')


@pytest.mark.parametrize(
    "check", [[], ["--node-check", "sh -c 'touch checked-$NODE'"]], ids=["ranks", "check"]
)
def test_a_stopped_launcher_starts_nothing_although_node_0_goes_on(sh, terminal, check):
    report = Report(sh)
    options = ["-N", 2, "-d", "meet", "--interface", "lo", "-n", 1, "--on-failure", "restart", *check]
    sh.start("rankrun", "--node-rank", 0, *options, *report.option, "sleep", 600, env={"NODE": 0})
    terminal.type(f"NODE=1 rankrun --node-rank 1 {shlex.join(map(str, options))} sleep 600\n")
    pids = report.pids(2)
    terminal.type("\x1a")
    terminal.expect(r"(?s)Stopped.*ready> ")
    wait_until(lambda: state_of(pids[1]) == "T", "the rank to stop")
    (sh.folder / "checked-1").unlink(missing_ok=True)
    os.kill(pids[0], signal.SIGKILL)
    report.wait("rank_exited", 2)
    let_time_pass(sh, "1s")
    assert [event["rank"] for event in report.events("rank_started")].count(1) == 1
    assert not (sh.folder / "checked-1").exists()
    terminal.type("fg\n")
    report.wait("rank_started", 4)


def test_time_spent_stopped_is_not_time_spent_waiting_for_a_port(sh, terminal):
    server = "import os, socket, sys, time\nprint('up', flush=True)\n"
    server += "while not os.path.exists('go'): time.sleep(0.01)\n"
    server += "listener = socket.create_server(('127.0.0.1', int(sys.argv[1])))\n"
    server += "while not os.path.exists('served'): time.sleep(0.01)\n"
    (sh.folder / "server.py").write_text(server)
    apps = f"-n 1 {sys.executable} -IS server.py {{port}}\n-n 1 --wait-for-port touch served\n"
    (sh.folder / "apps").write_text(apps)
    terminal.type("rankrun --startup-timeout 2s --expand --app-file apps\n")
    terminal.expect(r"up\s")
    terminal.type("\x1a")
    terminal.expect(r"(?s)Stopped.*ready> ")
    let_time_pass(sh, "2500ms")
    (sh.folder / "go").touch()
    terminal.type("fg\n")
    assert terminal.exit_code() == 0


def test_other_ranks_cannot_hang_on_the_terminal(terminal):
    terminal.type("rankrun -n 2 sh -c '[ $RANK = 0 ] || cat /dev/tty'\n")
    assert terminal.exit_code() == 1


def test_pythons_debugger_in_rank_0(sh, terminal):
    (sh.folder / "rank.py").write_text("import os\nif os.environ['RANK'] == '0': breakpoint()\npass\n")
    terminal.type(f"rankrun -n 2 {sys.executable} -IS rank.py\n")
    terminal.expect(r"\(Pdb\) ")
    terminal.type("p 6 * 7\n")
    terminal.expect(r"42\s+\(Pdb\) ")
    terminal.type("c\n")
    assert terminal.exit_code() == 0


def test_gdb(terminal):
    require(shutil.which("gdb"), "gdb")
    terminal.type("rankrun -n 1 gdb -q -nx --args sh -c 'echo run$((1+1)); sleep 600'\n")
    terminal.expect(r"\(gdb\) ")
    terminal.type("run\n")
    terminal.expect("run2")
    terminal.type("\x03")
    terminal.expect(r"(?s)received signal SIGINT.*\(gdb\) ")
    terminal.type("set confirm off\nquit\n")
    assert terminal.exit_code() == 0


def test_closing_the_terminal_ends_the_job(sh, terminal):
    terminal.type("rankrun -n 2 sh -c 'echo up$RANK; sleep 600'\n")
    terminal.expect(r"(up\d\s+){2}")
    terminal.close()
    sh.assert_nothing_left()


def test_rank_0s_children_are_not_spared_with_a_tee(sh, terminal):
    report = Report(sh)
    rank = "sleep 600 & echo $! >child; wait"
    terminal.type(f"rankrun -n 1 --report {report.path} sh -c '{rank}' > >(tee log)\n")
    path = sh.folder / "child"
    child = int(wait_until(lambda: path.exists() and path.read_text(), "the child"))
    os.kill(parent_of(report.pids(1)[0]), signal.SIGKILL)
    assert terminal.exit_code() == 125 and state_of(child) is None
