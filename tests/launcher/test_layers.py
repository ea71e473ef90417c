"""The folders include each other one way only."""

import shutil

import pytest
from harness import SOURCE

CHECK = SOURCE / "scripts/check-includes"


def test_the_source_has_no_breach(sh):
    assert sh.run(CHECK).err == ""


@pytest.mark.parametrize(
    ("folder", "header"),
    [
        ("launcher/link", "agent/setup.hpp"),
        ("launcher/ranks/output", "hub/hub.hpp"),
        ("launcher/io", "../link/dialer.hpp"),
        ("launcher/hub", "os/sockets.hpp"),
        ("bootstrap/os", "wire/codec.hpp"),
    ],
)
def test_a_breach_is_named(sh, folder, header):
    for part in ("launcher", "bootstrap"):
        shutil.copytree(SOURCE / part, sh.folder / part)
    (sh.folder / folder / "new.hpp").write_text(f'#pragma once\n#include "{header}"\n')
    (line,) = sh.run(CHECK, ".", code=1).err.splitlines()
    assert line.startswith(f"{folder}/new.hpp:2:") and line.endswith(header)
