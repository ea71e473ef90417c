"""Drives the stand-in for NVML (placement/nvml_stand_in.cpp). Running programs see each change at once.

gpus = FakeGpus(tmp_path, 4)
job = sh.start("rankrun", ..., env=gpus.env)
gpus.lose(1)

After a GPU is lost, plans name GPUs by UUID: read CUDA_VISIBLE_DEVICES with `indices`.
"""

import collections
import os
import uuid

from harness import BUILD

GPU_IS_LOST = 15
NODE_REBOOT = 2


class FakeGpus:
    def __init__(self, folder, count=4):
        self.file, self.log = folder / "fake-gpus", folder / "fake-gpus.calls"
        self.gpus = [{"uuid": self.uuid(i), "pci": self.pci(i), "name": "Stand-in_GPU"} for i in range(count)]
        self.lines = []
        libraries = filter(None, [str(BUILD / "tests/lib"), os.environ.get("LD_LIBRARY_PATH")])
        self.env = {"LD_LIBRARY_PATH": ":".join(libraries), "FAKE_NVML": str(self.file)}
        self.logging_env = self.env | {"FAKE_NVML_LOG": str(self.log)}
        self._write()

    @staticmethod
    def uuid(gpu, instance=None):
        kind = "GPU" if instance is None else "MIG"
        return f"{kind}-{uuid.uuid5(uuid.NAMESPACE_OID, f'{gpu}/{instance}')}"

    @staticmethod
    def pci(gpu):
        """In a domain that no real machine uses, so that sysfs knows nothing of it."""
        return f"0fa0:{0x10 + gpu:02x}:00.0"

    def indices(self, visible_devices):
        """The GPUs in a value of CUDA_VISIBLE_DEVICES, be they named by index or by UUID."""
        uuids = [gpu["uuid"] for gpu in self.gpus]
        return [int(name) if name.isdigit() else uuids.index(name) for name in visible_devices.split(",")]

    def set(self, gpu, **keys):
        """Sets any of the keys that the stand-in's opening comment lists; None removes one."""
        self.gpus[gpu] = {k: v for k, v in (self.gpus[gpu] | keys).items() if v is not None}
        self._write()

    def lose(self, gpu):
        self.set(gpu, error=GPU_IS_LOST)

    def fall_off_the_bus(self, gpu):
        """As that happens to a GPU in use: the driver then asks for a reboot on every GPU of the node."""
        for each in self.gpus:
            each["recovery"] = NODE_REBOOT
        self.lines.append(f"xid {gpu} 79")
        self.lose(gpu)

    def xid(self, gpu, number, needs_reset=False):
        """Sends an event. With `needs_reset`, the GPU also asks for a reset until it is healed, as with newer
        drivers. Without, nothing shows that it healed, and a hardware Xid lasts for the whole quarantine."""
        self.lines.append(f"xid {gpu} {number}")
        self.set(gpu, **({"recovery": 1} if needs_reset else {}))

    def ecc_error(self, gpu):
        self.set(gpu, ecc=self.gpus[gpu].get("ecc", 0) + 1)

    def heal(self, gpu):
        """What a reset does."""
        self.set(gpu, error=None, recovery=None, remap_failed=None, ecc=None)

    def mig(self, gpu, instances):
        """Turns MIG on, and returns the instances' UUIDs."""
        uuids = [self.uuid(gpu, i) for i in range(instances)]
        self.set(gpu, mig=",".join(uuids))
        return uuids

    def nvlink(self, a, b, links=1):
        for one, other in (a, b), (b, a):
            known = filter(None, [self.gpus[one].get("nvlink")])
            self.set(one, nvlink=",".join([*known, *[str(other)] * links]))

    def fail_init(self, error):
        self.add_line(f"init {error}")

    def add_line(self, line):
        self.lines.append(line)
        self._write()

    def opened(self):
        """The GPUs that were opened under `logging_env`."""
        return sorted(int(call[5:]) for call in self.calls() if call.startswith("open:"))

    def calls(self):
        """How often each function was called under `logging_env`."""
        return collections.Counter(self.log.read_text().split() if self.log.exists() else [])

    def _write(self):
        gpus = ["gpu " + " ".join(f"{key}={value}" for key, value in gpu.items()) for gpu in self.gpus]
        draft = self.file.with_suffix(".new")
        draft.write_text("\n".join([*gpus, *self.lines, ""]))
        draft.replace(self.file)
