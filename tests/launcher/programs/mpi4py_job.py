"""Prints what `mpi_job shared` does."""

from mpi4py import MPI

world = MPI.COMM_WORLD
node = world.Split_type(MPI.COMM_TYPE_SHARED)
window = MPI.Win.Allocate_shared(node.size if node.rank == 0 else 0, comm=node)
marks, _ = window.Shared_query(0)
marks[node.rank] = 1
window.Fence()
total = world.allreduce(world.rank + 1)
if world.rank == 0:
    print(f"size {world.size} sum {total}\n{sum(marks[: node.size])} share memory")
window.Free()
