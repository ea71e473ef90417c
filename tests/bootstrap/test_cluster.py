"""The backends across the hosts of a real Slurm cluster."""

import contextlib
import os
import pty

import pytest
from bootstrap.jobs import CONFORMANCE, ERROR, PARTICIPANT, TIMEOUT, TOKEN, assert_one_job
from harness import require, wait_until

CARRIER = {"pmix": "pmix", "pmi2": "file", "none": "file"}


@pytest.mark.parametrize(("mpi", "size"), [("pmix", 4), ("pmix", 10), ("pmi2", 4), ("none", 5)])
def test_under_bare_srun(login, mpi, size):
    steps = [step for step in CONFORMANCE if size < 10 or step != "large"]
    run = login.run("srun", f"--mpi={mpi}", "-N3", f"-n{size}", PARTICIPANT, *steps)
    assert_one_job(run.out, CARRIER[mpi], size)
    assert not (login.folder / ".rankrun").exists()


@pytest.mark.parametrize(
    ("ranks", "backend", "size"), [(["--passthrough"], "file", 3), ([], "pmix", 3), (["-n", 3], "pmix", 9)]
)
def test_under_srun_and_rankrun(login, ranks, backend, size):
    run = login.run("srun", "--mpi=none", "-N3", "rankrun", *ranks, PARTICIPANT, *CONFORMANCE)
    assert_one_job(run.out, backend, size)


@pytest.mark.parametrize("mpi", ["pmix", "none"])
def test_a_launcher_takes_its_place_from_the_step_alone(login, mpi):
    outer = {"RANKRUN_RANK": 0, "RANKRUN_NRANKS": 9, "RANK": 0, "WORLD_SIZE": 5, "RANKRUN_BACKEND": "env"}
    words = ["backend=slurm", "member=launcher", "gather"]
    assert_one_job(
        login.run("srun", f"--mpi={mpi}", "-N3", PARTICIPANT, *words, env=outer).out, CARRIER[mpi], 3
    )


@pytest.mark.parametrize("mpi", ["pmix", "none"])
def test_a_launcher_that_never_arrives_is_named(login, mpi):
    task = f'[ $SLURM_PROCID != 2 ] || exec sleep 60; exec {PARTICIPANT} backend=slurm "$@" gather'
    words = ["member=launcher", "timeout=2000", "patience=2000"]
    run = login.start("srun", f"--mpi={mpi}", "-N3", "sh", "-c", task, "-", *words)
    wait_until(lambda: "launcher 2 never arrived within 2 s" in run.err, "the message")


def test_under_open_mpi_5(login):
    """Its mpirun cannot be confined to loopback, so it runs on a host of the cluster."""
    prefix = require(os.environ.get("RANKRUN_TEST_OMPI5"), "Open MPI 5 in RANKRUN_TEST_OMPI5")
    run = login.run(f"{prefix}/bin/mpirun", "--oversubscribe", "-n", 3, PARTICIPANT, *CONFORMANCE)
    assert_one_job(run.out, "pmix", 3)


def test_two_steps_at_once_stay_apart(login):
    step = f"srun --overlap --mpi=none -n2 {PARTICIPANT} salt=$n gather rounds >out.$n"
    login.run("salloc", "-N2", "sh", "-c", f"for n in 1 2; do {step} & done; wait")
    for name in ("out.1", "out.2"):
        assert_one_job((login.folder / name).read_text(), "file", 2)


def test_an_outer_steps_pmix_is_not_used(login):
    inner = ["srun", "--overlap", "--mpi=none", "-N2", "-n2", PARTICIPANT, "gather"]
    assert_one_job(login.run("salloc", "-N2", "srun", "--mpi=pmix", "-N1", "-n1", *inner).out, "file", 2)


def test_a_batch_script_is_no_task(login):
    login.run("sbatch", "-N2", "-n4", "-o", "log", "--wrap", f"{PARTICIPANT} gather >out; mv out done")
    wait_until((login.folder / "done").exists, "the batch script to end")
    assert_one_job((login.folder / "done").read_text(), "single", 1)


@pytest.mark.parametrize("mpi", ["pmix", "pmi2"])
def test_a_pty_shell_is_no_task(login, mpi):
    script = f"[ $SLURM_PROCID != 0 ] || {PARTICIPANT} gather >out; true"
    master, terminal = pty.openpty()
    with open(master), open(terminal):
        login.run("srun", f"--mpi={mpi}", "-n2", "--pty", "sh", "-c", script, stdin=terminal, stdout=terminal)
    assert_one_job((login.folder / "out").read_text(), "single", 1)


class TestAcrossHosts:
    """The env backend on the cluster's hosts, outside Slurm."""

    @pytest.fixture
    def hosts(self, cluster):
        with (
            contextlib.closing(cluster.shell("node1")) as first,
            contextlib.closing(cluster.shell("node2", like=first)) as second,
        ):
            yield first, second

    def start(self, shell, rank, *words, hosts_file=None, env=None):
        command = [PARTICIPANT, f"rank={rank}", "size=2", "gather", *words]
        if hosts_file is not None:
            (shell.folder / "hosts").write_text(hosts_file)
            command = [
                "unshare",
                "--mount",
                "sh",
                "-ec",
                'mount --bind hosts /etc/hosts; exec "$@"',
                "-",
                *command,
            ]
        return shell.start(*command, env={"RANKRUN_ADDR": "node1:7000"} | (env or {}))

    @pytest.mark.parametrize("own_view", [None, "127.0.1.1 node1\n", ""])
    def test_rank_0_need_not_know_its_own_name(self, hosts, own_view):
        ranks = [self.start(hosts[0], 0, hosts_file=own_view, env=TOKEN), self.start(hosts[1], 1, env=TOKEN)]
        assert_one_job("".join(rank.finish().out for rank in ranks), "env", 2)

    def test_off_loopback_a_token_is_needed(self, hosts):
        for rank, host in enumerate(hosts):
            assert "set RANKRUN_TOKEN" in self.start(host, rank).finish(ERROR).err
        alone = self.start(hosts[0], 0, "timeout=100", hosts_file="127.0.1.1 node1\n")
        assert "Without RANKRUN_TOKEN, only this host can, at 127.0.1.1" in alone.finish(TIMEOUT).err

    def test_a_name_that_does_not_resolve_is_named(self, hosts):
        rank = self.start(hosts[1], 1, env=TOKEN | {"RANKRUN_ADDR": "node9:7000"})
        assert "cannot resolve the host 'node9'" in rank.finish(ERROR).err
