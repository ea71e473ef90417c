"""Every flag, variable and parameter of the installed originals is in the lists of docs/migrating.md.

Those lists are written from the tables that the parsers use; test_docs.py checks that they are current.
"""

import fnmatch
import re
from pathlib import Path

import pytest
from harness import SOURCE, prefix_in

MANUAL = (SOURCE / "docs/migrating.md").read_text()


def rows_under(title):
    table = MANUAL.split(f"### {title}\n\n")[1].split("\n\n")[0]
    return [
        (row.split(" | ")[0][2:], re.findall("`([^`]+)`", row.split(" | ")[1]))
        for row in table.splitlines()[2:]
    ]


def unlisted(names, title):
    def bare(name):
        return name.lstrip("-").replace("_", "-") if title.startswith("Flags") else name

    patterns = [bare(name) for _, listed in rows_under(title) for name in listed]
    return sorted(
        name for name in set(names) if not any(fnmatch.fnmatchcase(bare(name), each) for each in patterns)
    )


def prefix(variable):
    return Path(prefix_in(variable))


def words_in(file):
    return {word.decode() for word in re.findall(rb"(?<![!-~])[\w-]+(?=\0)", Path(file).read_bytes())}


def hydras():
    return [Path("/usr/bin/mpiexec.hydra"), prefix("RANKRUN_TEST_MPICH5") / "bin/mpiexec.hydra"]


def test_the_flags_of_open_mpi_4(sh):
    shown = sh.run("mpirun.openmpi", "--allow-run-as-root", "--help", "all").out
    flags = [flag for names in re.findall(r"^ {0,3}(-\S+)", shown, re.M) for flag in names.split("|")]
    # --debug is an option of rankrun itself, which then asks for a rank.
    assert len(flags) > 100 and unlisted(flags, "Flags of mpirun and mpiexec") == ["--debug", "-debug"]


# Open MPI 5 lists its flags nowhere, so this reads the table that it gives to getopt_long().
OPTIONS_OF_OPEN_MPI_5 = """
#include <getopt.h>
#include <stdio.h>
#include <unistd.h>
int getopt_long(int argc, char* const* argv, const char* shorts, const struct option* longs, int* index) {
    for (; longs->name; ++longs) printf("flag %s\\n", longs->name);
    fflush(stdout);
    _exit(0);
}
"""


def test_the_flags_of_open_mpi_5(sh):
    (sh.folder / "show.c").write_text(OPTIONS_OF_OPEN_MPI_5)
    sh.run("cc", "-shared", "-fPIC", "-o", "show.so", "show.c")
    mpirun = prefix("RANKRUN_TEST_OMPI5") / "bin/mpirun"
    shown = sh.run(mpirun, "-n", 1, "true", env={"LD_PRELOAD": sh.folder / "show.so"}).out
    flags = re.findall(r"^flag (\S+)", shown, re.M)
    assert len(flags) > 80 and unlisted(flags, "Flags of mpirun and mpiexec") == ["debug"]


def test_the_flags_and_variables_of_hydra(sh):
    for hydra in hydras():
        flags = re.findall(r"(?:^ +|/)(-[a-z][\w-]*)", sh.run(hydra, "--help").out, re.M)
        assert len(flags) > 35 and not unlisted(flags, "Flags of mpirun and mpiexec")
        variables = [
            word
            for word in words_in(hydra)
            if re.match("HYDRA_|MPIEXEC_|MPICH_|MPIR_CVAR_|MPIR_PARAM_", word)
        ]
        assert len(variables) > 25 and not unlisted(variables, "Variables of Hydra")


def test_the_parameters_of_open_mpi(sh):
    launcher = (
        "orte|plm|ras|rmaps|odls|iof|errmgr|ess|oob|rml|routed|grpcomm|filem|state|schizo|regx|rtc|hwloc|mca"
    )
    older = sh.run("ompi_info", "--all", "--parsable", "--internal").out
    newer = sh.run(prefix("RANKRUN_TEST_OMPI5") / "bin/prte_info", "--all").out
    names = re.findall(rf"^mca:(?:{launcher}):\w+:param:(\w+):value:", older, re.M)
    names += re.findall(r'"(\w+)" \(current value', newer)
    assert len(set(names)) > 350 and not unlisted(names, "MCA parameters of Open MPI's launcher")


def test_the_flags_and_variables_of_torchrun(sh):
    frameworks = prefix("RANKRUN_TEST_FRAMEWORKS")
    flags = re.findall(r"(?:^  |, )(--?[a-z][\w-]*)", sh.run(frameworks / "bin/torchrun", "--help").out, re.M)
    assert len(flags) > 50 and not unlisted(flags, "Flags of torchrun")
    distributed = next(frameworks.glob("lib/python3*/site-packages/torch/distributed"))
    files = [distributed / "run.py", *distributed.glob("launcher/*.py"), *distributed.glob("elastic/**/*.py")]
    source = "".join(file.read_text() for file in files if "etcd" not in file.name)
    variables = re.findall(r'(?:getenv|environ\.get)\(\s*"(\w+)"', source) + re.findall(
        r'^\w+ = "(TORCH\w+)"', source, re.M
    )
    assert len(variables) > 8 and not unlisted(variables, "Variables of torchrun")


@pytest.mark.parametrize(
    ("title", "command"),
    [("Flags of mpirun and mpiexec", "rankrun-mpirun"), ("Flags of torchrun", "rankrun-torchrun")],
)
def test_what_the_lists_call_refused_is_refused_by_name(sh, title, command):
    for flag in [name for kind, names in rows_under(title) if kind.startswith("Refused") for name in names]:
        assert f"{flag} cannot be honoured" in sh.run(command, flag, "1", "true", code=125).err


@pytest.mark.parametrize(
    ("title", "start"), [("MCA parameters of Open MPI's launcher", "OMPI_MCA_"), ("Variables of Hydra", "")]
)
def test_so_are_variables(sh, title, start):
    for name in [name for kind, names in rows_under(title) if kind.startswith("Refused") for name in names]:
        assert name in sh.run("rankrun-mpirun", "-n", 1, "true", env={start + name: 1}, code=125).err
