"""The user's words, stdin and rankrun's verdict on their way through the srun that rankrun starts."""

import shlex

import pytest
from slurm_jobs import run_job

PLACES = pytest.mark.parametrize(
    ("how", "options"), [("sbatch", "-N1"), ("salloc", "-N2")], ids=["one-node", "two"]
)


def test_no_word_is_sruns(login):
    words = [
        ":",
        "--nodes=1",
        "touch",
        "ran",
        "\\:",
        "\\\\:",
        "",
        " ",
        "a:",
        "--",
        "--relayed=1",
        "%t",
        "x\ny",
        ":",
    ]
    command = [
        "rankrun",
        "--total",
        "2",
        "-x",
        "A=:",
        "--output-dir",
        ":",
        "sh",
        "-c",
        'printf "[%s]" "$A" "$@"',
        "sh",
    ]
    run_job(login, "sbatch", "-N2", shlex.join([*command, *words]))
    expected = "".join(f"[{word}]" for word in [":", *words])
    assert [(login.folder / f":/rank-{rank}.out").read_text() for rank in (0, 1)] == [expected] * 2
    assert not (login.folder / "ran").exists()


def test_a_colon_as_an_argument(login):
    job = run_job(login, "sbatch", "-N2", "echo a:b >file; rankrun --total 2 cut -d : -f1 file")
    assert (job.out, job.err) == ("a\na\n", "")


@PLACES
@pytest.mark.parametrize(
    "loop", ["printf 'a\\nb\\nc\\n' | LOOP", "printf 'a\\nb\\nc\\n' >file; LOOP <file"], ids=["pipe", "file"]
)
def test_a_loop_keeps_the_input_that_no_rank_read(login, how, options, loop):
    job = run_job(
        login, how, options, loop.replace("LOOP", "while read x; do rankrun --total 2 echo $x; done")
    )
    assert (job.out.split(), job.err) == (list("aabbcc"), "")


@PLACES
@pytest.mark.parametrize("source", ["seq 30000 |", "seq 30000 >file; exec <file;"], ids=["pipe", "file"])
def test_input_goes_on_where_the_rank_stopped(login, how, options, source):
    rank = "sh -c 'read x && echo rank $RANK read $x; true'"
    job = run_job(
        login,
        how,
        options,
        f"{source} {{ rankrun --total 2 {rank}; rankrun --total 2 --stdin 1 {rank}; wc -l; }}",
    )
    assert (job.out, job.err) == ("rank 0 read 1\nrank 1 read 2\n29998\n", "")


@pytest.mark.parametrize(
    "launch", ["rankrun --total 2", "rankrun --total 2 --stdin 1", "srun rankrun --stdin 1"]
)
def test_a_long_stream_arrives_whole(login, launch):
    job = run_job(login, "salloc", "-N2", f"seq 700000 | cksum; seq 700000 | {launch} cksum | grep -v ' 0$'")
    whole, arrived = job.out.splitlines()
    assert (arrived, job.err) == (whole, "")


def test_a_dialogue_over_a_pipe(login):
    asks = "for i in 1 2 3; do echo $i; until [ -e got$i ]; do sleep 0.05; done; done"
    job = run_job(
        login, "salloc", "-N2", f"{asks} | rankrun sh -c 'while read i; do echo $i; touch got$i; done'"
    )
    assert job.out == "1\n2\n3\n"


def test_input_that_cannot_be_given_back_is_mentioned(login):
    rank = "sh -c 'until [ -e sent ]; do sleep 0.05; done'"
    job = run_job(login, "salloc", "-N2", f"{{ head -c 1100000 /dev/zero; touch sent; }} | rankrun {rank}")
    assert ["--stdin none" in line for line in job.notices] == [True]


@PLACES
def test_stdin_for_nobody_or_for_no_such_rank(login, how, options):
    script = "echo kept | { rankrun --total 2 --stdin none cat; echo then; cat; }"
    script += "; rankrun --total 2 --stdin 2 true"
    job = run_job(login, how, options, script, code=125)
    assert job.out == "then\nkept\n" and "--stdin 2 names no rank" in job.err.splitlines()[-1]


@pytest.mark.parametrize(
    "others", ["exec sleep 600", 'trap "" TERM; touch deaf; sleep 600'], ids=["quick", "slow"]
)
def test_the_verdict_comes_last(login, others):
    wait = "until [ -e deaf ]; do sleep 0.05; done;" if "deaf" in others else ""
    script = f"rankrun --grace 3s sh -c '[ $RANK = 0 ] || {{ {wait} echo why >&2; exit 7; }}; {others}'"
    job = run_job(login, "salloc", "-N2", script, code=7)
    *before, verdict, heading, words = job.err.splitlines()
    assert verdict.startswith("rankrun: rank 1 on node2") and (heading, words) == (
        "rankrun: its last lines on stderr:",
        "    why",
    )
    assert sum(line.startswith("srun:") for line in before) == 1
    assert "deaf" not in others or "rankrun: ending the job: rank 1 on node2" in job.err


def test_the_verdict_is_said_without_any_folder_to_write_in(login):
    script = "cd /proc; HOME=/proc/none rankrun sh -c 'exit $((RANK * 7))'"
    assert "rankrun: rank 1 on node2" in run_job(login, "salloc", "-N2", script, code=7).err


@pytest.mark.parametrize(
    ("options", "arguments", "remarks"),
    [
        ("-N2", "", False),
        ("-N2", "-n 2", True),
        ("-N2", "-n 2 --quiet", False),
        ("-N2", "-n 2 -N 2", False),
        ("-N2 --ntasks-per-node=2", "-n 2", False),
        ("-N2 --ntasks-per-node=2", "-n 4", True),
        ("-N2 --gpus-per-node=2", "-n 2", False),
        ("-N2 --gpus-per-node=4", "-n 2", True),
        ("-N2 --gpus-per-node=4 -n4", "-n 4", True),
    ],
)
def test_a_clean_run_says_only_what_may_surprise(login, options, arguments, remarks):
    job = run_job(login, "salloc", options, f"rankrun {arguments} true")
    assert ["is per node" in line for line in job.err.splitlines()] == ([True] if remarks else [])
