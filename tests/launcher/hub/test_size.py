"""A job keeps its size and a GPU for each rank, or ends with 125, unless it allowed otherwise."""

import os
import signal

import pytest
from fake_gpus import FakeGpus
from harness import free_port, json_lines, wait_until
from launching import Report, await_output, bench, parent_of, start_launchers

RESTART = ["--on-failure", "restart"]
RESPAWN = ["--on-failure", "respawn"]
IDLE = ["sleep", 600]


def sizes(report):
    return [event["ranks"] for event in report.events() if event["event"] in ("job_started", "job_restarted")]


def gpus_of_attempt(report, attempt, ranks):
    def started():
        return [event for event in report.events("rank_started") if event["attempt"] == attempt]

    wait_until(lambda: len(started()) == ranks, f"{ranks} ranks of attempt {attempt}")
    return [event["gpus"] for event in sorted(started(), key=lambda event: event["rank"])]


def start_nodes(sh, gpu_counts, *words, nodes=None, cliques=None):
    """Launchers that each have so many GPUs of their own."""
    jobs, machines = [], []
    for index, count in enumerate(gpu_counts):
        (sh.folder / f"node{index}").mkdir()
        gpus = FakeGpus(sh.folder / f"node{index}", count)
        for gpu in range(count):
            gpus.set(gpu, uuid=gpus.uuid(10 * index + gpu))
            gpus.set(gpu, **({"fabric": 3, "clique": cliques[index]} if cliques else {}))
        meet = ["-N", nodes or len(gpu_counts), "--node-rank", index, "-d", "meet", "--interface", "lo"]
        jobs.append(sh.start("rankrun", *meet, *words, env=gpus.env))
        machines.append(gpus)
    return jobs, machines


def await_library(job):
    await_output(job, '"epoch"')


def test_restart_does_not_go_on_without_a_lost_node(sh):
    report = Report(sh)
    jobs = start_launchers([sh] * 3, "-n", 2, *RESTART, *report.option, *IDLE)
    report.pids(6)
    jobs[1].kill()
    said = jobs[0].finish(125).err
    assert "4 ranks would remain, and the job needs 6" in said
    assert "--spare-nodes" in said and "--min-ranks 4" in said
    jobs[2].finish(125)
    assert sizes(report) == [6]


def test_nor_does_torchruns_line_with_a_rank_for_each_gpu(sh):
    gpus, report = FakeGpus(sh.folder, 2), Report(sh)
    line = ["rankrun-torchrun", "--nproc-per-node=gpu", "--max-restarts=3", f"--master-port={free_port()}"]
    job = sh.start(*line, *report.option, "--no-python", *IDLE, env=gpus.env)
    report.pids(2)
    gpus.lose(1)
    assert "the job needs 2" in job.finish(125).err


@pytest.mark.parametrize("allowed", [[], ["--min-ranks", 2], ["-N", "1:2"]], ids=["no", "min-ranks", "range"])
def test_respawn_goes_on_without_a_lost_node_only_if_allowed(sh, allowed):
    nodes, options = (allowed[1], []) if "-N" in allowed else (None, allowed)
    command = bench("recovery", "--seconds", 3 if allowed else 600)
    jobs, _ = start_nodes(sh, [0, 0], "-n", 2, *RESPAWN, *options, *command, nodes=nodes)
    await_library(jobs[0])
    jobs[1].kill()
    jobs[0].finish(0 if allowed else 125)
    assert [line["ranks"] for line in json_lines(jobs[0].out)] == ([4, 2] if allowed else [4])
    assert ("--min-ranks 2" in jobs[0].err) == (not allowed)


def test_respawn_stays_within_a_range_of_nodes(sh):
    jobs, _ = start_nodes(sh, [0] * 3, "-n", 1, *RESPAWN, *bench("recovery", "--seconds", 600), nodes="2:3")
    await_library(jobs[0])
    jobs[2].kill()
    await_output(jobs[0], '"epoch"', 2)
    jobs[1].kill()
    assert "1 rank would remain, and the job needs 2" in jobs[0].finish(125).err


def test_dropping_a_node_ends_the_job_with_125_and_not_the_ranks_code(sh):
    rank = ["sh", "-c", "[ $RANK = 1 ] && exit 3; exec sleep 600"]
    jobs = start_launchers([sh] * 2, "-n", 1, *RESTART, "--drop-node-after", 1, *rank)
    assert "--min-ranks 1" in jobs[0].finish(125).err


@pytest.mark.parametrize(
    ("options", "ranks"),
    [([], 0), (RESTART, 0), (RESPAWN, 0), (["--min-ranks", 1], 1), (["--on-failure", "shrink"], 1)],
)
def test_a_node_that_fails_its_first_check(sh, options, ranks):
    meet = ["-N", 2, "-d", "meet", "--interface", "lo", "-n", 1, *options]
    jobs = [
        sh.start("rankrun", "--node-rank", index, *meet, "--node-check", check, "printenv", "WORLD_SIZE")
        for index, check in enumerate(["true", "false"])
    ]
    job = jobs[0].finish(0 if ranks else 125)
    assert job.out == ("1\n" if ranks else "") and "no effect" not in job.err
    assert ("1 rank would remain, and the job needs 2" in job.err) == (not ranks)


def test_a_node_that_fails_a_later_check(sh):
    report = Report(sh)
    meet = ["-N", 2, "-d", "meet", "--interface", "lo", "-n", 1, *RESTART, *report.option]
    jobs = [
        sh.start("rankrun", "--node-rank", index, *meet, "--node-check", check, *IDLE)
        for index, check in enumerate(["true", "sh -c 'exit $RANKRUN_ATTEMPT'"])
    ]
    os.kill(report.pids(2)[0], signal.SIGKILL)
    assert "--min-ranks 1" in jobs[0].finish(125).err and sizes(report) == [2]


@pytest.mark.parametrize("count", [[], ["-n", 2], ["--total", 2]])
def test_a_restart_does_not_put_two_ranks_on_the_gpu_that_is_left(sh, count):
    gpus, report = FakeGpus(sh.folder, 2), Report(sh)
    job = sh.start("rankrun", *count, *RESTART, *report.option, *IDLE, env=gpus.env)
    report.pids(2)
    gpus.lose(1)
    assert "1 rank would remain with a healthy GPU each" in job.finish(125).err and "--min-ranks 1" in job.err
    assert sizes(report) == [2]


def test_it_may_run_fewer_ranks_until_the_gpu_has_healed(sh):
    gpus, report = FakeGpus(sh.folder, 3), Report(sh)
    sh.start("rankrun", "-n", 3, *RESTART, "--min-ranks", 2, *report.option, *IDLE, env=gpus.env)
    report.pids(3)
    gpus.lose(1)
    assert sorted(gpus_of_attempt(report, 1, 2)) == ["0", "2"]
    gpus.heal(1)
    report.wait("gpu_healed")
    os.kill(report.pids(5)[0], signal.SIGKILL)
    assert gpus_of_attempt(report, 2, 3) == ["0", "1", "2"] and sizes(report) == [3, 2, 3]


@pytest.mark.parametrize("sharing", [["-n", 4], ["-g", "0,0,1,1"]])
def test_a_job_that_asked_to_share_gpus_keeps_its_size_on_those_that_are_left(sh, sharing):
    gpus, report = FakeGpus(sh.folder, 2), Report(sh)
    sh.start("rankrun", *sharing, *RESTART, *report.option, *IDLE, env=gpus.env)
    report.pids(4)
    gpus.lose(1)
    assert gpus_of_attempt(report, 1, 4) == ["0"] * 4


@pytest.mark.parametrize("unhealthy", [[1], [0, 1]])
def test_a_gpu_that_is_unhealthy_from_the_start_is_no_request_to_share(sh, unhealthy):
    gpus = FakeGpus(sh.folder, 2)
    for gpu in unhealthy:
        gpus.set(gpu, recovery=1)
    job = sh.run("rankrun", "-n", 2, "echo", "up", env=gpus.env, code=125)
    assert job.out == "" and "unhealthy GPU 1: it needs a reset" in job.err and "--gpu-health warn" in job.err


def test_a_gpu_that_is_named_is_not_left_out(sh):
    gpus = FakeGpus(sh.folder, 3)
    gpus.set(1, recovery=1)
    job = sh.run("rankrun", "-q", "-g", "0,1", "echo", "up", env=gpus.env, code=125)
    assert job.out == "" and "unhealthy GPU 1" in job.err
    assert sh.run("rankrun", "-g", "0,1", "--min-ranks", 1, "echo", "up", env=gpus.env).out == "up\n"


def test_launchers_that_split_a_hosts_gpus_do_not_meet_on_one(sh):
    gpus, report = FakeGpus(sh.folder, 2), Report(sh)
    jobs = start_launchers([sh] * 2, "-n", 1, *RESTART, *report.option, *IDLE, env=gpus.env)
    report.pids(2)
    gpus.lose(1)
    assert "the job needs 2" in jobs[0].finish(125).err and sizes(report) == [2]


def test_ranks_with_several_gpus_are_counted_by_those(sh):
    gpus, report = FakeGpus(sh.folder, 3), Report(sh)
    (sh.folder / "apps").write_text("-n 1 --gpus-per-rank 2 sleep 600\n-n 1 --gpus-per-rank 1 sleep 600\n")
    job = sh.start("rankrun", *RESTART, *report.option, "--app-file", "apps", env=gpus.env)
    report.pids(2)
    gpus.lose(0)
    assert "1 rank would remain with a healthy GPU each" in job.finish(125).err


@pytest.mark.parametrize("policy", [RESTART, RESPAWN], ids=["restart", "respawn"])
@pytest.mark.parametrize("spare_gpus", [0, 1, 2])
def test_a_spare_needs_a_gpu_for_each_rank(sh, policy, spare_gpus):
    report = Report(sh)
    command = IDLE if policy == RESTART else bench("recovery", "--seconds", 600)
    jobs, _ = start_nodes(sh, [2, 2, spare_gpus], *policy, "--spare-nodes", 1, *report.option, *command)
    report.pids(4)
    if policy == RESPAWN:
        await_library(jobs[0])
    jobs[1].kill()
    if spare_gpus < 2:
        assert "the job needs 4" in jobs[0].finish(125).err and len(report.events("rank_started")) == 4
    else:
        again = report.wait("rank_started", 8 if policy == RESTART else 6)[4:]
        assert {event["rank"]: event["gpus"] for event in again}.items() >= {2: "0", 3: "1"}.items()


def test_a_spare_with_too_few_gpus_runs_as_many_ranks_as_it_can_if_that_is_allowed(sh):
    report = Report(sh)
    jobs, _ = start_nodes(
        sh, [2, 2, 1], *RESTART, "--spare-nodes", 1, "--min-ranks", 3, *report.option, *IDLE
    )
    report.pids(4)
    jobs[1].kill()
    assert gpus_of_attempt(report, 1, 3) == ["0", "1", "0"] and sizes(report) == [4, 3]


def test_a_total_is_not_crowded_onto_the_gpus_of_the_nodes_that_pass_their_check(sh):
    check = ["--node-check", "sh -c 'case $FAKE_NVML in */node1/*) exit 1;; esac'"]
    jobs, _ = start_nodes(sh, [2, 2], "--total", 4, *check, "echo", "up")
    assert "the job needs 4" in jobs[0].finish(125).err and jobs[0].out == ""


@pytest.mark.parametrize("allowed", [[], ["--min-ranks", 1]], ids=["no", "min-ranks"])
def test_a_rank_is_not_respawned_on_anothers_gpu(sh, allowed):
    gpus, report = FakeGpus(sh.folder, 2), Report(sh)
    command = bench("recovery", "--seconds", 4 if allowed else 600)
    job = sh.start("rankrun", *RESPAWN, *allowed, *report.option, *command, env=gpus.env)
    await_library(job)
    gpus.lose(1)
    job.finish(0 if allowed else 125)
    assert [line["ranks"] for line in json_lines(job.out)] == ([2, 1] if allowed else [2])
    assert len(report.events("rank_started")) == 2 and ("--min-ranks 1" in job.err) == (not allowed)


def test_two_ranks_that_lose_their_gpus_do_not_both_get_the_spare(sh):
    gpus, report = FakeGpus(sh.folder, 4), Report(sh)
    options = ["-n", 3, *RESPAWN, "--min-ranks", 2, *report.option]
    job = sh.start("rankrun", *options, *bench("recovery", "--seconds", 5), env=gpus.env)
    await_library(job)
    gpus.lose(1)
    gpus.lose(2)
    assert json_lines(job.finish().out)[-1]["ranks"] == 2
    assert [event["gpus"] for event in report.events("rank_started")[3:]] == ["3"]


def test_a_job_that_begins_below_its_min_ranks_does_not_run(sh):
    job = sh.run("rankrun", "-n", 2, "--on-failure", "restart", "--min-ranks", 5, "echo", "ran", code=125)
    assert job.out == "" and "fewer than --min-ranks 5" in job.err


def test_a_restart_waits_for_a_gpu_whose_peer_traffic_must_drain(sh):
    gpus, report = FakeGpus(sh.folder, 2), Report(sh)
    sh.start("rankrun", *RESTART, *report.option, *IDLE, env=gpus.env)
    report.pids(2)
    gpus.set(1, recovery=3)
    report.wait("rank_exited", 2)
    gpus.heal(1)
    assert gpus_of_attempt(report, 1, 2) == ["0", "1"] and report.failures() == [(1, "gpu")]


@pytest.mark.slow
def test_but_not_for_ever(sh):
    gpus, report = FakeGpus(sh.folder, 2), Report(sh)
    job = sh.start("rankrun", *RESTART, *report.option, *IDLE, env=gpus.env)
    report.pids(2)
    gpus.set(1, recovery=3)
    assert "1 rank would remain with a healthy GPU each" in job.finish(125).err


def test_a_gpu_that_falls_off_the_bus_moves_the_job_to_a_spare_node(sh):
    report = Report(sh)
    jobs, gpus = start_nodes(sh, [3, 2], "-n", 2, *RESTART, "--spare-nodes", 1, *report.option, *IDLE)
    report.pids(2)
    gpus[0].fall_off_the_bus(1)
    gpus_of_attempt(report, 1, 2)
    assert [parent_of(parent_of(pid)) for pid in report.pids(4).values()] == [jobs[1].pid] * 2


def test_a_spare_from_the_same_clique_is_preferred(sh):
    report = Report(sh)
    options = ["-n", 1, *RESTART, "--spare-nodes", 2, *report.option, *IDLE]
    jobs, gpus = start_nodes(sh, [1] * 4, *options, cliques=[1, 2, 1, 2])
    report.pids(2)
    gpus[1].fall_off_the_bus(0)
    gpus_of_attempt(report, 1, 2)
    assert parent_of(parent_of(report.pids(4)[1])) == jobs[3].pid
