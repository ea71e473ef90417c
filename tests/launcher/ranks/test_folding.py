"""--fold-output."""

import pytest
from launching import IDLE, await_output

# The ranks meet first, so that they write at about the same time.
RANK = ["sh", "-c", "pmix-client >/dev/null; echo I am $RANK; echo same; echo same"]


def expanded(text):
    """Each rank's lines."""
    lines = {}
    for line in text.splitlines():
        tag, _, content = line[1:].partition("] ")
        for ends in (part.split("-") for part in tag.split(",")):
            for rank in range(int(ends[0]), int(ends[-1]) + 1):
                lines.setdefault(rank, []).append(content)
    return lines


def check(job, size):
    assert expanded(job.out) == {rank: [f"I am {rank}", "same", "same"] for rank in range(size)}
    assert job.out.count("same") < size


def test_on_one_host(sh):
    check(sh.run("rankrun", "-n", 8, "--fold-output", "--output-dir", "logs", *RANK), 8)
    assert (sh.folder / "logs/rank-5.out").read_text() == "I am 5\nsame\nsame\n"


def test_lines_come_while_the_job_runs_and_before_the_verdict(sh):
    await_output(sh.start("rankrun", "-n", 2, "--fold-output", *IDLE), "up\n")
    said = sh.run("rankrun", "-n", 1, "--fold-output", "sh", "-c", "echo why >&2; exit 3", code=3).err
    assert said.startswith("[0] why\nrankrun: rank 0 ")


@pytest.mark.parametrize(
    "start",
    ["salloc --quiet -N3 rankrun -n 2", "rankrun -H node1,node2,node3 -n 2", "srun -N1 -n6 -O rankrun"],
)
def test_across_nodes_and_tasks(ssh_login, start):
    check(ssh_login.run(*start.split(), "--fold-output", *RANK), 6)
