from typing import Literal

class Status:
    @property
    def source(self) -> int: ...
    @property
    def tag(self) -> int: ...
    @property
    def nbytes(self) -> int: ...

class Communicator:
    """From connect(). An array has the buffer protocol, DLPack or __cuda_array_interface__, in C's order."""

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
        """The launch rank of each rank, ascending."""
    @property
    def launch_rank(self) -> int: ...
    @property
    def can_recover(self) -> bool:
        """The job runs under --on-failure shrink or respawn."""
    @property
    def is_replacement(self) -> bool:
        """This process stands in for one that failed."""
    def send(self, array: object, dest: int, tag: int = 0, timeout: float | None = None) -> None:
        """Returns when the array may be reused, which may be only after `dest` has begun to receive."""
    def recv(self, array: object, source: int = -1, tag: int = -1, timeout: float | None = None) -> Status:
        """By default from any rank, with any tag. The message may be shorter than the array."""
    def barrier(self, timeout: float | None = None) -> None: ...
    def broadcast(self, array: object, root: int = 0, timeout: float | None = None) -> None: ...
    def allreduce(
        self, array: object, op: Literal["sum", "min", "max"] = "sum", timeout: float | None = None
    ) -> None:
        """In place."""
    def allgather(self, array: object, result: object, timeout: float | None = None) -> None:
        """`result` takes every rank's array, in rank order."""
    def alltoall(self, array: object, result: object, timeout: float | None = None) -> None:
        """Block r of `array` goes to rank r, and block r of `result` comes from it."""
    def recover(self, timeout: float | None = None) -> None:
        """After Revoked: waits for the other survivors, and enters the next epoch."""
    def agree(self, yes: bool = True, timeout: float | None = None) -> bool:
        """Whether every rank said yes. Either all survivors get the verdict, or all get Revoked."""
    def expect_progress(self, seconds: float) -> None:
        """The launcher kills this rank as hung unless it calls again in time. 0 withdraws the promise."""
    def close(self) -> None: ...
    def __enter__(self) -> Communicator: ...
    def __exit__(self, *raised: object) -> None: ...
