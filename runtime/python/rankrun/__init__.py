"""rankrun's Python API: binding near a GPU, heartbeats, and a communicator that survives rank failures."""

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


# Import the communicator lazily, so that UCX is loaded only by programs that use it.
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
    """Joins the job. Every rank must call it. `timeout` is the default limit of each wait, in seconds."""
    comm: Communicator = _load_comm().Communicator(timeout, use_cuda, device, direct_modex)
    return comm


def heartbeat() -> None:
    """Tells rankrun that the job is making progress, for --stall-timeout. Does nothing outside rankrun."""
    if path := os.environ.get("RANKRUN_HEARTBEAT"):
        # A container may inherit the variable without having the file.
        with contextlib.suppress(FileNotFoundError):
            os.utime(path)
