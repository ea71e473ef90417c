"""Made-up lines of counts, hosts, mapping and binding, under each original and under rankrun-mpirun.

RANKRUN_TEST_LINES=500 compares that many for each original. The differences that this allows for are
those that docs/migrating.md states.
"""

import itertools
import os
import re
import shlex
import shutil

import mpirun_lines as lines
import pytest
from harness import SOURCE, prefix_in

WANTED = int(os.environ.get("RANKRUN_TEST_LINES", "30"))
# The hosts' names are made up, so the originals run where no name server can be reached.
APART = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
MADE_UP = {"HWLOC_SYNTHETIC": lines.MACHINE, "HWLOC_THISSYSTEM": "0"}


def by_open_mpi_4(sh, line):
    if not (sh.folder / "note.so").exists():
        sh.run("cc", "-shared", "-fPIC", "-o", "note.so", SOURCE / "tests/launcher/programs/note_binding.c")
        (sh.folder / "agent").write_text(lines.OPEN_MPI_4_SSH)
        (sh.folder / "agent").chmod(0o755)
    shutil.rmtree(sh.folder / "bindings", ignore_errors=True)
    (sh.folder / "bindings").mkdir()
    settings = f"""-mca plm_rsh_agent {sh.folder}/agent -mca plm_rsh_no_tree_spawn 1
        -mca oob_tcp_if_include lo -mca rtc_hwloc_vmhole none
        -mca odls_base_sigkill_timeout 0 --do-not-resolve"""
    variables = {
        "HWLOC_THISSYSTEM": 1,
        "LD_PRELOAD": sh.folder / "note.so",
        "BINDINGS": sh.folder / "bindings",
    }
    command = [
        "timeout",
        "-sKILL",
        10,
        "mpirun.openmpi",
        *shlex.split(settings),
        *line.words(*lines.OPEN_MPI_4_RANK),
    ]
    job = sh.run(*APART, *command, env=MADE_UP | variables | {"HWLOC_PLUGINS_PATH": "/none"}, code=None)
    return (
        lines.placement_by_open_mpi_4((sh.folder / "bindings/ranks").read_text())
        if job.returncode == 0
        else []
    )


def by_open_mpi_5(sh, line):
    mpirun = [prefix_in("RANKRUN_TEST_OMPI5") + "/bin/mpirun", "--do-not-launch", "--display", "map"]
    # With --oversubscribe it fills the first host beyond its slots, while rankrun fills all slots first.
    keeps = re.search("--map-by (node|ppr)|-npernode", " ".join(line.flags))
    words = [word for word in line.words("true") if word != "--oversubscribe" or keeps]
    shown = sh.run(*APART, "timeout", "-sKILL", 10, *mpirun, *words, env=MADE_UP, code=None).out
    placement = lines.placement_by_open_mpi_5(shown)
    # With ppr it can start more ranks than were asked for.
    return placement if None in line.counts or len(placement) == sum(line.counts) else []


def by_hydra(sh, line, mpiexec):
    command = [mpiexec, "-launcher", "fork", "-localhost", "127.0.0.1", *line.words(*lines.HYDRA_RANK)]
    job = sh.run(*APART, *command, env=MADE_UP | {"HYDRA_TOPO_DEBUG": 1}, code=None)
    # It binds the ranks of each entry as if they had the host to themselves.
    listed = line.files.get("hosts", line.flags[1]).replace(",", " ").split()
    entries = [host for host, _ in itertools.groupby(entry[0] for entry in listed)]
    line.binds &= len(entries) == len(set(entries))
    return lines.placement_by_hydra(job.out) if job.returncode == 0 else []


@pytest.mark.namespaces
@pytest.mark.parametrize("original", ["openmpi4", "openmpi5", "hydra4", "hydra5"])
def test_ranks_get_the_same_hosts_and_cores(sh, original):
    sh.run("lstopo-no-graphics", "-i", lines.MACHINE, "machine.xml")
    newer = {"openmpi5": "RANKRUN_TEST_OMPI5", "hydra5": "RANKRUN_TEST_MPICH5"}.get(original)
    folder = prefix_in(newer) + "/bin" if newer else "/usr/bin"
    (sh.folder / "bin").mkdir()
    (sh.folder / "bin/mpirun").symlink_to(
        folder + ("/mpirun.openmpi" if original == "openmpi4" else "/mpirun")
    )
    own = [shutil.which("rankrun-mpirun", path=sh.env["PATH"]), "--topology", "machine.xml", "--json"]

    compared, differing = 0, []
    for seed in range(3 * WANTED):
        line = lines.hydra_line(seed) if "hydra" in original else lines.open_mpi_line(seed, int(original[-1]))
        for name, text in line.files.items():
            (sh.folder / name).write_text(text)
        if "hydra" in original:
            theirs = by_hydra(sh, line, folder + "/mpiexec.hydra")
        else:
            theirs = (by_open_mpi_5 if newer else by_open_mpi_4)(sh, line)
        if not theirs:
            continue  # the original refuses this line
        job = sh.run(*own, *line.words("true"), env={"PATH": f"{sh.folder}/bin:{sh.env['PATH']}"}, code=None)
        ours = lines.placement_by_rankrun(job.out) if job.returncode == 0 else []
        if not line.binds:
            ours, theirs = [[host for host, _ in placement] for placement in (ours, theirs)]
        if ours != theirs:
            differing.append(
                f"{line}\n  original: {lines.brief(theirs)}\n  rankrun:  {lines.brief(ours)} {job.err}"
            )
        compared += 1
        if compared == WANTED:
            break
    assert compared == WANTED and not differing, "\n".join(differing)
