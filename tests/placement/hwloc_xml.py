"""Writes hwloc XML files for made-up machines, and reads the kernel's CPU lists."""

import itertools


def cpu_set(text):
    ranges = (part.split("-") for part in text.split(","))
    return {cpu for ends in ranges for cpu in range(int(ends[0]), int(ends[-1]) + 1)}


def _bitmap(ids):
    value = sum(1 << i for i in ids)
    words = range(max(value.bit_length() - 1, 0) // 32, -1, -1)
    return ",".join(f"0x{value >> 32 * word & 0xFFFFFFFF:08x}" for word in words)


def _sets(cpus, nodes, prefixes=("", "complete_")):
    return " ".join(f'{p}cpuset="{_bitmap(cpus)}" {p}nodeset="{_bitmap(nodes)}"' for p in prefixes)


def _object(kind, attributes, *children):
    return "\n".join([f'<object type="{kind}" {attributes}>', *children, "</object>"])


def _pci(bus, pci_type, *children, speed=32):
    attributes = (
        f'pci_busid="0000:{bus:02x}:00.0" pci_type="{pci_type} [0000:0000] 00" pci_link_speed="{speed}"'
    )
    return _object("PCIDev", attributes, *children)


def gpu(bus, device="20b0"):
    return _pci(bus, f"0302 [10de:{device}]")


def nvswitch(bus):
    return _pci(bus, "0680 [10de:1af1]")


def nic(bus, name, states=(4,), ethernet=False, speed=32):
    ports = [f'<info name="Port{port}State" value="{state}"/>' for port, state in enumerate(states, 1)]
    device = _object("OSDev", f'name="{name}" osdev_type="3"', *ports)
    return _pci(bus, f"{'0200' if ethernet else '0207'} [15b3:1021]", device, speed=speed)


def slingshot(bus, *names, model="17db:0501"):
    devices = [_object("OSDev", f'name="{name}" osdev_type="2"') for name in names]
    return _pci(bus, f"0200 [{model}]", *devices)


def with_kinds(xml, *kinds):
    """Each kind is (CPUs, highest MHz)."""
    text = "".join(
        f'<cpukind cpuset="{_bitmap(cpus)}">\n<info name="FrequencyMaxMHz" value="{mhz}"/>\n</cpukind>\n'
        for cpus, mhz in kinds
    )
    return xml.replace("</topology>", text + "</topology>")


def machine(sockets, cores=4, numa=None, extra_memory=()):
    """`sockets` lists each one's devices. Cores have two threads, numbered next to each other.
    `extra_memory` holds (socket, NUMA id, subtype or None) for nodes that are not the CPUs' own."""
    numa = numa or range(len(sockets))
    packages = []
    for socket, devices in enumerate(sockets):
        cpus = range(socket * cores * 2, (socket + 1) * cores * 2)
        memory = {numa[socket]: None} | {node: kind for at, node, kind in extra_memory if at == socket}
        children = [
            _object(
                "NUMANode",
                f'os_index="{node}" {_sets(cpus, [node])} local_memory="1073741824"'
                + (f' subtype="{kind}"' if kind else ""),
            )
            for node, kind in sorted(memory.items())
        ]
        for first in cpus[::2]:
            threads = [_object("PU", f'os_index="{pu}" {_sets([pu], memory)}') for pu in (first, first + 1)]
            children.append(
                _object("Core", f'os_index="{first // 2}" {_sets([first, first + 1], memory)}', *threads)
            )
        if devices:
            children.append(
                _object("Bridge", 'bridge_type="0-1" depth="0" bridge_pci="0000:[00-ff]"', *devices)
            )
        packages.append(_object("Package", f'os_index="{socket}" {_sets(cpus, memory)}', *children))
    nodes = list(itertools.chain(numa, (node for _, node, _ in extra_memory)))
    everything = _sets(range(len(sockets) * cores * 2), nodes, ("", "complete_", "allowed_"))
    root = _object("Machine", f'os_index="0" {everything}', *packages)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n<topology version="2.0">\n{root}\n</topology>\n'
