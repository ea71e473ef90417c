"""Python runs this before the program of a rank under --warm-restart, since its folder leads PYTHONPATH.

In a rank, it logs what the program imports. In a waiting interpreter, it calls rankrun_standby.py first, and
so returns only once that interpreter has become a rank. Either way, Python itself then reads and runs the
program, and this folder, its modules and its variables are gone by then.

The log is a list of records, each of three fields that end in a zero byte:

    import  NAME  FILE     a module is about to be imported; FILE is given for top-level ones
    set     NAME  DIGEST   a variable has changed since the last import
    file    PATH  DIGEST   one of the user's own files is about to run
    state   NAME  DIGESTS  the interpreter's settings as the program itself imports that module

This file imports only modules that Python has loaded already, so that none of the user's is shadowed.
"""

from __future__ import annotations

import _imp
import _signal  # type: ignore[import]
import os
import sys
from _frozen_importlib_external import PathFinder  # type: ignore[import]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

FOLDER = os.path.dirname(__file__)


def digest(data: bytes | None) -> str:
    return "" if data is None else _imp.source_hash(0, data).hex()


def digest_of_file(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return digest(file.read())
    except OSError:
        return ""


def is_installed(path: str) -> bool:
    return path.startswith(os.path.dirname(os.__file__) + "/") or any(
        folder in path for folder in ("/site-packages/", "/dist-packages/")
    )


def location_of(name: str, path: Sequence[str] | None = None) -> str:
    """Returns "" for a module that is built in, missing, or found by other means than the search path."""
    spec = PathFinder.find_spec(name, path)
    if spec is None:
        return ""
    return str(spec.origin or next(iter(spec.submodule_search_locations), ""))


def is_real_import() -> bool:
    """For a finder: whether the module will be run, and is not just looked for."""
    return sys._getframe(3).f_code.co_name == "_find_and_load_unlocked"


def process_settings() -> dict[str, object]:
    """These differ between processes, so only a change counts."""
    with open("/proc/self/limits", "rb") as limits:
        return {
            "the CPU affinity": os.sched_getaffinity(0),
            "sys.argv": sys.argv[1:],
            "the resource limits": limits.read(),
        }


AT_START = process_settings()


def settings() -> dict[str, str]:
    """Returns digests of what programs set up and imports depend on. Equal settings give equal digests in any
    process."""
    modules: dict[str, Any] = sys.modules.copy()
    logging: Any = modules.get("logging")
    loggers = {"": logging.root, **logging.root.manager.loggerDict} if hasattr(logging, "NullHandler") else {}
    filters = getattr(modules.get("warnings"), "filters", [])
    context = getattr(modules.get("multiprocessing.context"), "_default_context", None)
    torch_dtype = getattr(modules.get("torch._C"), "get_default_dtype", lambda: "torch.float32")
    values = {
        "the working folder": os.readlink("/proc/self/cwd"),
        "sys.stdout or sys.stderr": (sys.stdout is sys.__stdout__, sys.stderr is sys.__stderr__),
        "sys.modules": sorted(name for name, module in modules.items() if module is None),
        "which warnings are errors": [each for each in filters if each[0] == "error"],
        "the warning filters": filters,
        "torch's default dtype": str(torch_dtype()),
        "the start method of multiprocessing": context and context.get_start_method(allow_none=True),
        "the recursion limit": sys.getrecursionlimit(),
        "sys.excepthook": getattr(sys.excepthook, "__qualname__", ""),
        **{name: value == AT_START[name] for name, value in process_settings().items()},
        "the signal handlers": [
            getattr(h, "__qualname__", callable(h)) for h in map(_signal.getsignal, range(1, 32))
        ],
        "logging": (
            len(getattr(logging, "_handlerList", "")),
            sorted(
                (name, each.level, each.propagate, each.disabled, len(each.handlers))
                for name, each in loggers.items()
                if hasattr(each, "level")
            ),
        ),
    }
    return {name: digest(os.fsencode(repr(value))) for name, value in values.items()}


def is_inside_installed_import(own_packages: set[str]) -> bool:
    frame = sys._getframe(1)
    while frame.f_back:
        code, module, frame = frame.f_code, str(frame.f_globals.get("__name__")), frame.f_back
        if module.partition(".")[0] in own_packages:
            continue
        is_imported = code.co_name == "<module>" and frame.f_code.co_name == "_call_with_frames_removed"
        if is_imported and (code.co_filename.startswith("<frozen") or is_installed(code.co_filename)):
            return True
    return False


def text_of(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""


def command_line() -> list[str]:
    return text_of("/proc/self/cmdline").split("\0")[:-1]


def main_script() -> str:
    return "" if sys.argv[0] in ("", "-", "-c", "-m") else sys.argv[0]


def main_package() -> str:
    """Returns the package of `python -m`, or that of a command which pip has made for an entry point."""
    if sys.argv[0] == "-m":
        word = command_line()[-len(sys.argv)]
        return (word.partition("m")[2] if word.startswith("-") else word).partition(".")[0]
    text = text_of(main_script())
    for words in map(str.split, text.splitlines() if text.count("\n") < 16 else []):
        if len(words) == 4 and words[0] == "from" and f"sys.exit({words[3]}(" in text:
            return words[1].partition(".")[0]
    return ""


def own_installed_packages() -> set[str]:
    """The main package, and those that were installed from a local folder, are the user's own code."""
    packages = {main_package()}
    for folder in filter(os.path.isdir, (path for path in sys.path if "-packages" in path)):
        for about in (f"{folder}/{name}/" for name in os.listdir(folder) if name.endswith(".dist-info")):
            # conda's packages still name the folder in which they were built.
            if '"dir_info"' in text_of(about + "direct_url.json") and "conda" not in text_of(
                about + "INSTALLER"
            ):
                files = text_of(about + "RECORD").splitlines()
                packages.update(file.partition("/")[0].partition(".")[0] for file in files)
    return packages


class Recorder:
    """A finder that finds nothing, and writes the log."""

    def __init__(self, log: str, inherited: Sequence[tuple[str, ...]]) -> None:
        self.log, self.pid = log, os.getpid()
        self.written: set[tuple[str, ...]] = set()
        self.variables = dict(os.environb)
        self.own_packages = own_installed_packages()
        script = [os.path.abspath(main_script())] if main_script() else []
        self.write([*inherited, *(("file", path, digest_of_file(path)) for path in script)])

    def write(self, records: Sequence[tuple[str, ...]]) -> None:
        text = "".join(f"{field}\0" for record in records if record not in self.written for field in record)
        self.written.update(records)
        try:
            with open(self.log, "ab") as log:
                log.write(os.fsencode(text))
        except OSError:
            self.pid = 0  # the launcher says so at the restart

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> None:
        if os.getpid() != self.pid:
            return
        records = []
        now = os.environb._data  # type: ignore[attr-defined]
        if now != self.variables:
            before, self.variables = self.variables, dict(now)
            changed = {key for key, _ in before.items() ^ self.variables.items()}
            records += [("set", os.fsdecode(key), digest(self.variables.get(key))) for key in changed]
        package = name.partition(".")[0]
        location = location_of(name, path) if name == package or package in self.own_packages else ""
        if location and not is_installed(location):
            self.own_packages.add(package)
        if location and package in self.own_packages:
            records.append(("file", os.path.abspath(location), digest_of_file(location)))
        if is_real_import():
            if not is_inside_installed_import(self.own_packages):
                records.append(("state", name, " ".join(settings().values())))
            records.append(("import", name, location))
        self.write(records)

    def invalidate_caches(self) -> None:
        pass


def take_hook_variables() -> str:
    """Gives PYTHONPATH the user's value again, and returns the path of the log."""
    del os.environ["PYTHONPATH"]
    if "RANKRUN_WARM_PYTHONPATH" in os.environ:
        os.environ["PYTHONPATH"] = os.environ.pop("RANKRUN_WARM_PYTHONPATH")
    return os.environ.pop("RANKRUN_WARM_LOG", "")


def run_other_sitecustomize() -> None:
    """Runs the module that this one has hidden. site.py expects to find some module of this name."""
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


def start() -> None:
    standby = None
    if "RANKRUN_WARM_ROOM" in os.environ:
        # If anything went wrong here, Python would go on and run the user's program.
        try:
            from rankrun_standby import Standby

            standby = Standby()
        except BaseException as error:
            try:
                os.write(19, f"stop its waiting interpreter failed with {error!r}".encode())
            finally:
                os._exit(1)
        del sys.modules["rankrun_standby"], sys.modules["rankrun_reads"]
    sys.path.remove(FOLDER)
    sys.path_importer_cache.pop(FOLDER, None)
    log = take_hook_variables()
    records: Sequence[tuple[str, ...]] = []
    if standby and not is_installed(location_of(__name__) or os.__file__):
        standby.give_up("a sitecustomize.py of your own would run early")
    try:
        run_other_sitecustomize()
    finally:
        if standby:
            try:
                records = standby.wait()
                log = take_hook_variables()
                AT_START.update(process_settings())
                standby.close_gate()
            except BaseException as error:
                standby.give_up(f"its waiting interpreter failed with {error!r}")
        sys.meta_path.insert(0, Recorder(log, records))


start()
