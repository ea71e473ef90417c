from typing import Literal

class Status:
    @property
    def source(self) -> int: ...
    @property
    def tag(self) -> int: ...
    @property
    def nbytes(self) -> int: ...

class Communicator:
    """A rank's connection to the other ranks, as returned by connect().

    An array is any C-contiguous object with the buffer protocol, DLPack or __cuda_array_interface__.
    """

    @property
    def rank(self) -> int: ...
    @property
    def size(self) -> int: ...
    @property
    def nodes(self) -> int: ...
    @property
    def epoch(self) -> int: ...
    @property
    def members(self) -> list[int]:
        """The launch rank of each current rank, in ascending order."""
    @property
    def launch_rank(self) -> int: ...
    @property
    def can_recover(self) -> bool:
        """Whether the job runs under --on-failure shrink or respawn."""
    @property
    def is_replacement(self) -> bool:
        """Whether this process replaces a failed rank."""
    def send(self, array: object, dest: int, tag: int = 0, timeout: float | None = None) -> None:
        """Returns when the array may be reused, which may be only after `dest` has begun to receive."""
    def recv(self, array: object, source: int = -1, tag: int = -1, timeout: float | None = None) -> Status:
        """Receives a message, by default from any rank and with any tag. It may be shorter than `array`."""
    def barrier(self, timeout: float | None = None) -> None: ...
    def broadcast(self, array: object, root: int = 0, timeout: float | None = None) -> None: ...
    def allreduce(
        self, array: object, op: Literal["sum", "min", "max"] = "sum", timeout: float | None = None
    ) -> None:
        """Reduces `array` element by element over all ranks, in place."""
    def allgather(self, array: object, result: object, timeout: float | None = None) -> None:
        """Gathers every rank's `array` into `result`, in rank order."""
    def alltoall(self, array: object, result: object, timeout: float | None = None) -> None:
        """Sends block r of `array` to rank r, and receives block r of `result` from rank r."""
    def recover(self, timeout: float | None = None) -> None:
        """Waits for the other surviving ranks, and enters the next epoch. Call it after Revoked."""
    def agree(self, yes: bool = True, timeout: float | None = None) -> bool:
        """Returns whether every rank passed True. All survivors get the result, or all get Revoked."""
    def expect_progress(self, seconds: float) -> None:
        """Has the launcher kill this rank as hung unless it calls again within `seconds`. 0 cancels that."""
    def close(self) -> None: ...
    def __enter__(self) -> Communicator: ...
    def __exit__(self, *raised: object) -> None: ...
