"""For scripts/benchmark: the time of an 8-byte sum in place, through rankrun or mpi4py."""

import json
import sys
import time
from functools import partial

import numpy as np

COUNT = 200_000
value = np.zeros(1)
if sys.argv[1] == "rankrun":
    import rankrun

    comm = rankrun.connect()
    allreduce = partial(comm.allreduce, value)
else:
    from mpi4py import MPI

    comm = MPI.COMM_WORLD
    allreduce = partial(comm.Allreduce, MPI.IN_PLACE, value)

for count in COUNT // 10, COUNT:
    began = time.perf_counter()
    for _ in range(count):
        allreduce()
    seconds = time.perf_counter() - began
value[0] = 1
allreduce()
assert value[0] == comm.size
if comm.rank == 0:
    print(json.dumps({"usec": seconds / COUNT * 1e6}))
