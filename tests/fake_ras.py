"""A stand-in for NCCL's RAS on loopback, after src/ras/client_support.cc of NCCL 2.30.

with FakeRas(speaks_json=True) as ras:
    job = sh.start("rankrun", ..., env=ras.env)
    ras.counts = {pid: {"AllReduce": 7}, ...}    # by rank; None for one that does not answer
"""

import collections
import json
import socketserver
import threading

KINDS = ["Broadcast", "Reduce", "AllGather", "ReduceScatter", "AllReduce"]


class Client(socketserver.StreamRequestHandler):
    def handle(self):
        ras, as_json = self.server, False
        for line in self.rfile:
            command = line.decode().strip().lower()
            if command.endswith("status"):
                ras.reports += 1
                self.wfile.write((ras.json() if as_json else ras.text()).encode())
                return
            as_json |= command == "set format json" and ras.speaks_json
            if command.startswith("client protocol "):
                self.wfile.write(b"SERVER PROTOCOL 2\n")
            elif command.startswith("timeout ") or as_json:
                self.wfile.write(b"OK\n")
            else:
                self.wfile.write(b"ERROR: Unknown command " + line)


class FakeRas(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, speaks_json):
        """NCCL before 2.28.7 does not speak JSON."""
        super().__init__(("127.0.0.1", 0), Client)
        self.speaks_json, self.counts, self.reports, self.rises = speaks_json, {}, 0, False
        self.port = self.server_address[1]
        self.env = {"NCCL_RAS_ADDR": f"127.0.0.1:{self.port}"}
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def ranks(self, answering):
        for rank, (pid, counts) in enumerate(self.counts.items()):
            if (counts is not None) == answering:
                more = self.reports if self.rises else 0
                yield rank, pid, {kind: (counts or {}).get(kind, 0) + more for kind in KINDS}

    def json(self):
        def member(rank, pid, **more):
            return {"rank": rank, "host": "127.0.0.1", "pid": pid, "cuda_dev": 0, "nvml_dev": rank} | more

        fine = {
            "init_state": 0,
            "async_error": 0,
            "finalize_called": False,
            "destroy_flag": False,
            "abort_flag": False,
        }
        gone = {"unresponsive": True, "considered_dead": False}
        ranks = [
            member(rank, pid, status=fine, collective_counts=counts) for rank, pid, counts in self.ranks(True)
        ]
        missing = [member(rank, pid, status=gone) for rank, pid, _ in self.ranks(False)]
        communicator = {
            "hash": "0x27a079b828ff1a75",
            "size": len(self.counts),
            "ranks": ranks,
            "missing_ranks": missing,
        }
        return (
            json.dumps(
                {"nccl_version": "2.30.0", "communicators_count": 1, "communicators": [communicator]},
                indent=2,
            )
            + "\n"
        )

    def text(self):
        lines = ["NCCL version 2.27.0 compiled with CUDA 12.8", "", "Errors", "======", ""]
        if missing := list(self.ranks(False)):
            lines += ["INCOMPLETE", f"  Missing communicator data from {len(missing)} job process"]
            lines += [f"  Process {pid} on node 127.0.0.1 managing GPU 0" for _, pid, _ in missing] + [""]
        lines += ["Warnings", "========", "", "#0-0 (27a079b828ff1a75) MISMATCH"]
        for kind in KINDS:
            groups = collections.defaultdict(list)
            for rank, pid, counts in self.ranks(True):
                groups[counts[kind]].append((rank, f"GPU 0 managed by process {pid} on node 127.0.0.1"))
            if len(groups) > 1:
                lines.append(f"  Communicator ranks have different {kind} operation counts")
                for count, members in sorted(groups.items(), key=lambda group: -len(group[1])):
                    lines += self.group_lines(count, members)
        return "\n".join([*lines, "", ""])

    def group_lines(self, count, members):
        deed = f"launched up to operation {count}" if count else "not launched any operations"
        if len(members) == 1:
            return [f"  Rank {members[0][0]} has {deed} -- {members[0][1]}"]
        outliers = members if 2 * len(members) < len(self.counts) else []
        return [
            f"  {len(members)} ranks have {deed}",
            *(f"  Rank {rank} -- {where}" for rank, where in outliers),
        ]
