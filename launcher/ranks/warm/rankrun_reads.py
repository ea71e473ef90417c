"""Sees which variables and files the Python code of an import uses.

Many libraries go through all of os.environ, or copy it, and then use a few entries. So a variable that
comes by in such a scan counts as read only if its value is used, or is still held when the import has ended.
"""

from __future__ import annotations

import os
import sys
from _weakref import ref

from sitecustomize import is_installed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator
    from typing import Any


class ScannedText(str):
    """A value from a scan. It calls `on_use` whenever something looks at it."""

    on_use: Callable[[], None]

    def __getattribute__(self, name: str) -> Any:
        if name in vars(str) and not name.startswith("_"):
            self.on_use()
        return super().__getattribute__(name)

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return str, (str.__str__(self),)


def report_use_by(operator: str, action: Callable[..., object]) -> None:
    def method(self: ScannedText, *arguments: object) -> object:
        self.on_use()
        return action(str.__str__(self), *arguments)

    setattr(ScannedText, f"__{operator}__", method)


for each in "add contains eq format getitem hash iter len mod ne repr str".split():  # noqa: SIM905
    report_use_by(each, getattr(str, f"__{each}__"))
report_use_by("int", int)
report_use_by("float", float)
report_use_by("radd", lambda text, other: other + text)


class ScannedBytes(bytes):
    text: ScannedText

    def decode(self, *_: object) -> str:
        return self.text


class WatchedVariables(dict):  # type: ignore[type-arg]
    """Takes the place of the dictionary inside os.environ, for as long as its `with` block lasts."""

    def __init__(self, on_read: Callable[[str], None], unset: Iterable[str]) -> None:
        """A scan also yields the names in `unset`, since a cold start would have those."""
        super().__init__(os.environb._data)  # type: ignore[attr-defined]
        self.on_read, self.unset = on_read, unset
        self.ahead: list[bytes] = []  # the keys that the latest scan has yet to fetch, last first
        self.given: list[ref[ScannedText]] = []
        self.is_for_command = self.was_scanned = self.ran_ldconfig = False

    def __enter__(self) -> WatchedVariables:  # noqa: PYI034
        os.environ._data = os.environb._data = self  # type: ignore[attr-defined]
        return self

    def __exit__(self, *_: object) -> None:
        os.environ._data = os.environb._data = dict(self.items())  # type: ignore[attr-defined]
        for held in self.given:
            text = held()
            if text is not None:
                text.on_use()
        self.on_read = lambda name: None

    def __iter__(self) -> Iterator[bytes]:
        # To find a library, ctypes runs ldconfig with a copy of the variables.
        frame: Any = sys._getframe(1)
        while frame.f_back and frame.f_globals.get("__name__") in (
            "os",
            "collections.abc",
            "_collections_abc",
        ):
            frame = frame.f_back
        self.is_for_command = frame.f_globals.get("__name__") == "ctypes.util"
        self.was_scanned |= not self.is_for_command
        self.ran_ldconfig |= self.is_for_command
        keys = [*self.keys(), *(key for key in map(os.fsencode, self.unset) if key not in self)]
        self.ahead = keys[::-1]
        return iter(keys)

    def __getitem__(self, key: bytes) -> Any:
        name = os.fsdecode(key)
        if self.ahead[-1:] != [key]:
            self.on_read(name)
            return super().__getitem__(key)
        value = self.get(self.ahead.pop(), b"")
        if self.is_for_command:
            return value
        scanned = ScannedBytes(value)
        scanned.text = ScannedText(os.fsdecode(value))
        scanned.text.on_use = lambda: self.on_read(name)
        self.given.append(ref(scanned.text))
        return scanned


def file_time(path: str) -> int:
    return os.stat(path).st_mtime_ns if os.path.exists(path) else 0


class WatchedFiles:
    """For as long as its `with` block lasts, notes the times of the user's files and folders that are read.

    It calls `refuse` before a file is emptied, removed or replaced, since the running rank may be using it.
    """

    def __init__(self, times: dict[str, int], refuse: Callable[[str], None]) -> None:
        self.times, self.refuse = times, refuse
        self.made: tuple[str, ...] = (
            "/dev/",
            "/proc/",
            "/sys/",
        )  # and whatever the imports have made for themselves
        self.events: tuple[str, ...] = ()
        sys.addaudithook(
            lambda event, arguments: self.note(event, arguments) if event in self.events else None
        )

    def __enter__(self) -> None:
        self.events = (
            "open",
            "os.listdir",
            "os.scandir",
            "os.remove",
            "os.rename",
            "shutil.rmtree",
            "tempfile.mkdtemp",
        )

    def __exit__(self, *_: object) -> None:
        self.events = ()

    def note(self, event: str, arguments: tuple[Any, ...]) -> None:
        target = arguments[event == "os.rename"]
        if isinstance(target, int) or sys._getframe(2).f_code.co_filename.startswith("<frozen importlib"):
            return
        path = os.path.abspath(os.fsdecode(target or "."))
        flags = arguments[2] if event == "open" else 0
        if event == "tempfile.mkdtemp" or (flags & os.O_CREAT and not os.path.exists(path)):
            self.made += (path,)
        if path.startswith(self.made):
            return
        if flags & os.O_TRUNC or event in ("os.remove", "os.rename", "shutil.rmtree"):
            # A name that is relative to a folder's descriptor comes from rmtree().
            if os.path.exists(path) and (event != "os.remove" or arguments[1] in (None, -1)):
                self.refuse(f"it would overwrite or remove {path}")
        elif not flags & os.O_ACCMODE and not is_installed(path + "/") and path not in sys.path:
            self.times.setdefault(path, file_time(path))
