"""rankrun-info doctor finds what is wrong, and says how to mend it."""

import json

import pytest
from fake_gpus import FakeGpus
from launching import bench


@pytest.fixture
def sh(sh):
    """With no configuration, srun would ask DNS for one."""
    sh.env["SLURM_CONF"] = str(sh.folder / "slurm.conf")
    (sh.folder / "slurm.conf").write_text("ClusterName=none\nSlurmctldHost=localhost\n")
    return sh


def doctor(shell, *prefix, code=0, **options):
    report = json.loads(shell.run(*prefix, "rankrun-info", "doctor", "--json", code=code, **options).out)
    assert report["ok"] == (code == 0)
    assert all((check["status"] == "ok") == (check["fix"] is None) for check in report["checks"])
    return {check["check"]: check for check in report["checks"]}


def test_a_sound_machine(sh):
    checks = doctor(sh)
    assert checks["mode"]["found"].startswith("local") and checks["self-test"]["status"] == "ok"
    assert "OpenPMIx" in checks["pmix"]["found"]
    text = sh.run("rankrun-info", "doctor").out
    assert all(name in text for name in checks)
    sh.assert_nothing_left()


@pytest.mark.parametrize(
    ("env", "broken"),
    [
        ({"UCX_TLS": "nonsense"}, {"ucx", "self-test"}),
        ({"RANKRUN_BACKEND": "nonsense"}, {"backend", "self-test"}),
        ({"SLURM_STEP_ID": "0"}, {"mode"}),
    ],
)
def test_problems(sh, env, broken):
    bench()
    assert broken <= {
        name for name, check in doctor(sh, code=1, env=env).items() if check["status"] == "problem"
    }


def test_low_limits_and_a_lost_gpu(sh):
    gpus = FakeGpus(sh.folder, 3)
    gpus.lose(1)
    checks = doctor(sh, "prlimit", "--nofile=256:256", env=gpus.env)
    assert "GPU 1 is unhealthy" in checks["gpus"]["found"] and "ulimit -Hn" in checks["limits"]["fix"]


@pytest.mark.parametrize(
    ("fabric", "status", "says"),
    [
        ({"fabric": 2}, "problem", "CUDA cannot start on GPU 1"),
        ({"fabric": 3, "fabric_error": 999}, "note", "GPU 1 failed to join"),
        ({"fabric": 3, "clique": 7}, "note", "-000000000001.7, but there is no IMEX channel"),
        ({"fabric": 3}, "ok", "2 can be used"),
    ],
)
def test_the_nvlink_fabric(sh, fabric, status, says):
    gpus = FakeGpus(sh.folder, 2)
    gpus.set(1, **fabric)
    check = doctor(sh, env=gpus.env | {"RANKRUN_NVML_TIMEOUT": "3s"}, code=int(status == "problem"))["gpus"]
    assert check["status"] == status and says in check["found"]


def test_in_an_allocation(login):
    checks = doctor(login, "salloc", "-N2")
    assert "srun starts 2 launchers" in checks["mode"]["found"] and "pmix" in checks["slurm"]["found"]
