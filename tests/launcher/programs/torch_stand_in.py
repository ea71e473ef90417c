"""Hangs as `torch_faults.py read RANK` does, for machines on which importing PyTorch takes minutes.

The arguments are gloo_stand_in.c as a library, and the rank that hangs at step 3.
"""

import ctypes
import itertools
import os
import socket
import sys
import time

PORT = 29513
RANK = int(os.environ.get("RANK") or os.environ["SLURM_PROCID"])
SIZE = int(os.environ.get("WORLD_SIZE") or os.environ["SLURM_NTASKS"])
GLOO = ctypes.CDLL(sys.argv[1])


def connect():
    if RANK == 0:
        with socket.create_server(("", PORT)) as server:
            return [server.accept()[0] for _ in range(SIZE - 1)]
    while (peer := socket.socket()).connect_ex((os.environ.get("MASTER_ADDR", "node1"), PORT)):
        peer.close()
        time.sleep(1)
    return [peer]


def all_reduce(peers):
    if RANK != 0:
        peers[0].send(b".")
    for peer in peers:
        if not GLOO.await_peer(peer.fileno()):
            sys.exit("lost a peer")
    if RANK == 0:
        for peer in peers:
            peer.send(b".")


def read_shard():
    os.read(os.pipe()[0], 1)


def main():
    peers = connect()
    for step in itertools.count():
        if step == 3:
            print("at step 3", flush=True)
            if int(sys.argv[2]) == RANK:
                read_shard()
        all_reduce(peers)


main()
