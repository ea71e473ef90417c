"""The examples run, and the library's page quotes them as they are."""

import re

import pytest
from comm.solver import exact_sum
from harness import BUILD, SOURCE, require

EXAMPLES = BUILD / "examples"


def test_hello(sh):
    lines = sh.run("rankrun", "-n", 3, EXAMPLES / "hello").out.splitlines()
    assert sorted(lines) == [f"rank {r} of 3 heard from {(r - 1) % 3}; the ranks sum to 3" for r in range(3)]
    assert sh.run(EXAMPLES / "hello").out == "rank 0 of 1 heard from 0; the ranks sum to 0\n"


def test_one_sided(sh):
    assert sh.run("rankrun", "-n", 4, EXAMPLES / "one_sided").out.split() == ["0", "1", "4", "9"]


def test_nccl_says_that_it_needs_a_gpu(sh):
    """scripts/gpu-check runs it on real ones."""
    require((EXAMPLES / "nccl").exists(), "NCCL")
    job = sh.run("rankrun", "-n", 2, EXAMPLES / "nccl", env={"CUDA_VISIBLE_DEVICES": ""}, code=1)
    assert "cannot use CUDA memory" in job.err


@pytest.mark.parametrize(
    ("policy", "victim", "notes"),
    [
        ("abort", [], []),
        ("shrink", [0], ["going on with 3 ranks"]),
        ("shrink", [2], ["going on with 3 ranks"]),
        ("respawn", [2], ["going on with 4 ranks"]),
        ("respawn", [0], []),  # the leader is the replacement, which has not seen the failure
    ],
)
def test_the_solver_reaches_the_answer(stuck_workers, sh, policy, victim, notes):
    job = sh.run("rankrun", "-n", 4, "--on-failure", policy, EXAMPLES / "solver", *victim)
    *said, answer = job.out.splitlines()
    assert said == notes
    assert float(answer.removeprefix("sum of x: ")) == pytest.approx(exact_sum(), abs=1e-5)
    assert ("SIGKILL" in job.err) == bool(victim)


def test_the_docs_quote_or_link_every_example():
    pages = "".join((SOURCE / f"docs/{name}.md").read_text() for name in ("library", "python"))
    quotes = dict(re.findall(r"<!-- runtime/examples/(\S+) -->\n```cpp\n(.*?)```", pages, re.DOTALL))
    for path in (SOURCE / "runtime/examples").glob("*.[cp][py]*"):
        assert f"runtime/examples/{path.name}" in pages
        assert quotes.pop(path.name, "") in path.read_text()
    assert not quotes
