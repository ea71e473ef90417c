"""Starts bootstrap-participant as the ranks of a job, with no launcher."""

import shutil

from harness import free_port, json_lines, require

PARTICIPANT = "bootstrap-participant"
ERROR, TIMEOUT, INTERRUPTED = 2, 3, 4  # its exit codes
CONFORMANCE = ["gather", "large", "keys", "rounds", "misuse", "again", "gather"]
TOKEN = {"RANKRUN_TOKEN": "correct-horse-battery-staple"}


def mpirun():
    return [require(shutil.which("mpirun.openmpi"), "Open MPI"), "--oversubscribe"]


def assert_one_job(output, backend, size):
    lines = sorted(json_lines(output), key=lambda line: line["rank"])
    assert lines == [{"backend": backend, "rank": rank, "size": size} for rank in range(size)]


class ByHand:
    """A meeting place of the file or env backend."""

    def __init__(self, shell, backend):
        self.shell, self.backend = shell, backend
        self.folder, self.port = shell.folder / "meet", free_port()
        self.env = {
            "file": {"RANKRUN_COORD_DIR": self.folder},
            "env": {"RANKRUN_ADDR": f"127.0.0.1:{self.port}"},
        }[backend]

    def start(self, rank, size, *words, env=None, **options):
        variables = self.env | {"RANKRUN_RANK": rank, "RANKRUN_NRANKS": size} | (env or {})
        return self.shell.start(PARTICIPANT, *words, env=variables, **options)

    def start_all(self, size, *words, env=None):
        return [self.start(rank, size, *words, env=env) for rank in reversed(range(size))][::-1]

    def succeed(self, ranks):
        assert_one_job("".join(rank.finish().out for rank in ranks), self.backend, len(ranks))

    def seats(self):
        return sorted(path.name for path in self.folder.glob("*/seats/*"))
