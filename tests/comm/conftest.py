"""Runs the cases of comm-case as jobs."""

import pytest
from harness import SOURCE


@pytest.fixture
def stuck_workers(sh):
    """After a failure the library may keep a worker for good, which LeakSanitizer takes for UCX's leak."""
    known = sh.folder / "leaks.supp"
    known.write_text(
        (SOURCE / "tests/leaks.supp").read_text() + "leak:libucs.so\nleak:libuct.so\nleak:libucp.so\n"
    )
    sh.env["LSAN_OPTIONS"] = f"suppressions='{known}':print_suppressions=0"


@pytest.fixture(params=["sysv", "tcp"])
def transport(request, sh):
    """Runs a test over shared memory, which is the default, and over TCP."""
    if request.param == "tcp":
        sh.env["UCX_TLS"] = "tcp,self"
    return request.param


@pytest.fixture
def run_case(sh):
    """Runs a case under rankrun. All but `lost` ranks must pass, and nothing but rankrun may complain."""

    def run(ranks, *arguments, options=(), lost=0, env=None):
        job = sh.run("rankrun", "-n", ranks, *options, "comm-case", *arguments, env=env)
        assert job.out.splitlines() == ["passed"] * (ranks - lost), job.err
        assert [line for line in job.err.splitlines() if not (options and line.startswith("rankrun: "))] == []
        return job

    return run


@pytest.fixture
def unlaunched(sh):
    """Starts two ranks of a case with no launcher; they meet through the file backend."""

    def start(*arguments):
        job = {"RANKRUN_COORD_DIR": sh.folder / "meet", "RANKRUN_NRANKS": 2}
        return [sh.start("comm-case", *arguments, env=job | {"RANKRUN_RANK": rank}) for rank in (0, 1)]

    return start
