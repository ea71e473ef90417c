"""The stack of a rank that crashes."""

import sys

import pytest
from launching import compiled


@pytest.fixture(scope="module")
def crash():
    return compiled("cc", "crash", ["-pthread"], "crash")


def verdict_of(job):
    return job.err[job.err.index("rankrun: rank 1 ") :]


def test_pythons_stack_needs_no_option(sh):
    program = """
import ctypes, os, time
def load(): ctypes.string_at(0)
load() if os.environ["RANK"] == "1" else time.sleep(600)
"""
    verdict = verdict_of(sh.run("rankrun", "-n", 2, sys.executable, "-Sc", program, code=139))
    assert "Segmentation fault in string_at (__init__.py:" in verdict and "<- load (<string>:3)" in verdict


@pytest.mark.parametrize(
    ("how", "code", "frames"),
    [
        ("segv", 139, "crashed in store (crash.c:10) <- main (crash.c:25)"),
        ("thread", 139, "crashed in store (crash.c:10)\n"),
        ("overflow", 139, "recurse (crash.c:15), repeatedly"),
        ("call", 139, "crashed in main (crash.c:24)"),
        ("abort", 134, "<- main (crash.c:21)"),
    ],
)
def test_backtrace(sh, crash, how, code, frames):
    assert frames in verdict_of(sh.run("rankrun", "-n", 2, "--backtrace", crash, how, code=code))
    sh.assert_nothing_left()


def test_backtrace_behind_a_wrapper_and_beside_another_preload(sh, crash):
    rank = ["sh", "-c", 'echo $LD_PRELOAD; "$0" segv; exit', crash]
    job = sh.run("rankrun", "-n", 2, "--backtrace", "-x", "LD_PRELOAD=libm.so.6", *rank, code=139)
    assert job.out.startswith("libm.so.6:") and "crashed in store" in verdict_of(job)


def test_without_the_option_nothing_is_preloaded(sh):
    sh.run("rankrun", "-n", 1, "printenv", "LD_PRELOAD", code=1)
