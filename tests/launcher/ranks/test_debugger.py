"""--debug, on a real terminal."""

import contextlib
import re
import shutil

import pytest
from harness import require
from launching import mpi_job
from terminal import Terminal


@pytest.fixture(autouse=True)
def gdb():
    require(shutil.which("gdb"), "gdb")


def interrupt_and_finish(shell, launcher):
    with contextlib.closing(Terminal(shell)) as terminal:
        terminal.type(f"{launcher} --debug 3 {mpi_job('mpich5', 'mpi_hang')} spin 3\n")
        terminal.expect(r"\(gdb\) ")
        terminal.type("run\n")
        for _ in range(4):
            terminal.expect("at step 2")
        terminal.type("\x03")
        terminal.expect(r"(?s)SIGINT.*\(gdb\) ")
        terminal.type("shell touch stop\nbacktrace\n")
        assert re.search(r"#\d.* step ", terminal.expect(r"(?s) main .*\(gdb\) "))
        terminal.type("set confirm off\nreturn\ncontinue\n")
        terminal.expect("exited normally")
        terminal.type("quit\n")
        assert terminal.exit_code() == 0
        terminal.type("stty -a\n")
        assert re.search(r"\sisig icanon .* echo ", terminal.expect("echoke"))


def test_on_this_host(sh):
    interrupt_and_finish(sh, "rankrun -n 4")


def test_on_another_node_of_an_allocation(login):
    interrupt_and_finish(login, "salloc -N2 rankrun -n 2")


def test_over_ssh(ssh_login):
    interrupt_and_finish(ssh_login, "rankrun -H node1,node2 -n 2")


def test_a_restart_brings_a_new_gdb_and_quit_ends_the_job(sh):
    with contextlib.closing(Terminal(sh)) as terminal:
        terminal.type("rankrun -n 2 --on-failure restart --debug 1 /bin/sh -c 'exit $RANK'\n")
        terminal.expect(r"\(gdb\) ")
        terminal.type("run\nquit\n")
        terminal.expect(r"(?s)restarting.*\(gdb\) ")
        terminal.type("print 6*7\n")
        terminal.expect("= 42")
        terminal.type("\x1c")
        assert terminal.exit_code() == 131


def test_commands_may_come_from_a_file(sh):
    (sh.folder / "commands").write_text("run\n")
    with (sh.folder / "commands").open() as commands:
        job = sh.run(
            "rankrun", "-n", 2, "--debug", 1, "/bin/sh", "-c", "exit $((RANK * 7))", stdin=commands, code=7
        )
    assert "exited with code 07" in job.out


def test_a_rank_that_the_job_lacks(sh):
    assert "--debug 2 names no rank" in sh.run("rankrun", "-n", 2, "--debug", 2, "true", code=125).err
