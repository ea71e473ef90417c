"""A program in a real Apptainer or bubblewrap container is a rank like any other."""

import signal
import sys

import pytest
from containers import apptainer, tool
from launching import TORCH_JOB, await_output, mpi_job, python

SAVES_ON_USR1 = """
import os, signal, time
signal.signal(signal.SIGUSR1, lambda *_: (print("saved"), os._exit(0)))
print("up")
time.sleep(600)
"""
OWN_PIDS = ["-C", "--compat"]
ISOLATION = ["", "--cleanenv", "--contain", "--no-mount tmp", *OWN_PIDS]


@pytest.mark.parametrize("options", ISOLATION)
@pytest.mark.parametrize("mpi", ["openmpi", "mpich"])
def test_mpi_ranks_form_one_job(sh, mpi, options):
    if mpi == "mpich" and options in OWN_PIDS:
        mpi = "mpich5"  # its ranks talk over TCP there, and MPICH 4.0 then sometimes hangs in MPI_Finalize
    # With shared memory as its only transport, Open MPI fails unless that works.
    only_shm = ["env", "OMPI_MCA_pml=ob1", "OMPI_MCA_btl=vader,self"] * (options not in OWN_PIDS)
    job = sh.run("rankrun", "-n", 2, *apptainer(sh, options), *only_shm, mpi_job(mpi))
    assert job.out == "size 2 sum 3\n"
    sh.assert_nothing_left()


def test_pytorch_ranks_form_one_job_also_from_a_script(sh):
    (sh.folder / "run.sh").write_text(" ".join(map(str, [*apptainer(sh, "-e"), *TORCH_JOB])))
    assert sh.run("rankrun", "-n", 2, "sh", "run.sh").out == "size 2 sum 3\n"


@pytest.mark.parametrize("launcher", ["srun -N2 --mpi=pmi2 rankrun", "salloc -N2 rankrun"])
def test_slurms_variables_reach_the_rank(login, launcher):
    show = "echo $RANK $SLURM_PROCID $PMI_RANK $WORLD_SIZE"
    job = login.run(*launcher.split(), *apptainer(login, "--cleanenv"), "sh", "-c", show)
    assert sorted(job.out.splitlines()) == ["0 0 0 2", "1 1 1 2"]


@pytest.mark.parametrize("options", ["--cleanenv", "--compat"])
def test_text_stays_text_and_the_users_variables_stay_outside(sh, options):
    role = "a $HOME `id` \\ \"b\" 'c'"
    show = python("import os; print(os.environ['ROLE_NAME'], os.environ.get('SECRET'))")
    line = ["rankrun-torchrun", "--role", role, "--no-python", *apptainer(sh, options), *show]
    assert sh.run(*line, env={"SECRET": "x"}).out == f"{role} None\n"


def test_the_heartbeat_and_the_error_file_work_with_contain(sh):
    program = python(
        "import json, os\n"
        "open(os.environ['RANKRUN_HEARTBEAT'], 'w')\n"
        "with open(os.environ['TORCHELASTIC_ERROR_FILE'], 'w') as file:\n"
        "    json.dump({'message': 'bad batch'}, file)\n"
        "raise SystemExit(3)"
    )
    job = sh.run("rankrun", "-n", 1, *apptainer(sh, "--contain"), *program, code=3)
    assert "bad batch" in job.err


@pytest.mark.parametrize("wrapper", ["apptainer", "bwrap", "bwrap --unshare-pid", "sh"])
def test_usr1_reaches_the_program_and_spares_the_wrapper(sh, wrapper):
    name, *options = wrapper.split()
    if name == "apptainer":
        words = apptainer(sh, "-C")
    else:
        words = (
            [tool(name), "--dev-bind", "/", "/", *options]
            if name == "bwrap"
            else ["sh", "-c", '"$@"; exit $?', "-"]
        )
    job = sh.start("rankrun", "-n", 2, *words, sys.executable, "-c", SAVES_ON_USR1)
    await_output(job, "up", 2)
    job.send_signal(signal.SIGUSR1)
    assert job.finish().out.count("saved") == 2


@pytest.mark.parametrize(
    ("traps", "said"),
    [("trap 'echo clean' EXIT", "saved\nclean\n"), ("trap 'echo own; exit' USR1; trap : EXIT", "own\n")],
)
def test_a_scripts_trap_gets_usr1_only_if_it_is_for_usr1(sh, traps, said):
    (sh.folder / "run.sh").write_text(f'{traps}\n"$@" &\nwait\n')
    job = sh.start("rankrun", "-n", 1, "bash", "run.sh", sys.executable, "-c", SAVES_ON_USR1)
    await_output(job, "up")
    job.send_signal(signal.SIGUSR1)
    assert job.finish().out == "up\n" + said


def test_a_scripts_own_settings_for_the_container_are_kept(sh):
    program, *options = apptainer(sh, "-c -e")
    (sh.folder / "run.sh").write_text(
        "export APPTAINER_BIND=/usr SINGULARITYENV_OMP_NUM_THREADS=7\n"
        f"RUN=${{CONTAINER:-{program}}}\n"
        f"$RUN {' '.join(map(str, options))} "
        "sh -c 'touch $RANKRUN_HEARTBEAT && echo $RANK $OMP_NUM_THREADS'\n"
    )
    assert sh.run("rankrun", "-n", 1, "sh", "run.sh").out == "0 7\n"


def test_only_the_containers_own_options_count(sh):
    show = ["sh", "-c", "echo ${OMPI_MCA_btl-unset} ${MPIR_CVAR_NOLOCAL-unset}", "-", "--pid", "--contain"]
    job = sh.run("rankrun", "-n", 1, *apptainer(sh, ""), *show, env={"APPTAINER_CONTAIN": 0})
    assert job.out == "unset unset\n"


@pytest.mark.parametrize("wrapper", ["apptainer", "bwrap"])
def test_as_a_user_without_root(ssh_login, wrapper):
    ssh_login.folder.chmod(0o777)
    ssh_login.tmpdir.chmod(0o777)
    words = (
        apptainer(ssh_login, "--userns -c -e")
        if wrapper == "apptainer"
        else [tool("bwrap"), "--dev-bind", "/", "/"]
    )
    user = ["setpriv", "--reuid=4242", "--regid=4242", "--clear-groups"]
    job = ssh_login.run(
        *user, "srun", "-N2", "--ntasks-per-node=2", "rankrun", *words, mpi_job("openmpi"), "shared"
    )
    assert job.out == "size 4 sum 10\n2 share memory\n"
