"""On PYTHONPATH, lets PyTorch's own torchrun start without the rest of PyTorch, which is slow to import.

torchrun is plain Python, apart from its store. This one uses the current folder, which all nodes share.
"""

import contextlib
import os
import sys
import sysconfig
import time
import types
from pathlib import Path

__path__ = [f"{sysconfig.get_path('purelib')}/torch"]


class Store:
    timeout = None

    def __init__(self, host_name="", port=0, *_, **__):
        self.prefix, self.port = "", port or 29514
        os.makedirs("store", exist_ok=True)

    def _file(self, key):
        return Path("store", f"{self.prefix}/{key}".replace("/", "-"))

    @contextlib.contextmanager
    def _locked(self):
        while True:
            with contextlib.suppress(FileExistsError):
                os.mkdir("store/lock")
                break
            time.sleep(0.1)
        yield
        os.rmdir("store/lock")

    def set_timeout(self, _):
        pass

    def set(self, key, value):
        draft = Path("store", os.urandom(8).hex())
        draft.write_bytes(value.encode() if isinstance(value, str) else value)
        draft.replace(self._file(key))

    def check(self, keys):
        return all(self._file(key).exists() for key in keys)

    def wait(self, keys, *_):
        while not self.check(keys):
            time.sleep(0.5)

    def get(self, key):
        self.wait([key])
        return self._file(key).read_bytes()

    def multi_set(self, keys, values):
        for key, value in zip(keys, values, strict=True):
            self.set(key, value)

    def multi_get(self, keys):
        return [self.get(key) for key in keys]

    def add(self, key, amount):
        with self._locked():
            total = amount + (int(self.get(key)) if self.check([key]) else 0)
            self.set(key, str(total))
        return total

    def compare_set(self, key, expected, value):
        expected = expected.encode() if isinstance(expected, str) else expected
        with self._locked():
            if not self.check([key]) or self.get(key) == expected:
                self.set(key, value)
            return self.get(key)


class PrefixStore(Store):
    def __init__(self, prefix, store):
        self.prefix, self.port = f"{store.prefix}/{prefix}", store.port


def provide(name, **members):
    module = sys.modules[f"torch.{name}"] = types.ModuleType(f"torch.{name}")
    vars(module).update(members)
    return module


def nothing(*_, **__):
    return None


multiprocessing = provide(
    "multiprocessing", SimpleQueue=None, _set_thread_name=Path("/proc/self/comm").write_text
)
_C = provide("_C", _DistStoreError=TimeoutError)
accelerator = provide("accelerator", is_available=nothing)
provide("_utils_internal", get_default_numa_options=nothing, justknobs_check=nothing, signpost_event=nothing)
provide("utils.backend_registration", _get_custom_mod_func=nothing)
distributed = provide(
    "distributed",
    __path__=[f"{__path__[0]}/distributed"],
    PrefixStore=PrefixStore,
    **dict.fromkeys(["Store", "TCPStore", "FileStore"], Store),
)
