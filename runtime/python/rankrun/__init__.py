"""Binding near a GPU, heartbeats, and a communicator that outlives its ranks."""

from __future__ import annotations

import contextlib
import importlib
import os
from types import ModuleType
from typing import TYPE_CHECKING

from ._placement import version as __version__
from .binding import (
    BindingValidation,
    ExpectedBinding,
    ResourceBinding,
    bind,
    check_binding,
    validate_binding,
)
from .errors import (
    CudaError,
    Error,
    InvalidArgument,
    InvalidRank,
    LauncherLost,
    PeerError,
    PeerFailed,
    PeerFinished,
    PlacementError,
    Revoked,
    Timeout,
    Truncated,
)

ANY_SOURCE = ANY_TAG = -1

__all__ = [
    "ANY_SOURCE",
    "ANY_TAG",
    "BindingValidation",
    "CudaError",
    "Error",
    "ExpectedBinding",
    "InvalidArgument",
    "InvalidRank",
    "LauncherLost",
    "PeerError",
    "PeerFailed",
    "PeerFinished",
    "PlacementError",
    "ResourceBinding",
    "Revoked",
    "Timeout",
    "Truncated",
    "__version__",
    "bind",
    "check_binding",
    "connect",
    "heartbeat",
    "validate_binding",
]


def _load_comm() -> ModuleType:
    try:
        return importlib.import_module("._comm", __name__)
    except ImportError as error:
        raise Error(f"the communicator needs UCX, when rankrun is built and when it runs: {error}") from error


# UCX is loaded only for those who use it.
if TYPE_CHECKING:
    from ._comm import Communicator as Communicator
    from ._comm import Status as Status
else:

    def __getattr__(name: str) -> object:
        if name in ("Communicator", "Status"):
            return getattr(_load_comm(), name)
        raise AttributeError(f"module 'rankrun' has no attribute {name!r}")


def connect(
    *, timeout: float = 600, use_cuda: bool = True, device: int | None = None, direct_modex: bool = False
) -> Communicator:
    """Joins the job; every rank calls it. `timeout` is the seconds for each wait that is given none."""
    comm: Communicator = _load_comm().Communicator(timeout, use_cuda, device, direct_modex)
    return comm


def heartbeat() -> None:
    """Shows --stall-timeout that the job is alive. Outside rankrun it does nothing."""
    if path := os.environ.get("RANKRUN_HEARTBEAT"):
        # A container may have the variable without the file.
        with contextlib.suppress(FileNotFoundError):
            os.utime(path)
