"""On the emulated site: the library's own cases over RDMA verbs, with no other transport allowed."""

import re

import pytest

SHRINK = ["--on-failure", "shrink"]


@pytest.fixture
def run_case(login):
    def run(ranks, *arguments, options=(), lost=0):
        launch = ["salloc", "--quiet", "-N2", "--exclusive", "rankrun", "--total", ranks, *options]
        job = login.run(*launch, "comm-case", *arguments, env={"UCX_TLS": "rc,self"})
        assert job.out.splitlines() == ["passed"] * (ranks - lost), job.err

    return run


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
def test_messages(run_case, name):
    run_case(2, name)


def test_the_links_are_verbs(run_case):
    run_case(2, "links", "rc_verbs")


@pytest.mark.parametrize("ranks", [2, 3])
def test_collectives(run_case, ranks):
    run_case(ranks, "collectives", ranks, "rc_verbs")


@pytest.mark.parametrize(
    ("ranks", "arguments", "lost"),
    [
        (6, ["every_call_is_revoked"], 1),
        (3, ["old_messages_never_match"], 1),
        (4, ["death_during_recovery", "before"], 2),
    ],
)
def test_shrink(run_case, ranks, arguments, lost):
    run_case(ranks, *arguments, options=SHRINK, lost=lost)


def test_perftest_starts_from_an_app_file(login):
    perftest = "ib_write_bw -d {nic} -p {port} -s 4096 -n 50 -F"
    (login.folder / "apps").write_text(f"{perftest}\n--wait-for-port {perftest} {{host0}}\n")
    job = login.run("salloc", "--quiet", "-N2", "rankrun", "--expand", "--app-file", "apps")
    assert job.out.count("rxe0") == 2 and len(re.findall(r"^ 4096 +50 ", job.out, re.M)) == 2
