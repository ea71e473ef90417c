"""--warm-restart gives what a cold start gives, or starts cold and says why."""

import os
import re
import signal
import sys
from pathlib import Path

import pytest
from harness import json_lines, wait_until
from launching import Report, await_output, start_launchers
from looking import Watched

WARM = ["-v", "--on-failure", "restart", "--warm-restart"]
# The first attempt waits until the test lets it fail.
END = """
import os, time
print("up", flush=True)
while os.environ["RANKRUN_ATTEMPT"] == "0":
    if os.path.exists("fail"): raise SystemExit(1)
    time.sleep(0.01)
"""
GETENV = "import ctypes; getenv = ctypes.CDLL(None).getenv; getenv.restype = ctypes.c_char_p\n"


LOGS = "import logging; value = int(logging.getLogger('lib').hasHandlers())"
HANDLES = "import signal; value = int(signal.signal(1, lambda *_: 0) is print)"


def prepare(sh, library, program):
    """`library` is the installed module lib, and `program` is main.py."""
    (sh.folder / "site-packages").mkdir()
    (sh.folder / "site-packages/lib.py").write_text(library)
    (sh.folder / "main.py").write_text(program + END)
    sh.env |= {"PYTHONPATH": str(sh.folder / "site-packages"), "PYTHONDONTWRITEBYTECODE": "1"}


def waiting(job, count=1):
    def pids():
        found = list(dict.fromkeys(map(int, re.findall(r"is waiting as pid (\d+)", job.err))))
        assert job.poll() is None, job.err
        return len(found) >= count and found

    return wait_until(pids, "the waiting interpreters")


def restart(sh, *command, meanwhile=lambda pid: None, **options):
    """Returns the job, and whether its second attempt was the waiting interpreter."""
    report = Report(sh)
    command = command or [sys.executable, "main.py"]
    job = await_output(sh.start("rankrun", "-n", 1, *WARM, *report.option, *command, **options), "up")
    meanwhile(waiting(job)[0])
    (sh.folder / "fail").touch()
    job.finish()
    sh.assert_nothing_left()
    is_warm = f"is waiting as pid {report.pids(2)[0]}," in job.err and "cold" not in job.err.replace(
        str(sh.folder), ""
    )
    return job, is_warm


def said(job):
    return [line for line in job.out.splitlines() if line != "up"]


FACTS = """
import json, os, signal, sys
seen = ["lib" in sys.modules, os.getenv("BY_LIB"), sys.stdout.seekable(), sys.stdout.line_buffering]
sys.stdout.reconfigure(encoding="utf-8")
import lib
print(json.dumps({
    "argv": sys.argv, "path": sys.path, "name": __name__, "file": __file__, "seen": seen,
    "depth": sys._getframe().f_back is None,
    "variables": sorted(os.environ), "python_path": os.environ["PYTHONPATH"], "input": sys.stdin.read(),
    "descriptors": sorted(os.listdir("/proc/self/fd")), "cpus": sorted(os.sched_getaffinity(0)),
    "handlers": [str(signal.getsignal(number)) for number in range(1, 32)],
    "group": os.getpgrp() == os.getpid(),
    "score": open("/proc/self/oom_score_adj").read(), "spec": lib.__spec__.origin,
    "custom": hasattr(sys, "custom"),
    "shown": b"RANK=0" in open("/proc/self/environ", "rb").read().split(b"\\0"),
}))
"""


@pytest.mark.parametrize("command", [["main.py"], ["-u", "-m", "main"], None], ids=str)
def test_a_warm_start_looks_like_one_without_the_option(sh, command):
    prepare(sh, "import os; print('loaded'); os.environ['BY_LIB'] = '1'", f"#!{sys.executable}\n{FACTS}")
    (sh.folder / "site-packages/sitecustomize.py").write_text("import sys; sys.custom = 1")
    (sh.folder / "main.py").chmod(0o755)
    (sh.folder / "input").write_text("data")
    command = [*([sys.executable, *command] if command else ["./main.py"]), "an argument"]
    with open(sh.folder / "input") as stdin:
        job, is_warm = restart(sh, *command, stdin=stdin)
    with open(sh.folder / "input") as stdin:
        cold = sh.run("rankrun", "-n", 1, *WARM[:-1], *command, stdin=stdin)
    assert is_warm and json_lines(job.out) == json_lines(cold.out) and job.out == cold.out


def test_the_installed_modules_run_early_and_the_users_do_not(sh):
    mark = "import os; print(__name__, os.environ['RANKRUN_ATTEMPT'])\n"
    prepare(
        sh,
        "import os; open(f'lib-{os.getpid()}', 'w')",
        f"import mine\ndef later(): import lib\nlater()\n{mark}",
    )
    (sh.folder / "mine.py").write_text(mark + "open('ran', 'a').write('x')")

    def check(pid):
        assert (sh.folder / f"lib-{pid}").exists() and (sh.folder / "ran").read_text() == "x"

    job, is_warm = restart(sh, meanwhile=check)
    assert is_warm and said(job) == ["mine 0", "__main__ 0", "mine 1", "__main__ 1"]


@pytest.mark.parametrize(
    ("library", "program", "why", "values"),
    [
        ("value = os.environ['RANKRUN_ATTEMPT']", "", "it reads RANKRUN_ATTEMPT", "01"),
        ("all = dict(os.environ)", "import lib; lib.value = lib.all['RANKRUN_ATTEMPT']", "it reads", "01"),
        (
            "value = sum(int(v) for k, v in os.environ.items() if k.endswith('N_ATTEMPT'))",
            "",
            "it reads RANKRUN_ATTEMPT",
            "01",
        ),
        (
            GETENV + "value = int(getenv(b'RANKRUN_ATTEMPT'))",
            "",
            "its native code reads RANKRUN_ATTEMPT",
            "01",
        ),
        (GETENV + "getenv(b'CUDA_VISIBLE_DEVICES'); value = 5", "", "reads CUDA_VISIBLE_DEVICES", "55"),
        (
            "value = os.getenv('MODE')",
            "os.environ['MODE'] = '7'",
            "MODE, which the program has changed",
            "77",
        ),
        (GETENV + "value = int(getenv(b'MODE') or 0)", "os.environ['MODE'] = '7'", "MODE, which", "77"),
        (
            "value = ''.join(v.strip() for k, v in os.environ.items() if k == 'MODE')",
            "os.environ['MODE'] = '7'",
            "MODE, which",
            "77",
        ),
        ("os.environ['MODE'] = value = '5'", "os.environ['MODE'] = '7'", "it sets MODE", "55"),
        ("import importlib.util as u; value = int(bool(u.find_spec('mine')))", "", "looks for mine", "11"),
        (
            "import subprocess; value = subprocess.getoutput('echo $RANKRUN_ATTEMPT')",
            "",
            "it runs a command",
            "01",
        ),
        (
            "import random; value = random.randrange(9)",
            "import random; random.seed(0)",
            "random numbers",
            "66",
        ),
        (
            "value = os.getcwd().count('/')",
            "here = os.getcwd(); os.chdir('/'); import lib; os.chdir(here)",
            "working folder",
            "11",
        ),
        (LOGS, "import logging; logging.basicConfig()", "changed logging", "11"),
        (LOGS, "import logging.config; logging.config.dictConfig({'version': 1})", "changed logging", "00"),
        (HANDLES, "import signal; signal.signal(1, print)", "the signal handlers", "11"),
        (
            "import sys; value = int('json' in sys.modules)",
            "import sys; sys.modules['json'] = None",
            "sys.modules",
            "11",
        ),
        ("import mine; value = mine.value", "", "your own module mine", "01"),
        (
            "import threading as t; t.Thread(target=t.Event().wait, daemon=True).start(); value = 5",
            "",
            "it starts a thread",
            "55",
        ),
    ],
)
def test_an_import_that_cannot_be_done_ahead_is_left_for_the_restart(sh, library, program, why, values):
    prepare(sh, f"import os\n{library}", f"import os\n{program}\nimport lib; print(lib.value)")
    (sh.folder / "mine.py").write_text("import os; value = os.environ['RANKRUN_ATTEMPT']")
    job, _ = restart(sh)
    assert said(job) == list(values) and re.search(f"leaves lib and the later imports .*{why}", job.err)


def test_a_scan_of_the_variables_and_a_change_that_no_import_reads_do_no_harm(sh):
    library = "import os; rank = os.environ['RANK']; own = [v for k, v in os.environ.items() if k == 'LIB_A']"
    prepare(sh, library, "import os; os.environ['OTHER'] = '1'; import lib; print(lib.rank, *lib.own)")
    job, is_warm = restart(sh, env={"LIB_A": "a"})
    assert is_warm and "leaves" not in job.err and said(job) == ["0 a"] * 2


def test_a_variable_that_only_a_later_attempt_sets_makes_it_start_over(sh):
    program = (
        "import os\nif os.path.exists('fail'): os.environ['MODE'] = 'late'\nimport lib; print(lib.value)"
    )
    prepare(sh, "import os; value = os.getenv('MODE')", program)
    job, _ = restart(sh)
    assert said(job) == ["None", "late"] and "starts over cold, since its program has changed MODE" in job.err


@pytest.mark.parametrize(
    ("file", "text", "why"),
    [
        ("main.py", "print('new')", "main.py has changed"),
        ("lib.py", "value = 'new'", "has a module named like the installed lib"),
        ("site-packages/lib/__init__.py", "value = 'new'", "site-packages has changed"),
        ("site-packages/lib.py", "value = 'new'", "lib.py has changed"),
    ],
)
def test_files_are_read_afresh(sh, file, text, why):
    def edit(_):
        (sh.folder / file).parent.mkdir(exist_ok=True)
        (sh.folder / file).write_text(text)

    prepare(sh, "value = 'old'", "import lib; print(lib.value)")
    job, _ = restart(sh, meanwhile=edit)
    assert said(job) == ["old", "new"] and re.search(f"attempt 1 starts cold, since .*{why}", job.err)


@pytest.mark.parametrize(
    ("command", "why"),
    [
        (["sh", "-c", f"echo once; exec {sys.executable} main.py"], "sh will restart cold"),
        ([sys.executable, "-I", "main.py"], "did not load rankrun's sitecustomize"),
    ],
)
def test_other_commands_restart_cold(sh, command, why):
    prepare(sh, "", "")
    (sh.folder / "fail").touch()
    job = sh.run("rankrun", "-n", 1, *WARM, *command)
    assert why in job.err and job.out.count("up") == 2 and job.out.count("once") in (0, 2)


def test_the_users_own_sitecustomize_does_not_run_early(sh):
    prepare(sh, "", "import lib")
    (sh.folder / "sitecustomize.py").write_text("open('ran', 'a').write('x')")
    job = sh.start(
        "rankrun",
        "-n",
        1,
        *WARM,
        sys.executable,
        "main.py",
        env={"PYTHONPATH": f"{sh.folder}:{sh.env['PYTHONPATH']}"},
    )
    wait_until(lambda: "sitecustomize.py of your own" in job.err, "the notice")
    (sh.folder / "fail").touch()
    assert "starts cold" in job.finish().err and (sh.folder / "ran").read_text() == "xx"


def test_a_package_that_is_loaded_lazily(sh):
    program = """import sys, importlib.util as u
spec = u.find_spec("lazy"); spec.loader = u.LazyLoader(spec.loader)
sys.modules["lazy"] = lazy = u.module_from_spec(spec); spec.loader.exec_module(lazy); print(lazy.value)"""
    prepare(sh, "", program)
    (sh.folder / "site-packages/lazy").mkdir()
    (sh.folder / "site-packages/lazy/__init__.py").write_text("from .part import value")
    (sh.folder / "site-packages/lazy/part.py").write_text("value = 5")
    assert said(restart(sh)[0]) == ["5", "5"]


def test_the_option_needs_a_policy_that_restarts(sh):
    assert "needs --on-failure restart" in sh.run("rankrun", "--warm-restart", "true", code=125).err


def test_a_waiting_interpreter_is_idle_and_no_rank_and_goes_first(sh):
    prepare(sh, "", "import lib")
    job = Watched(sh, "-n", 2, *WARM, sys.executable, "main.py").until("up")
    pids = waiting(job.process, 2)
    assert {rank["pid"] for rank in job.ranks()} == set(job.pids.values())
    for pid in pids:
        assert Path(f"/proc/{pid}/oom_score_adj").read_text() == "1000\n"
        assert b"RANK=" not in [entry[:5] for entry in Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")]
        wait_until(lambda pid=pid: "S (sleeping)" in Path(f"/proc/{pid}/status").read_text(), "its sleep")
    os.kill(pids[0], signal.SIGUSR1)
    os.kill(pids[1], signal.SIGKILL)
    (sh.folder / "fail").touch()
    assert "starts cold, since its waiting interpreter has died" in job.process.finish().err
    assert set(job.report.pids(4).values()) & set(pids) == {pids[0]}


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_nothing_is_left_behind(sh, number):
    prepare(sh, "", "import lib")
    job = sh.start("rankrun", "-n", 2, *WARM, sys.executable, "main.py")
    waiting(job, 2)
    job.send_signal(number)
    job.finish(None)
    sh.assert_nothing_left()


def test_a_spare_node_is_kept_warm(sh):
    prepare(sh, "", "import lib, os; print(os.environ['RANK'], 'on', sorted(os.sched_getaffinity(0)))")
    report = Report(sh)
    line = [
        "-n",
        1,
        *WARM,
        "--spare-nodes",
        1,
        *report.option,
        sys.executable,
        "main.py",
    ]
    jobs = start_launchers([sh] * 3, *line)
    [spare] = waiting(jobs[2])
    waiting(jobs[0])
    await_output(jobs[1], "up")
    jobs[1].kill()
    assert jobs[2].finish().out == jobs[1].out and report.pids(4)[1] == spare
    assert "cold" not in jobs[0].finish().err


def test_under_srun(login):
    # Each node counts its own pids, so only the host and the pid together name a process.
    prepare(login, "", "import lib, os; print(os.environ['SLURM_PROCID'], os.uname()[1], os.getpid())")
    job = login.start("srun", "-N2", "-n4", "rankrun", *WARM, sys.executable, "main.py")

    def interpreters():
        return set(re.findall(r"on (\S+), an interpreter for .* is waiting as pid (\d+),", job.err))

    wait_until(lambda: len(interpreters()) == 4, "the waiting interpreters")
    (login.folder / "fail").touch()
    job.finish()
    warm = [task for task, host, pid in map(str.split, said(job)) if (host, pid) in interpreters()]
    assert sorted(warm) == list("0123") and "cold" not in job.err


@pytest.mark.parametrize("way", ["from a folder", "as a command"])
def test_the_users_installed_project_does_not_run_early(sh, way):
    library = "import os, json; print(os.path.exists('fail'))\ndef main():\n    exec(open('end.py').read())"
    prepare(sh, library, "")
    (sh.folder / "end.py").write_text(END)
    (sh.folder / "main.py").write_text("import sys\nfrom lib import main\nsys.exit(main())")
    if way == "from a folder":
        (sh.folder / "main.py").write_text("import lib; lib.main()")
        about = sh.folder / "site-packages/lib-1.dist-info"
        about.mkdir()
        (about / "direct_url.json").write_text('{"dir_info": {}, "url": "file:///src"}')
        (about / "RECORD").write_text("lib.py,sha256=0,1\n")
    job, is_warm = restart(sh)
    assert is_warm and said(job) == ["False", "True"]


def test_an_import_does_not_empty_a_file_of_the_running_rank(sh):
    prepare(sh, "log = open('log', 'w', buffering=1)", "import lib; lib.log.write('step 1\\n')")

    def check(_pid):
        assert (sh.folder / "log").read_text() == "step 1\n"

    assert "it would overwrite or remove" in restart(sh, meanwhile=check)[0].err


@pytest.mark.parametrize(
    "library", ["value = open('data/a').read()", "import glob; value = len(glob.glob('data/*'))"]
)
def test_a_file_that_an_import_has_read_is_read_afresh(sh, library):
    prepare(sh, library, "import lib; print(lib.value)")
    (sh.folder / "data").mkdir()
    (sh.folder / "data/a").write_text("1")
    job, is_warm = restart(
        sh, meanwhile=lambda _: [(sh.folder / "data" / name).write_text("2") for name in "ab"]
    )
    assert not is_warm and said(job) == ["1", "2"]


@pytest.mark.parametrize(
    ("library", "program"),
    [
        (
            "import os; value = len(os.sched_getaffinity(0))",
            "import os; os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})",
        ),
        ("import sys; value = sys.argv[1:]", "import sys; sys.argv.append('x')"),
        (
            "import multiprocessing as m; value = m.get_start_method()",
            "import multiprocessing as m; m.set_start_method('spawn')",
        ),
        (
            "import sys; value = sys.getrecursionlimit(); sys.setrecursionlimit(3000)",
            "import sys; sys.setrecursionlimit(2000)",
        ),
    ],
)
def test_a_setting_of_the_process_comes_before_the_import(sh, library, program):
    prepare(sh, library, f"{program}; import lib; print(lib.value)")
    first, second = said(restart(sh)[0])
    assert first == second
