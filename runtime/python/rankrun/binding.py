"""Binds a process near a GPU. The names and result types follow those of rapidsmpf.rrun."""

from __future__ import annotations

import contextlib
import os
from dataclasses import dataclass, field

from . import _placement
from .errors import InvalidArgument, PlacementError

_GPU_LISTS = ("ROCR_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
_RANKS = ("RANKRUN_RANK", "RRUN_RANK", "PMIX_RANK", "RANK", "SLURM_PROCID")


@dataclass(frozen=True)
class ResourceBinding:
    """The actual binding of the calling thread. The object is truthy if `problems` is empty."""

    rank: int | None
    gpu_id: int | None
    gpu_pci_bus_id: str
    cpu_affinity: str
    numa_nodes: list[int]
    ucx_net_devices: str
    problems: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not self.problems

    def __bool__(self) -> bool:
        return self.ok


@dataclass(frozen=True)
class ExpectedBinding:
    """The binding that validate_binding() expects. Empty fields are not compared."""

    cpu_affinity: str = ""
    memory_binding: list[int] = field(default_factory=list)
    network_devices: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class BindingValidation:
    cpu_ok: bool
    numa_ok: bool
    ucx_ok: bool
    expected_ucx_devices: str

    def all_passed(self) -> bool:
        return self.cpu_ok and self.numa_ok and self.ucx_ok


def _name_gpu(gpu: object) -> str:
    if isinstance(gpu, str) or (isinstance(gpu, int) and not isinstance(gpu, bool) and gpu >= 0):
        return str(gpu)
    if gpu is not None:
        raise InvalidArgument(f"a GPU is an index from 0 up, or a UUID, and not {gpu!r}")
    visible = next(filter(None, map(os.environ.get, _GPU_LISTS)), None)
    if visible is None:
        raise PlacementError("no GPU is named, and CUDA_VISIBLE_DEVICES has none; pass its index or UUID")
    # If the rank sees all of its job's GPUs, RANKRUN_DEVICE says which one is its own.
    by_ordinal = {str(ordinal): name.strip() for ordinal, name in enumerate(visible.split(","))}
    return by_ordinal.get(os.environ.get("RANKRUN_DEVICE", ""), by_ordinal["0"])


def bind(
    gpu: int | str | None = None,
    *,
    cpu: bool = True,
    memory: bool = True,
    network: bool = True,
    verify: bool = True,
    gpu_id: int | None = None,
) -> None:
    """Binds the calling thread, and the threads that it starts later, to the cores and memory near a GPU.

    `gpu` (or its alias `gpu_id`) is an nvidia-smi index or a UUID. The default is the rank's own GPU, or
    else the first visible one. `network` sets UCX_NET_DEVICES to the nearest ports, unless it is already set.
    `verify` is ignored, because the binding is always read back and checked.
    """
    planned = dict(_placement.bind(_name_gpu(gpu_id if gpu is None else gpu), cpu, memory, network))
    if "UCX_NET_DEVICES" in planned:
        os.environ.setdefault("UCX_NET_DEVICES", planned["UCX_NET_DEVICES"])


def check_binding(gpu: int | str | None = None, *, gpu_id_hint: int | None = None) -> ResourceBinding:
    """Returns the calling thread's binding, and checks that it is near the GPU that bind() would choose."""
    given = gpu_id_hint if gpu is None else gpu
    index, pci = None, ""
    try:
        name = _name_gpu(given)
        index = int(name) if name.isdecimal() else None
        problems = _placement.problems(name)
        with contextlib.suppress(PlacementError):
            index, pci = _placement.identify(name)
    except PlacementError as error:
        problems = [str(error)]
    rank = next((int(text) for name in _RANKS if (text := os.environ.get(name, "")).isdecimal()), None)
    cpus, numa = _placement.current()
    return ResourceBinding(rank, index, pci, cpus, numa, os.environ.get("UCX_NET_DEVICES", ""), problems)


def validate_binding(actual: ResourceBinding, expected: ExpectedBinding) -> BindingValidation:
    """Compares the CPUs, the NUMA nodes and the network devices with the expected ones, each as a set."""
    cpus = _placement.parse_cpus
    return BindingValidation(
        not expected.cpu_affinity or cpus(expected.cpu_affinity) == cpus(actual.cpu_affinity),
        not expected.memory_binding or set(expected.memory_binding) == set(actual.numa_nodes),
        not expected.network_devices
        or set(expected.network_devices) == set(actual.ucx_net_devices.split(",")),
        ",".join(expected.network_devices),
    )
