"""The folders include each other one way only."""

import re
import shutil

import pytest
from harness import SOURCE

CHECK = SOURCE / "scripts/check-includes"


def files_outside(*folders, matching):
    """The launcher's files whose code, comments aside, matches the pattern."""
    paths = {str(path.relative_to(SOURCE / "launcher")): path for path in SOURCE.glob("launcher/**/*.[ch]pp")}
    code = {name: re.sub("//.*|#include.*", "", path.read_text()) for name, path in paths.items()}
    return sorted(name for name in code if not name.startswith(folders) and re.search(matching, code[name]))


def test_few_files_see_the_whole_request():
    assert len(files_outside("cli/", matching=r"\b(JobSpec|spec_?)\b")) <= 35


def test_slurms_variables_are_read_in_one_folder():
    # These two only keep them from the commands that they start.
    others = files_outside("cli/", "start/slurm/", matching='"SLURMD?_')
    assert others == ["info/query/slurm_route.cpp", "start/ssh/relay.cpp"]


def test_a_message_that_forgets_a_field_does_not_compile(sh):
    for listed, code in ("a, b, c", 0), ("a, c", 1):
        (sh.folder / "message.cpp").write_text(f"""
            #include "wire/codec.hpp"
            struct Message {{
                int a = 0;
                std::optional<int> b;
                std::string c;
                void fields(auto& io) {{ io({listed}); }}
            }};
            const auto bytes = rankrun::wire::encode(Message());""")
        folders = [f"-I{SOURCE}/bootstrap", f"-I{SOURCE}/bootstrap/include"]
        said = sh.run("c++", "-std=c++20", "-fsyntax-only", *folders, "message.cpp", code=code).err
    assert "fields() must pass every member" in said


def test_the_source_has_no_breach(sh):
    assert sh.run(CHECK).err == ""


@pytest.mark.parametrize(
    ("folder", "header"),
    [
        ("launcher/link", "agent/setup.hpp"),
        ("launcher/ranks/output", "hub/hub.hpp"),
        ("launcher/io", "../link/dialer.hpp"),
        ("launcher/ranks", "job/spec.hpp"),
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
