"""bind, check_binding and heartbeat, the stubs, and the package without UCX."""

import ast
import json
import os
import shutil
import sys

import pytest
from fake_gpus import FakeGpus
from harness import BUILD, SOURCE, require

CPUS = sorted(os.sched_getaffinity(0))


@pytest.fixture
def gpus(sh):
    require(len(CPUS) > 1, "two CPUs")
    fake = FakeGpus(sh.folder, 2)
    fake.set(0, cpus=CPUS[0])
    fake.set(1, cpus=CPUS[-1])
    sh.env |= fake.env | {"CUDA_VISIBLE_DEVICES": "1,0"}
    return fake


@pytest.mark.parametrize(
    ("argument", "gpu"), [("", 1), ("0", 0), ("gpu_id=0", 0), (repr(FakeGpus.uuid(0)), 0)]
)
def test_bind_moves_the_process_and_hides_no_gpu(sh, script, gpus, argument, gpu):
    cpu = CPUS[-gpu]
    code = f"""
        assert "are near GPU {gpu}" in rankrun.check_binding({gpu}).problems[0]
        rankrun.bind({argument})
        assert os.sched_getaffinity(0) == {{{cpu}}}
        assert os.popen("echo $CUDA_VISIBLE_DEVICES").read() == "1,0\\n"
        found = rankrun.check_binding(gpu_id_hint={gpu})
        assert found and found.ok and not rankrun.check_binding({1 - gpu})
        assert (found.rank, found.gpu_id, found.gpu_pci_bus_id) == (None, {gpu}, "{gpus.pci(gpu)}")
        right = rankrun.ExpectedBinding("{cpu}-{cpu}", found.numa_nodes)
        assert found.numa_nodes and rankrun.validate_binding(found, right).all_passed()
        wrong = rankrun.validate_binding(found, rankrun.ExpectedBinding("4000", [99], ["a", "b"]))
        assert wrong == rankrun.BindingValidation(False, False, False, "a,b")
    """
    sh.run(*script(code))


def test_a_rank_that_sees_all_gpus_takes_its_own(sh, script, gpus):
    code = "rankrun.bind(); found = rankrun.check_binding(); print((found.rank, found.gpu_id, found.ok))"
    job = sh.run("rankrun-torchrun", "--nproc_per_node=2", "--no_python", *script(code))
    assert sorted(job.out.splitlines()) == ["(0, 1, True)", "(1, 0, True)"]


def test_what_cannot_be_bound_is_refused_and_changes_nothing(sh, script, gpus):
    code = f"""
        with raises(rankrun.PlacementError, "GPU 7"): rankrun.bind(7)
        for bad in -1, 0.5, True:
            with raises(ValueError): rankrun.bind(bad)
        rankrun.bind(cpu=False)
        del os.environ["CUDA_VISIBLE_DEVICES"]
        with raises(RuntimeError, "no GPU is named"): rankrun.bind()
        assert rankrun.check_binding().gpu_id is None and not rankrun.check_binding()
        assert sorted(os.sched_getaffinity(0)) == {CPUS}
    """
    sh.run(*script(code))


def test_heartbeat_touches_the_file_that_stall_timeout_watches(sh, script):
    code = """
        os.utime(os.environ["RANKRUN_HEARTBEAT"], (0, 0))
        rankrun.heartbeat()
        assert os.stat(os.environ["RANKRUN_HEARTBEAT"]).st_mtime > 0
    """
    sh.run("rankrun", *script(code))
    sh.run(*script("rankrun.heartbeat()"))


def python_check(sh):
    (sh.folder / "slurm.conf").write_text("ClusterName=none\nSlurmctldHost=localhost\n")
    env = {"PATH": f"{os.path.dirname(sys.executable)}:{sh.env['PATH']}", "SLURM_CONF": "slurm.conf"}
    checks = json.loads(sh.run(BUILD / "bin/rankrun-info", "doctor", "--json", env=env).out)["checks"]
    return next(check["found"] for check in checks if check["check"] == "python")


def test_without_ucx_only_connect_is_refused_and_the_doctor_says_so(sh, script, gpus):
    assert "with its communicator" in python_check(sh)
    sh.env["PYTHONPATH"] = str(sh.folder / "lean")
    assert "lacks the rankrun package" in python_check(sh)
    shutil.copytree(BUILD / "python", sh.folder / "lean", ignore=shutil.ignore_patterns("_comm*.so"))
    code = """
        rankrun.bind(); rankrun.heartbeat()
        assert "libuc" not in open("/proc/self/maps").read()
        with raises(rankrun.Error, "needs UCX"): rankrun.connect()
    """
    sh.run(*script(code))
    assert "no connect()" in python_check(sh)


def test_the_stub_has_the_methods_and_arguments_of_the_module(sh, script):
    code = """
        import json
        print(json.dumps({k: v.__doc__ or "" for k, v in vars(rankrun.Communicator).items() if k[0] != "_"}))
    """
    real = json.loads(sh.run(*script(code)).out)
    stub = ast.parse((SOURCE / "runtime/python/rankrun/_comm.pyi").read_text()).body[-1]
    methods = {node.name: node for node in stub.body[1:] if node.name[0] != "_"}
    assert methods.keys() == real.keys()
    for name, method in methods.items():
        places = [real[name].index(f", {argument.arg}: ") for argument in method.args.args[1:]]
        assert places == sorted(places)
