"""A fabric that has no events, through efa_stand_in.cpp."""

import re
from pathlib import Path

import pytest
from harness import BUILD, json_lines, wait_until

pytestmark = pytest.mark.usefixtures("stuck_workers")


@pytest.fixture(autouse=True)
def efa(sh):
    sh.env["LD_PRELOAD"] = BUILD / "tests/lib/libefa_stand_in.so"
    sh.env["ASAN_OPTIONS"] = "verify_asan_link_order=0"


@pytest.mark.parametrize(
    "name", ["matching", "one_sided", "deadlines_and_cancellation", "close_flushes", "peer_finishes"]
)
def test_two_ranks(run_case, transport, name):
    run_case(2, name)


def test_a_waiting_rank_hears_the_launcher(run_case, transport):
    run_case(6, "every_call_is_revoked", options=["--on-failure", "shrink"], lost=1)


def await_sleeps(job, count):
    """Waits until the rank that prints its pid has slept this many times."""
    wait_until(lambda: "\n" in job.out, "the ranks to connect")
    status = Path(f"/proc/{job.out.split()[1]}/status")

    def sleeps():
        """The kernel counts a sleep as a voluntary switch, and a yield as an involuntary one."""
        return int(re.search(r"^voluntary_ctxt_switches:\s*(\d+)", status.read_text(), re.M)[1])

    before = sleeps()
    wait_until(lambda: sleeps() > before + count, "the rank to sleep and wake many times")


@pytest.mark.parametrize("waiting", ["spin", "yield"])
def test_a_long_wait_sleeps_by_timer(sh, waiting):
    job = sh.start("rankrun", "-n", 2, "comm-case", "long_wait", waiting)
    await_sleeps(job, 100)
    (sh.folder / "go-on").touch()
    assert job.finish().out.count("passed") == 2


def on_two_hosts(sh, *arguments):
    """Starts two ranks with no launcher, which take each other for ranks on different hosts."""
    job = {"RANKRUN_COORD_DIR": sh.folder / "meet", "RANKRUN_NRANKS": 2, "UCX_TLS": "tcp,self"}
    return [
        sh.start("comm-case", *arguments, env=job | {"RANKRUN_RANK": rank, "STAND_IN_HOST": f"host{rank}"})
        for rank in (0, 1)
    ]


def test_a_death_on_another_node_is_noticed_without_a_launcher(sh):
    survivor, _ = on_two_hosts(sh, "peer_dies")
    assert (survivor.finish().out, survivor.err) == ("passed\n", "")


def test_probes_do_not_disturb_a_living_peer(sh):
    ranks = on_two_hosts(sh, "long_wait", "yield")
    await_sleeps(ranks[1], 800)  # at 2 ms each, these outlast the wait before the first probe
    (sh.folder / "go-on").touch()
    assert [(rank.finish().out.split()[-1], rank.err) for rank in ranks] == [("passed", "")] * 2


def test_a_host_without_efa_keeps_its_events(run_case):
    run_case(2, "matching", env={"STAND_IN_NO_EFA": 1})


@pytest.mark.parametrize("test", ["wireup", "allreduce", "putget"])
def test_only_some_ranks_have_efa(sh, transport, test):
    rank = '[ $((RANKRUN_RANK % 2)) = 0 ] || export STAND_IN_NO_EFA=1; exec "$@"'
    bench = ["rankrun-bench", test, "--bytes", 400000, "--seconds", 0.01, "--json"]
    job = sh.run("rankrun", "-n", 3, "sh", "-c", rank, "sh", *bench)
    assert ([result["verified"] for result in json_lines(job.out)], job.err) == ([True], "")
