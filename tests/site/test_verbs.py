"""On the emulated site: the library's own scenarios over RDMA verbs, with no other transport allowed."""

import pytest

SHRINK = ["--on-failure", "shrink"]


@pytest.fixture
def scenario(login):
    def run(ranks, *arguments, options=(), lost=0):
        launch = ["salloc", "--quiet", "-N2", "--exclusive", "rankrun", "--total", ranks, *options]
        job = login.run(*launch, "comm-scenario", *arguments, env={"UCX_TLS": "rc,self"})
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
def test_messages(scenario, name):
    scenario(2, name)


def test_the_links_are_verbs(scenario):
    scenario(2, "links", "rc_verbs")


@pytest.mark.parametrize("ranks", [2, 3])
def test_collectives(scenario, ranks):
    scenario(ranks, "collectives", ranks, "rc_verbs")


@pytest.mark.parametrize(
    ("ranks", "arguments", "lost"),
    [
        (6, ["every_call_is_revoked"], 1),
        (3, ["old_messages_never_match"], 1),
        (4, ["death_during_recovery", "before"], 2),
    ],
)
def test_shrink(scenario, ranks, arguments, lost):
    scenario(ranks, *arguments, options=SHRINK, lost=lost)
