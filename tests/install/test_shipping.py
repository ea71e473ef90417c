"""The installed tree, the packages and the bundle work away from the source and the build."""

import contextlib
import re
import shlex
import shutil
import tarfile

import pytest
from harness import BUILD, SOURCE, Shell, json_lines, require

CONSUMER = SOURCE / "tests/install/consumer"
PROGRAMS = ["rankrun", "rankrun-bench", "rankrun-info", "rankrun-mpirun", "rankrun-torchrun"]
SLOW = 300


def cached(name):
    return re.search(rf"^{name}:\w+=(.*)$", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE)[1]


def assert_runs_a_job(sh, folder):
    for name, *words in (
        ("rankrun", "-n2"),
        ("rankrun-mpirun", "-np", 2),
        ("rankrun-torchrun", "--nproc_per_node=2", "--no_python"),
    ):
        run = sh.run(folder / name, *words, folder / "rankrun-bench", "wireup", "--json")
        (result,) = json_lines(run.out)
        assert (result["ranks"], result["backend"], result["verified"], run.err) == (2, "pmix", True, "")


def unpack(archive, folder):
    shutil.unpack_archive(archive, folder)
    (top,) = folder.iterdir()
    return top


@pytest.fixture(scope="module")
def moved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    with contextlib.closing(Shell(folder)) as shell:
        shell.run("cmake", "--install", BUILD, "--prefix", folder / "first", "--strip")
    return (folder / "first").rename(folder / "moved")


def test_a_moved_install_runs_a_job(sh, moved):
    assert sorted(path.name for path in (moved / "bin").iterdir()) == PROGRAMS
    assert_runs_a_job(sh, moved / "bin")
    assert sh.run(moved / "libexec/rankrun/mpiexec", "-n", 2, "echo").out == "\n\n"
    assert sh.run(moved / "libexec/rankrun/torchrun", "--no_python", "echo").out == "\n"


def test_the_manual_and_completion_are_installed(moved):
    assert (moved / "share/man/man1/rankrun.1").exists()
    manual = moved / "share/doc/rankrun"
    for page in manual / "README.md", *manual.glob("docs/*.md"):
        for target in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text()):
            assert (page.parent / target).exists(), page
    assert (moved / "share/bash-completion/completions/rankrun.bash").exists()
    assert (moved / "share/bash-completion/completions/rankrun-mpirun.bash").exists()


def test_no_installed_file_leads_back(moved):
    for file in moved.rglob("*.*"):
        if file.suffix in (".cmake", ".pc", ".hpp"):
            assert not any(str(place) in file.read_text() for place in (SOURCE, BUILD, moved.parent)), file


def test_a_cmake_project_finds_the_package(sh, moved):
    places = [
        f"-D{name}={cached(name)}" for name in ("CMAKE_CXX_COMPILER", "PMIx_INCLUDE_DIR", "PMIx_LIBRARY")
    ]
    sh.run(
        "cmake",
        "-S",
        CONSUMER,
        "-B",
        "out",
        "-G",
        cached("CMAKE_GENERATOR"),
        f"-Drankrun_ROOT={moved}",
        *places,
    )
    sh.run("cmake", "--build", "out", limit=SLOW)
    assert sh.run(moved / "bin/rankrun", "-n", 3, "out/consumer").out == "3 ranks, sum 6\n"


def test_pkg_config_gives_all_the_flags(sh, moved):
    require(sh.run("pkg-config", "--exists", "pmix", code=None).returncode == 0, "pmix.pc")
    (description,) = moved.rglob("rankrun-comm.pc")
    env = {"PKG_CONFIG_PATH": f"{description.parent}:{sh.env.get('PKG_CONFIG_PATH', '')}"}
    flags = shlex.split(sh.run("pkg-config", "--cflags", "--libs", "rankrun-comm", env=env).out)
    sh.run(cached("CMAKE_CXX_COMPILER"), "-std=c++20", CONSUMER / "consumer.cpp", *flags, limit=SLOW)
    assert sh.run(moved / "bin/rankrun", "-n", 2, "./a.out").out == "2 ranks, sum 3\n"


def test_the_tarball_runs_a_job(sh):
    sh.run("cpack", "--config", BUILD / "CPackConfig.cmake", "-G", "TGZ", limit=SLOW)
    (archive,) = sh.folder.glob("*.tar.gz")
    assert_runs_a_job(sh, unpack(archive, sh.folder / "unpacked") / "bin")


def test_the_deb_names_what_it_needs(sh):
    require(
        shutil.which("dpkg-shlibdeps") and cached("PMIx_LIBRARY").startswith("/usr/lib"), "Debian's libraries"
    )
    sh.run("cpack", "--config", BUILD / "CPackConfig.cmake", "-G", "DEB", limit=SLOW)
    (package,) = sh.folder.glob("*.deb")
    needs = sh.run("dpkg-deb", "--field", package, "Depends").out
    assert (
        all(name in needs for name in ("libpmix2", "libucx0", "libhwloc15", "libc6")) and "cuda" not in needs
    )
    sh.run("dpkg-deb", "--extract", package, "root")
    assert_runs_a_job(sh, sh.folder / "root/usr/bin")


def test_the_bundle_loads_its_own_libraries_and_hands_none_down(sh):
    require(shutil.which("patchelf"), "patchelf")
    archive = sh.folder / "bundle.tar.gz"
    sh.run(SOURCE / "scripts/bundle", BUILD, archive, limit=SLOW)
    with tarfile.open(archive) as members:
        assert sum(member.size for member in members) < 50 << 20
    top = unpack(archive, sh.folder / "some folder")
    assert (top / "bin/gpu-check").exists()
    assert_runs_a_job(sh, top / "bin")

    job = [top / "bin/rankrun", "-n", 2, top / "bin/rankrun-bench", "wireup"]
    sh.run(*job, env={"LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": "loader"})
    logs = "".join(log.read_text() for log in sh.folder.glob("loader.*"))
    ours = [
        path for path in re.findall(r"calling init: (.*)", logs) if re.search("pmix|hwloc|libuc[mpst]", path)
    ]
    assert any("pmix_mca_pcompress" in path for path in ours) and any("libuct_cma" in path for path in ours)
    assert [path for path in ours if not path.startswith(str(top))] == []
    assert f"{top}/" not in re.sub(r"(?m)^_=.*", "", sh.run(top / "bin/rankrun", "-n", 1, "env").out)
