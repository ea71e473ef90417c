"""Speaks to its launcher as a RapidsMPF program does to rrun. Each rank prints its number at the end."""

import os
import socket
import sys

rank, size = os.environ["RRUN_RANK"], os.environ["RRUN_NRANKS"]
host, _, port = os.environ["RRUN_SOCKET_ADDR"].rpartition(":")
stream = socket.create_connection((host, int(port))).makefile("rwb")


def ask(line, payload=b""):
    stream.write(line.encode() + b"\n" + payload)
    stream.flush()
    return stream.readline().decode().strip()


assert ask(f"AUTH rank={rank} nranks={size} token={os.environ['RRUN_SOCKET_TOKEN']}") == "OK"
assert ask("GET key=absent timeout=10") == "TIMEOUT"
if rank == "1" and "desert" in sys.argv:
    sys.exit()
values = []
for turn in range(3):
    if rank == "0":
        assert ask("PUT key=k valuelen=3", b"%d\n\0" % turn) == "OK"
    if turn > 0:
        assert ask("SYNC") == "OK"
    values.append(stream.read(int(ask("GET key=k timeout=50000").removeprefix("VALUE valuelen="))))
    assert ask("BARRIER") == "OK"
assert values == [b"0\n\0", b"1\n\0", b"2\n\0"]
os.write(1, f"{rank}\n".encode())
