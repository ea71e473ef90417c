"""The exceptions that the package raises."""

from collections.abc import Sequence


class Error(RuntimeError):
    """The base class of all rankrun exceptions."""


class PlacementError(Error):
    """A GPU cannot be found, or a binding is refused."""


class Timeout(Error, TimeoutError):
    """A time limit passed. The message names the ranks that the call was waiting for."""


class Revoked(Error):
    """The launcher ended `epoch`, because the launch ranks in `failed` have failed. Call recover()."""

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
    """The peer died, closed its communicator or cannot be reached."""


class PeerFinished(PeerError):
    """The peer exited with code 0."""


class LauncherLost(Error):
    """The launcher is dead, so the job is over."""


class Truncated(Error):
    """A message was longer than the array that was to receive it."""


class InvalidArgument(Error, ValueError):
    """An argument is invalid. The call had no effect."""


class InvalidRank(InvalidArgument):
    """The communicator has no such rank."""


class CudaError(Error):
    """CUDA is missing, or its driver reported an error."""
