"""The communicator from Python, with NumPy, torch and the stand-in for libcuda."""

import sys
import textwrap

import pytest
from comm.solver import exact_sum
from harness import BUILD, SOURCE, require
from launching import await_output


@pytest.fixture
def ranks(sh, script):
    """Runs code on each rank, with `comm` and `np`."""

    def run(count, code):
        body = textwrap.indent(textwrap.dedent(code), "    ")
        whole = f"import numpy as np\nwith rankrun.connect() as comm:{body}\n    comm.barrier()\n"
        job = sh.run("rankrun", "-n", count, *script(whole + "print('ok')"))
        assert (job.out.count("ok"), job.err) == (count, "")

    return run


def test_collectives_and_messages(ranks):
    code = """
        me, size = comm.rank, comm.size
        assert (size, comm.nodes, comm.members, comm.launch_rank, comm.epoch) == (3, 1, [0, 1, 2], me, 0)
        for kind in "bhilBHILfd":
            for op, right in ("sum", 6), ("min", 1), ("max", 3):
                values = np.full((5, 7), me + 1, kind)
                comm.allreduce(values, op)
                assert (values == right).all(), (kind, op)
        signed, both, nothing = np.array(me - 1), np.array([me + 2j]), np.empty((0, 3))
        comm.allreduce(signed, "min"), comm.allreduce(both), comm.allreduce(nothing)
        assert (signed, both[0]) == (-1, 3 + 6j)

        text = b"hello" if me == 1 else bytearray(5)
        comm.broadcast(text, root=1)
        gathered, swapped = np.empty(size, "f2"), np.empty(size, int)
        comm.allgather(np.array([me], "f2"), gathered)
        comm.alltoall(np.arange(size) + 10 * me, swapped)
        assert (text, list(gathered), list(swapped)) == (b"hello", [0, 1, 2], [me, 10 + me, 20 + me])

        long = np.arange(1 << 20) * (me == 0)
        if me == 0:
            comm.send(long[:-1], 2, tag=7)
        if me == 2:
            status = comm.recv(long)
            assert (status.source, status.tag, status.nbytes) == (0, 7, long.nbytes - 8)
            assert (long[:-1] == np.arange(long.size - 1)).all()
        assert comm.agree() and not comm.agree(me != 1)
    """
    ranks(3, code)


def test_bad_arguments_raise_and_leave_the_communicator_whole(ranks):
    code = """
        square = np.ones((4, 4))
        for view in square[:, 0], square.T, square[::-1]:
            with raises(rankrun.InvalidArgument, "not contiguous"): comm.allreduce(view)
        with raises(ValueError, "read-only"): comm.recv(b"abc")
        with raises(ValueError, "'product'"): comm.allreduce(square, "product")
        with raises(ValueError, "nan is not"): comm.barrier(timeout=float("nan"))
        with raises(ValueError, "needs 256 bytes"): comm.allgather(square, square)
        with raises(TypeError, "'list' is no array"): comm.allreduce([1.0])
        for kind in "f2", "?", ">f8", "g", "G":
            with raises((TypeError, ValueError), "allreduce"): comm.allreduce(np.ones(2, kind))
        for kind in object, [("a", int), ("b", object)]:
            with raises(TypeError, "addresses"): comm.send(np.zeros(1, kind), 0)
        with raises(rankrun.InvalidRank): comm.send(square, 2)
        with raises(TimeoutError, "waited 0.01 s"): comm.recv(square, timeout=0.01)
        with raises(rankrun.Error, "needs rankrun's --on-failure"): comm.recover()
        comm.barrier(timeout=float("inf"))
        comm.send(b"four", 1 - comm.rank)
        with raises(rankrun.Truncated): comm.recv(bytearray(3))
    """
    ranks(2, code)


def test_a_torch_tensor_is_reduced_in_place(ranks):
    code = """
        import torch
        whole = torch.full((3, 4), comm.rank + 1.0)
        address = whole.data_ptr()
        comm.allreduce(whole[1:])
        assert whole.data_ptr() == address and whole[:, 3].tolist() == [comm.rank + 1, 3, 3]
        with raises(ValueError, "not contiguous"): comm.allreduce(whole.T)
        brain = torch.full((2,), comm.rank + 1, dtype=torch.bfloat16)
        with raises(TypeError): comm.allreduce(brain)
        comm.broadcast(brain, 1)
        assert brain.tolist() == [2, 2]
    """
    ranks(2, code)


ON_DEVICE = """
        class OnDevice:
            def __init__(self, address, **more):
                self.__cuda_array_interface__ = dict(shape=(2, 3), typestr="<f4", data=(address, 0), **more)
"""


def test_cuda_memory_without_a_gpu_is_refused(ranks):
    ranks(1, ON_DEVICE + "        with raises(rankrun.CudaError): comm.allreduce(OnDevice(4096))\n")


@pytest.fixture
def with_cuda(sh):
    stand_in = BUILD / "tests/lib/cuda-stand-in"
    require(stand_in.is_dir(), "a build with the CUDA Toolkit")
    del sh.env["CUDA_VISIBLE_DEVICES"]
    sh.env |= {"LD_LIBRARY_PATH": str(stand_in), "UCX_MODULES": "^cuda"}


def test_a_call_waits_for_the_gpu_of_its_array_but_not_for_ever(sh, with_cuda, ranks):
    sh.env |= {"STAND_IN_DEVICES": "2", "CUDA_VISIBLE_DEVICES": "0,1"}
    code = """
        import signal
        from ctypes import CDLL, byref, c_size_t, c_void_p
        cuda, own, other, memory = CDLL("libcuda.so.1"), c_void_p(), c_void_p(), c_void_p()
        cuda.cuCtxGetCurrent(byref(own))
        cuda.cuDevicePrimaryCtxRetain(byref(other), 1)
        cuda.cuCtxSetCurrent(other)
        cuda.cuMemAlloc_v2(byref(memory), c_size_t(24))
        cuda.cuCtxSetCurrent(own)
        open("busy-1", "w").close()
        with raises(rankrun.Timeout, "work on its GPU"): comm.allreduce(OnDevice(memory.value), timeout=0.1)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        with raises(KeyboardInterrupt): comm.allreduce(OnDevice(memory.value))
        os.remove("busy-1")
        comm.allreduce(OnDevice(memory.value))
        cuda.cuMemFree_v2(memory)
    """
    ranks(1, ON_DEVICE + code)


def test_cuda_memory_is_reduced_in_place(with_cuda, ranks):
    code = """
        from ctypes import CDLL, byref, c_size_t, c_void_p
        cuda, device, host = CDLL("libcuda.so.1"), c_void_p(), np.full(6, comm.rank + 1, "f4")
        assert cuda.cuMemAlloc_v2(byref(device), c_size_t(24)) == 0
        cuda.cuMemcpy(device, c_void_p(host.ctypes.data), c_size_t(24))
        comm.allreduce(OnDevice(device.value, strides=(12, 4)))
        with raises(ValueError, "not contiguous"): comm.allreduce(OnDevice(device.value, strides=(4, 8)))
        cuda.cuMemcpy(c_void_p(host.ctypes.data), device, c_size_t(24))
        cuda.cuMemFree_v2(device)
        assert (host == 3).all()
    """
    ranks(2, ON_DEVICE + code)


def test_other_threads_run_during_a_wait_but_cannot_enter(ranks):
    code = """
        import threading, time
        def knock():
            while "one thread at a time" not in (said := answer()): assert not said, said
            open("seen", "w").close()
        def answer():
            time.sleep(0.01)
            try: comm.expect_progress(0)
            except rankrun.Error as error: return str(error)
            return ""
        if comm.rank == 0:
            threading.Thread(target=knock).start()
            while not os.path.exists("seen"):
                with contextlib.suppress(rankrun.Error): comm.recv(bytearray(1), timeout=0.2)
    """
    ranks(2, code)


@pytest.mark.parametrize(
    "call", ["rankrun.connect()", "comm.recv(bytearray(1))", "comm.barrier()", "comm.recover()"]
)
def test_ctrl_c_ends_any_wait(sh, script, call):
    code = f"""
        import signal, sys, threading, time
        comm = {"rankrun.Communicator" if "connect" in call else "rankrun.connect()"}
        if os.environ["RANK"] == "1":
            time.sleep(600)
        sys.setswitchinterval(600)  # so the other thread goes on only when a wait has let go of the GIL
        calling = threading.Event()
        threading.Thread(target=lambda: calling.wait() and os.kill(os.getpid(), signal.SIGINT)).start()
        with raises(KeyboardInterrupt):
            calling.set()
            {call}
        print("interrupted")
        time.sleep(600)
    """
    await_output(sh.start("rankrun", "-n", 2, "--on-failure", "shrink", *script(code)), "interrupted")


@pytest.mark.parametrize(
    ("end", "failed"), [("raise KeyError", [1]), ("raise SystemExit(3)", [1]), ("raise SystemExit", [])]
)
def test_an_exception_in_the_block_is_a_failure_to_the_others(sh, script, end, failed):
    code = f"""
        with rankrun.connect() as comm:
            comm.barrier()
            if comm.rank == 1:
                {end}
            try:
                comm.recv(bytearray(1), source=1)
            except rankrun.Revoked as revoked:
                assert revoked.epoch == 0
                print(revoked.failed)
                comm.recover()
                assert (comm.size, comm.epoch) == (1, 1)
            except rankrun.PeerFinished as finished:
                assert finished.peer == 1
                print([])
        with raises(rankrun.Error, "closed"): comm.barrier()
    """
    assert sh.run("rankrun", "-n", 2, "--on-failure", "shrink", *script(code)).out.split() == [str(failed)]


@pytest.mark.parametrize(
    ("policy", "victim", "left"), [("shrink", 0, 3), ("shrink", 2, 3), ("respawn", 2, 4)]
)
def test_the_numpy_solver_outlives_a_rank(sh, policy, victim, left):
    solver = [sys.executable, SOURCE / "runtime/examples/solver.py", victim]
    job = sh.run("rankrun", "-n", 4, "--on-failure", policy, *solver)
    note, answer = job.out.splitlines()
    assert note == f"going on with {left} ranks" and "SIGKILL" in job.err
    assert float(answer.removeprefix("sum of x: ")) == pytest.approx(exact_sum(), abs=1e-5)


def test_the_manuals_program(sh):
    program = (SOURCE / "docs/python.md").read_text().partition("```python\n")[2].partition("```")[0]
    job = sh.run("rankrun", "-n", 2, "-x", "PYTHONUNBUFFERED=", sys.executable, "-c", program)
    assert sorted(job.out.splitlines()) == [f"{rank} 2 [3. 3. 3. 3.]" for rank in (0, 1)]


def test_a_nan_of_any_rank_is_the_minimum_and_the_maximum(ranks):
    ranks(
        3,
        """
        for op in "min", "max":
            for kind in np.float32, np.float64:
                for length in 3, 300_000:
                    values = np.ones(length, kind)
                    values[comm.rank :: 3] = np.nan
                    comm.allreduce(values, op)
                    assert np.isnan(values).all(), (op, kind, length)
        """,
    )


@pytest.mark.parametrize("end", ["sys.exit(0)", "raise SystemExit(comm.barrier())"])
def test_a_forked_child_leaves_its_parents_communicator_alone(sh, script, end):
    code = f"""
        import os, sys
        with rankrun.connect() as comm:
            comm.barrier()
            if (child := os.fork()) == 0:
                {end}
            assert (os.waitpid(child, 0)[1] == 0) == {"exit(0)" in end}
            comm.barrier()
        """
    job = sh.run("rankrun", "-n", 2, "--timeout", "30s", *script(code))
    assert ("belongs to the process that forked" in job.err) == ("barrier" in end)
