"""The manual's commands run, and the help, the man pages, the docs and completion list the same options."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from harness import SOURCE
from launching import IDLE, TORCH_JOB, await_output, bench, mpi_job
from placement import hwloc_xml

PAGES = [SOURCE / "README.md", *sorted(SOURCE.glob("docs/*.md"))]
# A block of commands runs here, unless a comment before it names the test that has its set-up.
FENCE = re.compile(r"^(?:<!-- run by (\S+) -->\n)?```(sh|console)\n(.*?)^```", re.S | re.M)
FOUND = [
    (
        f"{page.stem}-{number}",
        runner,
        text if kind == "sh" else "".join(re.findall(r"^\$ (.*\n)", text, re.M)),
    )
    for page in PAGES
    for number, (runner, kind, text) in enumerate(FENCE.findall(page.read_text()))
]
BLOCKS = [pytest.param(block, id=name) for name, runner, block in FOUND if block and not runner]


def options_in(text):
    return set(re.findall(r"(?<![\w-])(--[a-z][a-z-]*|-np|-[a-zA-Z])(?![\w-])", text))


@pytest.mark.parametrize("block", BLOCKS)
def test_commands(request, block):
    login = request.getfixturevalue("ssh_login" if " -H " in block else "login")
    wire_up, mpi = shlex.join(bench("wireup")), mpi_job("openmpi")
    programs = dict.fromkeys(["app", "bench_comm"], wire_up)
    # The examples' scripts do not exist, so this Python runs another one, unless it is given code.
    choice = f'[ "$1" = -c ] || set -- {TORCH_JOB[1]}; exec {TORCH_JOB[0]} "$@"'
    programs["python3"] = f'sh -c {shlex.quote(choice)} sh "$@"'
    programs |= dict.fromkeys(["mpi_app", "all_reduce_perf", "osu_bw", "osu_latency"], mpi)
    for name, command in programs.items():
        (login.folder / name).write_text(f"#!/bin/sh\nexec {command}\n")
        (login.folder / name).chmod(0o755)
    login.env["PATH"] = f"{login.folder}:{login.env['PATH']}"
    (login.folder / "block.sh").write_text(block)

    (login.folder / "node.xml").write_text(hwloc_xml.machine([[hwloc_xml.gpu(1)]]))
    if "rankrun-info stacks" in block:
        await_output(login.start("salloc", "-N2", "rankrun", *IDLE), "up", 2)

    if "#SBATCH" in block:
        login.run("sbatch", "--output=job.out", "block.sh")
        login.run("sh", "-c", "while squeue --noheader | grep -q .; do sleep 0.1; done")
        assert '"verified":true' in (login.folder / "job.out").read_text()
    else:
        job = login.run("bash", "-e", "block.sh", limit=180)
        assert job.out and '"verified":false' not in job.out


def test_the_other_blocks_are_run_where_they_say():
    for name, runner, block in FOUND:
        if runner and f"docs/{name.partition('-')[0]}.md" in (SOURCE / runner).read_text():
            continue  # that test takes the block from the page
        commands = set(
            re.findall(r"\b(?:scripts/\w+|pip \w+|cmake --\w+|cpack|micromamba \w+)|--[a-z]+-[a-z]+", block)
        )
        missing = {
            word
            for word in commands - {"micromamba activate"}
            if runner and word not in (SOURCE / runner).read_text()
        }
        assert not missing, name


@pytest.mark.parametrize("program", ["rankrun", "rankrun-bench", "rankrun-info"])
def test_the_man_page_lists_the_options_of_the_help(sh, program):
    if program == "rankrun-bench":
        bench()
    text = sh.run(program, "--help", *["all"] * (program == "rankrun")).out
    if program == "rankrun-info":
        text += "".join(
            sh.run(program, command, "--help").out
            for command in ("topology", "ps", "stacks", "why", "tail", "report")
        )
    listed = options_in("\n".join(re.findall(r"^ +-.*", text, re.M)))
    page = sh.run(
        "man", "--warnings", "--no-hyphenation", "-l", SOURCE / f"docs/man/{program}.1", env={"LC_ALL": "C"}
    )
    assert options_in(page.out) == listed and page.err == ""


def test_the_help_fits_a_screen_and_its_topics_lead_to_every_option(sh):
    first, everything = sh.run("rankrun", "--help").out, sh.run("rankrun", "--help", "all").out
    assert first.count("\n") < 24 and max(map(len, first.splitlines())) <= 80
    assert options_in(first) <= options_in(everything)
    assert sh.run("rankrun", "-h", "./app").out == first
    *topics, _all = first.partition("one of\n")[2].splitlines()[0].split()
    parts = [sh.run("rankrun", "--help", topic).out for topic in topics]
    assert first not in parts and options_in("".join(parts)) == options_in(everything)


def test_the_pages_of_options_are_those_that_the_table_gives(sh):
    pages = [
        SOURCE / "docs/options.md",
        SOURCE / "docs/migrating.md",
        *(SOURCE / f"docs/man/rankrun{name}.1" for name in ("", "-mpirun", "-torchrun")),
    ]
    copies = [Path(shutil.copy(page, sh.folder)) for page in pages]
    sh.run("write-option-pages", *copies)
    for page, copy in zip(pages, copies, strict=True):
        assert page.read_text() == copy.read_text(), "build the target option-pages"


def test_the_docs_and_completion_list_the_options_of_the_help(sh):
    listed = options_in(sh.run("rankrun", "--help", "all").out)
    table = (SOURCE / "docs/options.md").read_text().partition("## Options")[2].partition("\n## ")[0]
    assert options_in(" ".join(re.findall(r"^\| (.*?) \|", table, re.M))) == listed

    def complete(*words):
        script = (
            'source "$0"; COMP_WORDS=(rankrun "$@"); COMP_CWORD=$#; _rankrun rankrun; echo "${COMPREPLY[@]}"'
        )
        return set(sh.run("bash", "-c", script, SOURCE / "launcher/cli/rankrun.bash", *words).out.split())

    assert complete("-") == listed
    assert complete("-v", "-x", "A", "=", "1", "--on-failure", "re") == {"restart", "respawn"}
    assert "rankrun-info" in complete("-n", "2", "rankrun-i")
    assert complete("./app", "--") == set()


@pytest.mark.parametrize(
    ("program", "words", "completions"),
    [
        ("rankrun-mpirun", ["--mca", "a", "b", "-np", "2", "-hostf"], {"-hostfile"}),
        ("rankrun-mpirun", ["--oversubscribe", "-mach"], {"-machinefile"}),
        ("rankrun-torchrun", ["--standalone", "--rdzv-backend", ""], {"static", "c10d"}),
    ],
)
def test_the_other_names_have_completion_and_a_man_page(sh, program, words, completions):
    script = f'source "$0"; COMP_WORDS=({program} "$@"); COMP_CWORD=$#; _rankrun {program}; '
    script += 'echo "${COMPREPLY[@]}"'
    assert (
        set(sh.run("bash", "-c", script, SOURCE / "launcher/cli/rankrun.bash", *words).out.split())
        == completions
    )
    page = sh.run("man", "--warnings", "-l", SOURCE / f"docs/man/{program}.1", env={"LC_ALL": "C"})
    assert words[0] in page.out and page.err == ""


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([\w./-]*)#?([\w-]*)\)", page.read_text()):
        headings = re.findall(r"^#+ (.*)", (page.parent / path if path else page).read_text(), re.M)
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings
        ]
    assert page.name == "README.md" or f"(docs/{page.name})" in PAGES[0].read_text()
