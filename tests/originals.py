"""Runs a line under another launcher and under rankrun's form of it, and gives what the ranks saw."""

import shlex

# One line of fields for each rank: its host, CPUs and folder, its first argument, and some variables.
SHOW = r"""#!/bin/sh
line="$(hostname) cpus=$(grep Cpus_allowed_list /proc/$$/status | cut -f2) $(pwd -P) ${1-}"
for name in NAMES; do line="$line $name=$(printenv $name)"; done
echo "rank $line"
"""


def write_show(shell, names):
    (shell.folder / "sub").mkdir(exist_ok=True)
    program = shell.folder / "show"
    program.write_text(SHOW.replace("NAMES", " ".join(names)))
    program.chmod(0o755)
    return program


def ranks_in(text, with_cpus):
    lines = [line.split() for line in text.splitlines() if "rank " in line]
    return sorted([word for word in words if with_cpus or not word.startswith("cpus=")] for words in lines)


def assert_alike(shell, original, own, line, **options):
    words = shlex.split(line.replace("SHOW", str(shell.folder / "show")))
    bound = any(word in line for word in ("bind-to", "PE=", "map-by core"))
    theirs, ours = [
        ranks_in(shell.run(*launcher, *words, **options).out, bound) for launcher in (original, own)
    ]
    assert ours == theirs and ours
