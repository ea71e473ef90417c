"""Makes up mpirun lines from a seed, and reads where each launcher would put their ranks.

A placement is a list with the host and the CPUs of each rank.
"""

import json
import random
import re
from dataclasses import dataclass, field

# Two sockets, four NUMA nodes, eight L3 caches, 16 cores and 32 hardware threads.
MACHINE = "package:2 numa:2 l3:2 l2:2 l1d:1 core:1 pu:2"
ALL_CPUS = list(range(32))
HOSTS = ["a", "b", "c"]
PARTS = ["socket", "numa", "l3cache", "core"]


@dataclass
class Line:
    flags: list
    counts: list  # the -n of each program, or None where it has none
    binds: bool
    files: dict = field(default_factory=dict)

    def words(self, *program):
        apps = [["-n", str(count), *program] if count else list(program) for count in self.counts]
        return [*self.flags, *[word for app in apps for word in (":", *app)][1:]]

    def __str__(self):
        return " ".join(self.words("app")) + "".join(f"  [{n}: {text!r}]" for n, text in self.files.items())


def counts_of(pick, slots):
    if pick.random() < 0.15:
        return [pick.randint(1, max(1, slots // 2)) for _ in range(2)]
    return [pick.choice([None, slots, *[pick.randint(1, slots)] * 3])]


def open_mpi_hosts(pick, hosts, files):
    """Returns the flags that name the hosts, and how many slots they have."""
    slots = {host: pick.choice([1, 2, 3, 4, 4, 6, 8]) for host in hosts}
    listed = ",".join(f"{host}:{count}" for host, count in slots.items())
    counted = "".join(f"{host} slots={count}\n" for host, count in slots.items())
    kind = pick.choice(["list", "list", "file", "file", "repeats", "bare", "both", "local"])
    if kind == "local":
        return [], 16
    if kind == "list":
        return ["-H", listed], sum(slots.values())
    if kind == "both":
        files["hosts"] = "".join(f"{host} slots=8\n" for host in HOSTS)
        return ["--hostfile", "hosts", "-H", listed], sum(slots.values())
    repeats = "".join(f"{host}\n" * max(2, count) for host, count in slots.items())
    files["hosts"] = {"file": counted, "repeats": repeats, "bare": "\n".join(hosts) + "\n"}[kind]
    return ["--hostfile", "hosts"], 16 * len(hosts) if kind == "bare" else sum(slots.values())


def explicit_open_mpi_line(pick, version, hosts):
    ranks = pick.randint(1, 6)
    if pick.random() < 0.4:
        files = {"hosts": "".join(f"{pick.choice(hosts)}\n" for _ in range(ranks))}
        flags = ["--mca", "rmaps", "seq"] if version == 4 else ["--map-by", "seq"]
        binding = pick.choice([[], ["--bind-to", "core"], ["--bind-to", "numa"]])
        counts = [pick.choice([None, ranks, pick.randint(1, ranks)])]
        return Line([*flags, "--hostfile", "hosts", *binding], counts, bool(binding) and version == 5, files)
    cores = pick.sample(range(0, 16, 2), ranks)
    slots = [
        pick.choice([f"{n}", f"{n}-{n + 1}", f"{n // 8}:{n % 8}", f"{n // 8}:{n % 8}-{n % 8 + 1}"])
        for n in cores
    ]
    rows = [f"rank {rank}={pick.choice(hosts)} slot={slot}\n" for rank, slot in enumerate(slots)]
    pick.shuffle(rows)
    flags = ["--rankfile", "ranks"] if version == 4 else ["--map-by", "rankfile:file=ranks"]
    listed = ",".join(f"{host}:8" for host in hosts)
    return Line([*flags, "-H", listed], [pick.choice([None, ranks])], True, {"ranks": "".join(rows)})


def open_mpi_line(seed, version):
    pick = random.Random(seed)
    hosts, files = pick.sample(HOSTS, pick.randint(1, 3)), {}
    if pick.random() < 0.08:
        return explicit_open_mpi_line(pick, version, hosts)
    flags, slots = open_mpi_hosts(pick, hosts, files)
    pattern = f"ppr:{pick.randint(1, 4)}:{pick.choice(['node', 'node', 'socket', 'numa'])}"
    map_by = pick.choice(["", "", "slot", "node", pattern, pattern, pick.choice(PARTS), pick.choice(PARTS)])
    bind_to = pick.choice(["", "none", "core", "core", *PARTS, "hwthread"])
    binds = bind_to not in ("", "none") or (not bind_to and map_by.rpartition(":")[2] in PARTS)
    if map_by in PARTS and pick.random() < 0.25:
        map_by += ":span"
        binds &= version == 5 or bool(bind_to)
    if map_by and bind_to in ("", "core") and pick.random() < 0.35:
        map_by, binds = f"{map_by}:PE={pick.choice([2, 2, 3, 4])}", True
    if not map_by and not bind_to and pick.random() < 0.5:
        flags += ["--cpu-set", pick.choice(["0-7", "2,3,8,9", "4-11"])]
        binds = True
    if not map_by and pick.random() < 0.15:
        flags += ["-npernode", str(pick.randint(1, 3))]
    orders = ["slot", "node", *(["fill", "span"] if version == 5 else ["core", "socket", "numa"])]
    rank_by = pick.choice(orders) if pick.random() < 0.2 else ""
    for flag, value in (("--map-by", map_by), ("--rank-by", rank_by), ("--bind-to", bind_to)):
        flags += [flag, value] * bool(value)
    if bind_to != "core" and pick.random() < 0.08:
        flags.append("--use-hwthread-cpus")
    if pick.random() < 0.15:
        flags.append("--oversubscribe")
        slots += pick.randint(1, 4)
        binds &= bool(bind_to) or "PE=" in map_by  # Open MPI then drops a binding that it would have derived
    return Line(flags, counts_of(pick, slots), binds, files)


def hydra_line(seed):
    pick = random.Random(seed)
    entries = [pick.choice(HOSTS) for _ in range(pick.randint(1, 4))]
    entries = [host + pick.choice(["", f":{pick.randint(1, 4)}"]) for host in entries]
    files = {"hosts": "\n".join(entries) + "\n"} if pick.random() < 0.5 else {}
    flags = ["-f", "hosts"] if files else ["-hosts", ",".join(entries)]
    flags += ["-ppn", str(pick.randint(1, 8))] * (pick.random() < 0.4)
    parts = [pick.choice([*PARTS, "hwthread"]) + pick.choice(["", "", ":2"]) for _ in range(2)]
    bind_to = pick.choice(["", "none", "rr", "user:0+2,1+4,3", "user:4-7,8", *[parts[0]] * 6])
    flags += ["-bind-to", bind_to] * bool(bind_to)
    flags += ["-map-by", parts[1]] * (bind_to == parts[0] and pick.random() < 0.4)
    return Line(flags, counts_of(pick, 12), bind_to not in ("", "none"), files)


def cpus_in(text):
    spans = [part.split("-") for part in text.split(",")]
    return [cpu for span in spans for cpu in range(int(span[0]), int(span[-1]) + 1)]


def marked(marks, mark):
    return [cpu for cpu, each in enumerate(marks) if each == mark]


# Open MPI 4's dry run leaves bindings out, so it really starts these ranks, with note_binding.c preloaded.
OPEN_MPI_4_RANK = [
    "sh",
    "-c",
    'echo rank $PMIX_RANK $(hostname) $(cat "$BINDINGS/$$" 2>/dev/null || echo 0) >>"$BINDINGS/ranks"',
]
OPEN_MPI_4_SSH = '#!/bin/sh\nhost=$1; shift\nexec unshare --uts sh -c "hostname $host; $*"\n'


def known(host):
    return host if host in HOSTS else "localhost"


def placement_by_open_mpi_4(shown):
    ranks = sorted(
        (int(rank), host, int(mask)) for rank, host, mask in re.findall(r"rank (\d+) (\S+) (\d+)", shown)
    )
    return [(known(host), marked(f"{mask:b}"[::-1], "1") or ALL_CPUS) for _, host, mask in ranks]


def placement_by_open_mpi_5(shown):
    ranks, host = {}, ""
    for row in shown.splitlines():
        if found := re.search(r"Data for node: (\S+)", row):
            host = known(found[1])
        if found := re.search(r"Process rank: (\d+) Bound: (.*)", row):
            cpus = []
            for kind, ids in re.findall(r"\[(core|hwt):L([\d,-]+)\]", found[2]):
                cpus += cpus_in(ids) if kind == "hwt" else [2 * n + k for n in cpus_in(ids) for k in (0, 1)]
            ranks[int(found[1])] = (host, cpus or ALL_CPUS)
    return [ranks[rank] for rank in sorted(ranks)]


# Hydra has no dry run, so it forks these ranks, and says what it would bind each local rank to.
HYDRA_RANK = [
    "sh",
    "-c",
    "echo rank $PMI_RANK $MPI_LOCALRANKID $MPIR_CVAR_CH3_INTERFACE_HOSTNAME$PMI_HOSTNAME",
]


def placement_by_hydra(shown):
    cpus = {
        n: marked(bits.replace(" ", ""), "1")
        for n, bits in re.findall(r"process (\d+) binding: ([01 ]+)", shown)
    }
    ranks = sorted(
        (int(rank), local, host) for rank, local, host in re.findall(r"rank (\d+) (\d+) (\w)", shown)
    )
    return [(host, cpus.get(local, ALL_CPUS)) for _, local, host in ranks]


def placement_by_rankrun(shown):
    ranks = sorted(json.loads(shown)["ranks"], key=lambda rank: rank["rank"])
    return [(known(rank["host"]), cpus_in(rank["cpus"])) for rank in ranks]


def brief(placement):
    return " ".join(
        each if isinstance(each, str) else f"{each[0]}:{each[1][0]}-{each[1][-1]}" for each in placement
    )
