"""What the package raises."""

from collections.abc import Sequence


class Error(RuntimeError):
    """The base of the others."""


class PlacementError(Error):
    """A GPU cannot be found, or a binding is refused."""


class Timeout(Error, TimeoutError):
    """A deadline passed. The message names who was missing."""


class Revoked(Error):
    """The launcher ended `epoch`, since the launch ranks in `failed` did. Call recover()."""

    def __init__(self, message: str, epoch: int = 0, failed: Sequence[int] = ()) -> None:
        super().__init__(message)
        self.epoch = epoch
        self.failed = list(failed)


class PeerError(Error):
    """The call needs the rank `peer`, which is gone."""

    def __init__(self, message: str, peer: int = -1) -> None:
        super().__init__(message)
        self.peer = peer


class PeerFailed(PeerError):
    """It died, closed its communicator or cannot be reached."""


class PeerFinished(PeerError):
    """It exited with code 0."""


class LauncherLost(Error):
    """The launcher is dead, so the job is over."""


class Truncated(Error):
    """A message was longer than the array that was to receive it."""


class InvalidArgument(Error, ValueError):
    """An argument cannot be right. The call did nothing."""


class InvalidRank(InvalidArgument):
    """The communicator has no such rank."""


class CudaError(Error):
    """CUDA is missing, or its driver reported an error."""
