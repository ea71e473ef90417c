"""An interpreter that imports what a rank has imported, and then waits to become that rank's successor.

It talks to its launcher (standby.cpp) on the descriptor that later becomes PMI_FD. Each order is a file of
fields that end in a zero byte, of which the first names the order:

    begin     LIMIT FORBIDDEN CHANGE...   comes with the rank's log, and three empty files
    import                                the log has grown
    run       GROUP CHANGE...             comes with the rank's stdin, stdout, stderr and PMI socket

A CHANGE is NAME=VALUE, or NAME to unset a variable.

It answers "at N MODULE" before it imports the log's Nth record, and "ready" once it has caught up. If an
import does something that a later process could not take over, it says "stop WHY" and exits, and the launcher
starts another with N as its LIMIT. The imports before that are a prefix of what a cold start would do. If
"run" shows that they are out of date, it says "cold WHY", and executes Python afresh.

A program may set a variable in one attempt that it did not set in the last. So the preloaded packages stay
out of sys.modules, behind a gate, until the program imports one of them.
"""

from __future__ import annotations

import _signal  # type: ignore[import]
import _socket
import _thread
import fcntl
import os
import sys
import time

from rankrun_reads import WatchedFiles, WatchedVariables, file_time
from sitecustomize import (
    command_line,
    digest,
    digest_of_file,
    is_installed,
    is_real_import,
    location_of,
    main_script,
    own_installed_packages,
    settings,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any, NoReturn

CHANNEL = 19
TIOCNOTTY = 0x5422

# A GPU runtime reads one of these as it starts. Python's own reads of them are harmless.
READ_BY_GPU_RUNTIMES = "CUDA_VISIBLE_DEVICES HIP_VISIBLE_DEVICES ROCR_VISIBLE_DEVICES"
# If the program has changed one of these settings, an import is harmless unless it changes it too, or prints.
# Whether an import depends on one of the other settings cannot be seen.
SEEN_WHEN_USED = (
    "the warning filters",
    "the signal handlers",
    "logging",
    "the resource limits",
    "the recursion limit",
    "sys.excepthook",
    "the start method of multiprocessing",
)


def fields_of(descriptor: int) -> list[str]:
    return os.fsdecode(os.pread(descriptor, os.fstat(descriptor).st_size, 0)).split("\0")[:-1]


def package_of(name: str) -> str:
    return name.partition(".")[0]


def apply(changes: Sequence[str], environment: Any) -> None:
    for change in changes:
        name, equals, value = change.partition("=")
        if equals:
            environment[name] = value
        else:
            environment.pop(name, None)


def random_states() -> dict[str, bytes]:
    """Those of the generators that a program may have seeded."""
    readers: dict[str, Any] = {
        "random": lambda module: module.getstate(),
        "numpy.random": lambda module: (module.get_state()[1].tobytes(), module.get_state()[2]),
        "torch": lambda module: module.get_rng_state().tolist(),
    }
    return {
        name: repr(read(sys.modules[name])).encode() for name, read in readers.items() if name in sys.modules
    }


def await_store() -> None:
    """Gives rankrun's server for torch's store a moment. If torch comes early, it sleeps for a long time."""
    for _ in range(40):
        probe = _socket.socket()
        probe.settimeout(0.2)
        try:
            probe.connect((os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])))
            return
        except ConnectionRefusedError:
            time.sleep(0.005)
        except OSError:
            return
        finally:
            probe.close()


def await_rank_0() -> None:
    """The same for the store that rank 0 opens on this host. The port may be the program's own, so nothing
    may connect to it."""
    ending = f":{int(os.environ['MASTER_PORT']):04X}"
    deadline = time.monotonic() + 0.2
    while time.monotonic() < deadline:
        for table in filter(os.path.exists, ("/proc/net/tcp6", "/proc/net/tcp")):
            with open(table) as lines:
                for _, local, _, state, *_ in map(str.split, lines):
                    if state == "0A" and local.endswith(ending):
                        return
                    if state not in ("st", "0A"):
                        break  # the listening sockets come first
        time.sleep(0.002)


def process_field(number: int) -> int:
    """Numbered as in proc(5)."""
    with open("/proc/self/stat", "rb") as file:
        return int(file.read().rpartition(b")")[2].split()[number - 3])


def reopen(stream: Any, number: int) -> None:
    """Makes a standard stream look at its descriptor again. Imports may hold the object, so it must stay."""
    buffer = raw = open(number, "wb" if number else "rb", buffering=0, closefd=False)  # noqa: SIM115
    raw.name = stream.name
    if hasattr(stream.buffer, "raw"):
        buffer = stream.buffer
        type(buffer).__init__(buffer, raw)  # type: ignore[arg-type]
    by_line = not stream.write_through and (number == 2 or raw.isatty())
    stream.__init__(buffer, stream.encoding, stream.errors, "\n", by_line, stream.write_through)


def holds_a_gpu() -> bool:
    paths = (os.path.realpath(f"/proc/self/fd/{name}") for name in os.listdir("/proc/self/fd"))
    return any(path.startswith(("/dev/nvidia", "/dev/kfd")) for path in paths)


class Standby:
    def __init__(self) -> None:
        self.channel = _socket.socket(fileno=CHANNEL)
        os.set_inheritable(CHANNEL, False)
        self.room = len(os.environ.pop("RANKRUN_WARM_ROOM"))
        self.command = command_line()
        (_, limit, forbidden, *changes), (self.log, self.native_reads, *output) = self.receive()
        apply(changes, os.environ)
        self.limit, self.forbidden = int(limit), forbidden.split()
        self.records: list[tuple[str, ...]] = []
        self.done = 0
        self.own_packages = own_installed_packages()
        self.locations: dict[str, str] = {}
        self.set_by_program: dict[str, str] = {}
        self.reads: dict[str, str] = {}  # by variable, the last module whose import has read it
        self.module, self.was_scanned = "", False
        self.output = dict(enumerate(output, 1))
        for stream, descriptor in self.output.items():
            os.dup2(descriptor, stream)
        self.first = os.path.dirname(os.path.realpath(main_script())) if main_script() else os.getcwd()
        self.settings_of_rank: list[str] = []
        self.writes: set[str] = set()
        # The settings that the program changes before a preloaded import.
        self.changed_in_log: set[str] = set()
        self.file_times: dict[str, int] = {}
        self.hidden: dict[str, ModuleType] = {}

    def receive(self) -> tuple[list[str], list[int]]:
        """Returns the next order's fields, and the descriptors that came with it."""
        batches = []
        for _ in range(2):
            _, rights, _, _ = self.channel.recvmsg(1, _socket.CMSG_SPACE(16), _socket.MSG_CMSG_CLOEXEC)
            if not rights:
                os._exit(0)
            batches.append(list(memoryview(rights[0][2]).cast("i")))
        fields = fields_of(batches[0][0])
        os.close(batches[0][0])
        return fields, batches[1]

    def tell(self, text: str) -> None:
        self.channel.send(os.fsencode(text)[:1000])

    def give_up(self, why: str) -> NoReturn:
        try:
            if self.channel.fileno() < 0:  # it is a rank already
                os.write(2, f"rankrun: this rank starts cold, since {why}\n".encode())
                self.start_cold()
            self.tell(f"stop {why}")
        finally:
            os._exit(1)

    def wait(self) -> Sequence[tuple[str, ...]]:
        """Returns the records of the log, once this process is a rank."""
        self.pristine, self.folder = dict(os.environ), os.getcwd()
        self.at_start = set(sys.modules) - {"_socket", "fcntl"}
        self.file_times = {path: file_time(path) for path in sys.path if is_installed(path + "/")}
        self.files = WatchedFiles(self.file_times, self.give_up)
        while True:
            self.preload()
            # Slurm sends the signals that are meant for the program to every process.
            handlers = {n: _signal.getsignal(n) for n in (_signal.SIGUSR1, _signal.SIGUSR2)}
            for number in handlers:
                _signal.signal(number, _signal.SIG_IGN)
            self.tell(f"ready {len(sys.modules)}")
            (order, *arguments), descriptors = self.receive()
            for number, handler in handlers.items():
                _signal.signal(number, _signal.SIG_DFL if handler is None else handler)
            if order == "run":
                self.become_rank(int(arguments[0]), arguments[1:], descriptors)
                return self.records
            os.close(descriptors[0])

    def note_read(self, name: str) -> None:
        if any(name == each or (each[-1] == "*" and name.startswith(each[:-1])) for each in self.forbidden):
            self.give_up(f"it reads {name}")
        if name in self.set_by_program:
            self.give_up(f"it reads {name}, which the program has changed")
        self.reads[name] = self.module

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> Any:
        if self.hidden:
            return self.spec_of_hidden(name) if name in self.hidden and is_real_import() else None
        if name in self.own_packages:
            self.give_up(f"it looks for your own module {name}")
        if "." not in name:
            found = location_of(name)
            if found != self.locations.get(name, found) or not self.is_safe(name, found):
                self.give_up(f"it looks for {name}, which is not an installed module")
        return None

    def invalidate_caches(self) -> None:
        pass

    def is_safe(self, name: str, location: str) -> bool:
        """A package that is installed for editing is found by a finder of its own."""
        for finder in sys.meta_path if not location else []:
            spec = None if finder is self else finder.find_spec(name, None)
            if spec and spec.has_location:
                return is_installed(str(spec.origin))
        return not location or is_installed(location)

    def read_log(self) -> None:
        fields = fields_of(self.log)
        self.records = [tuple(fields[at : at + 3]) for at in range(0, len(fields) - 2, 3)]
        for kind, name, location in self.records:
            if kind == "import" and "." not in name:
                self.locations.setdefault(name, location)
                if location and not is_installed(location):
                    self.own_packages.add(name)

    def preload(self) -> None:
        self.read_log()
        sys.meta_path.insert(0, self)
        sys.path.insert(0, self.first)  # as Python will do
        while self.done < min(len(self.records), self.limit):
            kind, name, value = self.records[self.done]
            if kind == "set":
                self.set_by_program[name] = value
            elif kind == "state":
                self.settings_of_rank = value.split()
            elif kind == "import" and name not in sys.modules and package_of(name) not in self.own_packages:
                self.load(name)
                self.settings_of_rank = []  # they were those before this import
            self.done += 1
        sys.path.remove(self.first)
        sys.meta_path.remove(self)
        for module in list(sys.modules.values()):
            path = (
                object.__getattribute__(module, "__dict__").get("__file__")
                if isinstance(module, type(sys))
                else None
            )
            if isinstance(path, str) and path not in self.file_times:
                self.file_times[path] = file_time(path)

    def load(self, name: str) -> None:
        if name == package_of(name) and not self.locations[name] and not self.is_safe(name, ""):
            self.own_packages.add(name)
            return
        # A change that an installed module made has been made here too.
        self.set_by_program = {
            key: value
            for key, value in self.set_by_program.items()
            if digest(os.environb.get(os.fsencode(key))) != value
        }
        self.module = name
        self.tell(f"at {self.done} {name}")
        if package_of(name) not in sys.modules and package_of(name) not in self.locations:
            self.give_up("the program loads that package by other means than an import")
        before, variables_before, randoms = settings(), dict(os.environ), random_states()
        changed = [key for key, value in zip(before, self.settings_of_rank) if before[key] != value]  # noqa: B905
        for setting in set(changed) - set(SEEN_WHEN_USED):
            self.give_up(f"the program has changed {setting} before it")
        self.changed_in_log.update(changed)
        printed, childrens_faults = self.printed(), process_field(11)
        os.putenv(
            "RANKRUN_WARM_WATCH", " ".join([str(self.native_reads), READ_BY_GPU_RUNTIMES, *self.forbidden])
        )
        with WatchedVariables(self.note_read, self.set_by_program) as variables, self.files:
            try:  # noqa: SIM105
                __import__(name)
            except Exception:
                pass  # the rank met the same error, and will meet it again
        self.was_scanned |= variables.was_scanned
        os.unsetenv("RANKRUN_WARM_WATCH")
        for variable in set(fields_of(self.native_reads)):
            self.note_read(variable)
        os.ftruncate(self.native_reads, 0)
        os.lseek(self.native_reads, 0, os.SEEK_SET)
        after = settings()
        for setting in changed:
            if after[setting] != before[setting] or self.printed() != printed:
                self.give_up(f"the program has changed {setting} before it")
        for variable, _ in variables_before.items() ^ os.environ.items():
            self.writes.add(variable)
            if variable in self.set_by_program:
                self.give_up(f"it sets {variable}, which the program has changed")
        if not randoms.items() <= random_states().items():
            self.give_up("it draws random numbers")
        if process_field(11) != childrens_faults and not variables.ran_ldconfig:
            self.give_up("it runs a command")
        if holds_a_gpu():
            self.give_up("it opens a GPU")
        if _thread._count():
            self.give_up("it starts a thread")

    def printed(self) -> int:
        sys.stdout.flush()
        return sum(os.fstat(file).st_size for file in self.output.values())

    def why_out_of_date(self, changes: Sequence[str]) -> str:
        for change in changes:
            name = change.partition("=")[0]
            if name in self.reads and name != "PYTHONPATH":
                return f"importing {self.reads[name]} has read {name}, which differs now"
        for kind, path, content in self.records:
            if kind == "file" and digest_of_file(path) != content:
                return f"{path} has changed"
        for path, modified in self.file_times.items():
            if file_time(path) != modified:
                return f"{path} has changed"
        for name in {package_of(name) for name in sys.modules.keys() - self.at_start}:
            if location_of(name, [self.first]).endswith((".py", ".so")):
                return f"{self.first} has a module named like the installed {name}"
        return ""

    def become_rank(self, group: int, changes: Sequence[str], descriptors: Sequence[int]) -> None:
        why = self.why_out_of_date(changes)
        if why:
            self.tell(f"cold {why}")
        self.channel.close()
        sys.stdout.flush()
        sys.stderr.flush()
        for number, descriptor in zip((0, 1, 2, CHANNEL), descriptors):  # noqa: B905
            os.dup2(descriptor, number)
        for descriptor in *descriptors, self.log, self.native_reads:
            os.close(descriptor)
        self.take_terminal(group)
        self.cold_variables = dict(self.pristine)
        apply(changes, self.cold_variables)
        if why:
            self.start_cold()
        # What the imports have set takes effect at the gate.
        self.set_by_imports = [
            f"{name}={os.environ[name]}" if name in os.environ else name for name in self.writes
        ]
        apply(
            [f"{name}={self.pristine[name]}" if name in self.pristine else name for name in self.writes],
            os.environ,
        )
        apply(changes, os.environ)
        self.show_variables()
        for number, stream in enumerate((sys.__stdin__, sys.__stdout__, sys.__stderr__)):
            reopen(stream, number)
        self.input_position = os.lseek(0, 0, os.SEEK_CUR) if sys.stdin.seekable() else None
        is_rank = len(descriptors) > 3  # and not the server
        is_beside_rank_0 = os.environ.get("GROUP_RANK") == "0" and os.environ.get("RANK") != "0"
        if is_rank and os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True":
            await_store()
        elif is_beside_rank_0 and "torch" in sys.modules and os.environ.get("MASTER_PORT", "").isdigit():
            await_rank_0()

    def start_cold(self) -> NoReturn:
        os.execve(sys.executable, self.command, self.cold_variables)

    @staticmethod
    def take_terminal(group: int) -> None:
        """Joins the foreground group to read the terminal, or else gives the terminal up."""
        if group:
            os.setpgid(0, group)
            return
        try:
            with open("/dev/tty", "rb", buffering=0) as terminal:
                fcntl.ioctl(terminal, TIOCNOTTY)
        except OSError:
            pass

    def show_variables(self) -> None:
        """Puts the rank's variables into /proc/PID/environ, by which rankrun-info and others know a rank."""
        with open("/proc/self/environ", "rb") as file:
            block = file.read()

        present = {entry.partition(b"=")[0] for entry in block.split(b"\0")}
        entries = [name + b"=" + value + b"\0" for name, value in os.environb.items() if name not in present]
        text = b""
        for entry in sorted(entries, key=len):
            text += entry if len(text) + len(entry) <= self.room else b""
        with open("/proc/self/mem", "r+b", buffering=0) as memory:
            memory.seek(process_field(50) + block.index(b"RANKRUN_WARM_ROOM="))
            memory.write(text.ljust(self.room + len("RANKRUN_WARM_ROOM="), b"\0"))

    def close_gate(self) -> None:
        def is_third_party(name: str) -> bool:
            spec = getattr(sys.modules.get(name), "__spec__", None)
            place = str(spec and (spec.origin or spec.submodule_search_locations))
            return name not in self.at_start and "-packages/" in place

        packages = set(filter(is_third_party, {package_of(name) for name in sys.modules}))
        self.hidden = {
            name: sys.modules.pop(name) for name in list(sys.modules) if package_of(name) in packages
        }
        self.reads = {name: module for name, module in self.reads.items() if package_of(module) in packages}
        self.at_gate, self.settings_at_gate = dict(os.environ), settings()
        if self.hidden:
            sys.meta_path.insert(0, self)
        else:
            self.take_effect()

    def spec_of_hidden(self, name: str) -> ModuleSpec:
        real = self.hidden[name].__spec__
        assert real
        return type(real)(name, self, origin=real.origin)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        pass

    def exec_module(self, placeholder: ModuleType) -> None:
        """Opens the gate. The import then returns what it finds in sys.modules."""
        del sys.modules[placeholder.__name__]
        change = self.unforeseen_change(placeholder.__name__)
        if change:
            sys.__stdout__.flush()
            why = f"its program has changed {change} before it imported {placeholder.__name__}"
            os.write(2, f"rankrun: this rank starts over cold, since {why}\n".encode())
            os.chdir(self.folder)
            if self.input_position is not None:
                os.lseek(0, self.input_position, os.SEEK_SET)
            self.start_cold()
        sys.modules.update(self.hidden)
        sys.meta_path.remove(self)
        self.take_effect()

    def unforeseen_change(self, name: str) -> str:
        """Returns what the program has changed although it did not do so in the attempt that was logged."""
        expected = {variable for kind, variable, _ in self.records if kind == "set"}
        for variable, _ in self.at_gate.items() ^ os.environ.items():
            if (
                variable in self.reads
                or variable in self.writes
                or (self.was_scanned and variable not in expected)
            ):
                return variable
        for setting, value in settings().items():
            if value != self.settings_at_gate[setting] and setting not in self.changed_in_log:
                return setting
        if self.hidden.keys() & sys.modules.keys():
            return "sys.modules"
        return "sys.path" if location_of(name) != self.locations.get(name, location_of(name)) else ""

    def take_effect(self) -> None:
        """Sets the variables that the imports have set, and prints what they have printed."""
        apply(self.set_by_imports, os.environ)
        logging: Any = sys.modules.get("logging")
        if logging:  # relativeCreated counts from here
            logging._startTime = time.time_ns() if isinstance(logging._startTime, int) else time.time()
        sys.stdout.flush()
        for stream, file in self.output.items():
            os.write(stream, os.pread(file, os.fstat(file).st_size, 0))
            os.close(file)
