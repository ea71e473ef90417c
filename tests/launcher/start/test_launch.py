"""Starting a job on one host: usage, what ranks are given, and the report."""

import json
import os
import re
import signal
import socket

import pytest
from harness import BUILD, SANITIZED, json_lines, require, wait_until
from launching import Report, bench, mpi_job, python, state_of

SHOW_VARIABLES = python("import json, os; print(json.dumps(dict(os.environ)))")


def variables(sh, *options, **keywords):
    job = sh.run("rankrun", *options, *SHOW_VARIABLES, **keywords)
    return sorted(json_lines(job.out), key=lambda found: int(found["RANKRUN_RANK"]))


@pytest.mark.parametrize("backend", ["pmix", "file", "env"])
def test_ranks_wire_up(sh, backend):
    choice = [] if backend == "pmix" else ["-x", f"RANKRUN_BACKEND={backend}"]
    job = sh.run("rankrun", "-n", 4, *choice, *bench("wireup"))
    (result,) = json_lines(job.out)
    assert (result["ranks"], result["backend"], result["verified"], job.err) == (4, backend, True, "")
    sh.assert_nothing_left()


def test_inherited_gpus_are_dealt_in_order(sh):
    require(not os.path.exists("/dev/nvidiactl"), "a machine without GPUs")
    show = ["sh", "-c", "echo $RANKRUN_RANK $CUDA_VISIBLE_DEVICES"]
    job = sh.run("rankrun", *show, env={"CUDA_VISIBLE_DEVICES": "5,1"})
    assert (sorted(job.out.splitlines()), job.err) == (["0 5", "1 1"], "")


def test_two_ranks_on_two_cores_get_one_each(sh):
    cpus = sorted(os.sched_getaffinity(0))
    require(len(cpus) >= 2, "two CPUs")
    show = python("import os; print(*os.sched_getaffinity(0))")
    job = sh.run("taskset", "-c", f"{cpus[0]},{cpus[-1]}", "rankrun", "-n", 2, *show)
    siblings = f"/sys/devices/system/cpu/cpu{cpus[0]}/topology/core_cpus_list"
    with open(siblings) as file:
        if str(cpus[-1]) in re.split(r"[,\-\n]", file.read()):
            pytest.skip("the two CPUs are threads of one core")
    assert sorted(job.out.splitlines()) == sorted([str(cpus[0]), str(cpus[-1])])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("-n 0 true", "from 1 to 16384, not '0'"),
        ("-n abc true", "not 'abc'"),
        ("-n 99999999999 true", "16384"),
        ("-g x true", "'x'"),
        ("--frobnicate true", "unknown option '--frobnicate'"),
        ("-dry-run true", "did you mean --dry-run?"),
        ("-dryrun true", "did you mean --dry-run?"),
        ("--tag_output true", "did you mean --tag-output?"),
        ("--timout=3 true", "did you mean --timeout?"),
        ("--nproc_per_node=2 true", "rankrun's form is -n"),
        ("-hostfile hosts true", "did you mean --hostfile?"),
        ("-genv A 1 true", "-x VAR=VALUE"),
        ("-n 2", "no program"),
        ("-n", "-n needs a value"),
        ("-N 2 true", "Slurm allocation"),
        ("--slurm true", "not inside a Slurm job"),
        ("-N 2 --node-rank 0 true", "a place to meet"),
        ("-N 2 --node-rank 0 -d . --interface nope0 true", "no interface 'nope0'"),
        ("--report /no/such/folder/report true", "/no/such/folder/report"),
        ("--output-dir /proc/nope true", "/proc/nope"),
    ],
)
def test_bad_usage_is_one_line(sh, arguments, cause):
    job = sh.run("rankrun", *arguments.split(), code=125)
    assert (job.out, len(job.err.splitlines())) == ("", 1)
    assert job.err.startswith("rankrun: ") and cause in job.err
    sh.assert_nothing_left()


def test_every_family_of_variables(sh):
    ranks = variables(sh, "-n", 3, env={"CUDA_VISIBLE_DEVICES": ""})
    for rank, found in enumerate(ranks):
        same = "RANKRUN_RANK RANKRUN_LOCAL_RANK RRUN_RANK RANK LOCAL_RANK ROLE_RANK PMI_RANK PMIX_RANK"
        same += " OMPI_COMM_WORLD_LOCAL_RANK MPI_LOCALRANKID"
        sizes = "RANKRUN_NRANKS RANKRUN_LOCAL_NRANKS RRUN_NRANKS WORLD_SIZE LOCAL_WORLD_SIZE ROLE_WORLD_SIZE"
        zeros = "RANKRUN_NODE_RANK RANKRUN_ATTEMPT GROUP_RANK TORCHELASTIC_RESTART_COUNT"
        expected = dict.fromkeys(same.split(), str(rank)) | dict.fromkeys(sizes.split(), "3")
        expected |= dict.fromkeys(zeros.split(), "0") | {"TORCHELASTIC_USE_AGENT_STORE": "False"}
        assert {name: found.get(name) for name in expected} == expected
        assert int(found["OMP_NUM_THREADS"]) >= 1 and "SLURM_PROCID" not in found
    for shared in "RANKRUN_JOB_ID", "MASTER_ADDR", "MASTER_PORT", "RRUN_COORD_DIR":
        assert len({found[shared] for found in ranks}) == 1


def test_precedence(sh):
    inherited = {"OMP_NUM_THREADS": "7", "A": "inherited", "B": "kept", "PMIX_SERVER_URI9": "stale"}
    inherited |= {"RRUN_SOCKET_ADDR": "outer", "MASTER_PORT": "1", "RANK": "9"}
    options = ["-x", "A=a b=$HOME;", "--set-env", "B", "-x", "RANKRUN_RANK=5"]
    job = sh.run("rankrun", "-n", 1, *options, *SHOW_VARIABLES, env=inherited)
    found = json.loads(job.out)
    assert [found[name] for name in ("OMP_NUM_THREADS", "A", "B", "RANK")] == ["7", "a b=$HOME;", "kept", "0"]
    assert found["RANKRUN_RANK"] == "0" and "-x RANKRUN_RANK has no effect" in job.err
    assert found["MASTER_PORT"] != "1" and found["RRUN_SOCKET_ADDR"] != "outer"
    assert "PMIX_SERVER_URI9" not in found


def test_only_rankruns_own_files_leave_the_coordination_folder(sh):
    folder = sh.folder / "coordination"
    folder.mkdir()
    (folder / "mine").touch()
    touch = ["sh", "-c", 'touch "$RRUN_COORD_DIR/key"']
    sh.run("rankrun", "-n", 2, "--file-backend", "-d", folder, *touch)
    assert [path.name for path in folder.iterdir()] == ["mine"]
    sh.run("rankrun", "-n", 2, "-d", folder, "--no-cleanup", *touch)
    assert len(list(folder.rglob("key"))) == 1
    sh.assert_nothing_left()
    kept = sh.run("rankrun", "--no-cleanup", *touch)
    assert str(next(sh.tmpdir.iterdir())) in kept.err and len(list(sh.tmpdir.rglob("key"))) == 1


def test_report(sh):
    report = Report(sh)
    odd = b'"quoted" \xff'
    script = ["sh", "-c", "[ $RANK = 1 ] && exit 3; exec sleep 600", os.fsdecode(odd)]
    sh.run("rankrun", "-n", 2, *report.option, *script, code=3)
    events = report.events()
    assert (events[0]["event"], events[0]["version"]) == ("job_started", 1)
    assert (events[-1]["event"], events[-1]["code"]) == ("job_ended", 3)
    assert [event["time"] for event in events] == sorted(event["time"] for event in events)
    assert {(e["rank"], e["host"]) for e in report.events("rank_started")} == {
        (rank, socket.gethostname()) for rank in (0, 1)
    }
    assert [(e["rank"], e["code"]) for e in report.events("rank_exited")] == [(1, 3), (0, 143)]
    assert report.failures() == [(1, "exit")]


def test_a_full_disk_under_the_report_is_an_error(sh):
    assert "No space left" in sh.run("rankrun", "--report", "/dev/full", "sleep", 600, code=125).err


def test_programs_are_found_as_a_shell_finds_them(sh):
    for name, text in ("plain", "echo ran $1"), ("broken", "#!/no/such/shell\n"), ("binary", "\0\1"):
        (sh.folder / name).write_text(text)
        (sh.folder / name).chmod(0o755)
    assert sh.run("rankrun", "-n", 1, "./plain", "it").out == "ran it\n"
    assert sh.run("rankrun", "-n", 1, "-x", f"PATH={sh.folder}", "plain", "too").out == "ran too\n"
    assert "put ./ before it" in sh.run("rankrun", "plain", code=127).err
    assert "interpreter" in sh.run("rankrun", "-n", 4, "--on-failure", "restart", "./broken", code=127).err
    assert "Exec format" in sh.run("rankrun", "./binary", code=126).err
    assert "Is a directory" in sh.run("rankrun", "/tmp", code=126).err


def test_verbose_goes_to_stderr(sh):
    job = sh.run("rankrun", "-v", "-n", 2, "true")
    assert job.out == "" and "started rank 1" in job.err and "local mode" in job.err


def test_version_names_the_libraries(sh):
    text = sh.run("rankrun", "--version").out
    assert re.match(r"rankrun \d+\.\d+\.\d+\n", text) and re.search(r"PMIx \d", text) and "UCX" in text


@pytest.mark.parametrize(("program", "code"), [("in.dat", 127), ("true", 125)])
def test_a_file_that_is_no_report_is_not_overwritten(sh, program, code):
    mine = sh.folder / "mine"
    mine.write_text("#!/bin/sh\n")
    sh.run("rankrun", "--report", "./mine", program, code=code)
    assert mine.read_text() == "#!/bin/sh\n"


def test_a_report_is_replaced_but_only_once_the_program_is_found(sh):
    report = Report(sh)
    sh.run("rankrun", *report.option, "./missing", code=127)
    assert not report.path.exists()
    for _ in range(2):
        sh.run("rankrun", *report.option, "true")
    assert len(report.events("job_ended")) == 1


def test_a_reused_output_folder_holds_only_this_jobs_ranks(sh):
    sh.run("rankrun", "-n", 3, "--output-dir", "logs", "touch", "logs/rank-07.out", "logs/rank-7.txt")
    sh.run("rankrun", "-n", 1, "--output-dir", "logs", "true")
    left = sorted(path.name for path in (sh.folder / "logs").iterdir())
    assert left == ["rank-0.err", "rank-0.out", "rank-07.out", "rank-7.txt"]


@pytest.mark.parametrize(
    "option", ["--max-failures 5", "--min-ranks 1", "--interface lo", "--bind-strict --bind-to none"]
)
def test_an_option_without_effect_gets_a_line(sh, option):
    (line,) = sh.run("rankrun", *option.split(), "true").err.splitlines()
    assert f"{option.split()[0]} has no effect" in line
    assert sh.run("rankrun", "--quiet", *option.split(), "true").err == ""


def test_descriptors_that_the_arguments_name_stay_open_and_no_others(sh):
    rank = "cat $0 ${1#*=} $X; echo $(ls /proc/$$/fd | sort -n)"
    script = (
        f"rankrun -n 1 -x X=/dev/fd/7 sh -c '{rank}' <(echo x) --in=<(echo y) 7<<<z 8</dev/null 20</dev/null"
    )
    *read, listed = sh.run("bash", "-c", script).out.splitlines()
    assert read == ["x", "y", "z"] and {"7", "8", "19", "20"} & set(listed.split()) == {"7", "19"}


def test_time_spent_suspended_does_not_count(sh):
    report = Report(sh)
    # Not a shell: one that is stopped within vfork() never shows as stopped.
    waiting = python("import os, time\nwhile not os.path.exists('go'): time.sleep(0.01)")
    job = sh.start("rankrun", "--timeout", "2s", *report.option, *waiting)
    rank = report.pids(1)[0]
    job.send_signal(signal.SIGTSTP)
    wait_until(lambda: state_of(rank) == state_of(job.pid) == "T", "the job to stop")
    sh.run("rankrun", "--timeout", "2s", "sleep", 600, code=124)  # as long as the first one had
    (sh.folder / "go").touch()
    job.send_signal(signal.SIGCONT)
    job.finish()


def test_each_job_has_nccls_settings_of_its_own(sh):
    show = "echo $NCCL_RAS_ADDR $NCCL_ASYNC_ERROR_HANDLING$TORCH_NCCL_ASYNC_ERROR_HANDLING"
    inner = f"{show}; rankrun -n 1 -x TORCH_NCCL_ASYNC_ERROR_HANDLING=3 sh -c '{show}'"
    outer, nested = [line.split() for line in sh.run("rankrun", "-n", 1, "sh", "-c", inner).out.splitlines()]
    assert outer[0].startswith("localhost:") and outer[0] != nested[0]
    assert (outer[1], nested[1]) == ("11", "3")


@pytest.mark.skipif(SANITIZED, reason="the sanitizers need the shared C++ runtime")
def test_the_launcher_loads_no_shared_cpp_runtime(sh):
    """Loading it would add a seventh to a small job's time. Calling more of fmt brings it back unnoticed."""
    libraries = sh.run("ldd", BUILD / "bin/rankrun").out
    assert "libc.so" in libraries and "libstdc++" not in libraries and "libfmt" not in libraries


def test_a_gromacs_that_names_its_threads_gets_no_omp_num_threads(sh):
    """mdrun refuses to run if the variable and -ntomp differ."""
    show = ["sh", "-c", "echo ${OMP_NUM_THREADS-unset}", "gmx_mpi", "mdrun"]
    assert sh.run("rankrun", "-n", 1, *show, "-ntomp", 1).out == "unset\n"
    assert int(sh.run("rankrun", "-n", 1, *show).out) >= 1


def test_open_mpi_is_pointed_only_to_a_folder_that_exists(sh):
    assert sh.run("rankrun", "-n", 1, "sh", "-c", 'test -d "$OMPI_MCA_btl_vader_backing_directory"').err == ""
    # With shared memory as their only transport, the ranks fail unless it works.
    mpirun = [
        "mpirun.openmpi",
        "--oversubscribe",
        "--mca",
        "pml",
        "ob1",
        "--mca",
        "btl",
        "vader,self",
        "-n",
        2,
    ]
    job = sh.run("rankrun", "-n", 1, *mpirun, mpi_job("openmpi"))
    assert (job.out, job.err) == ("size 2 sum 3\n", "")
