"""What a script can see of a command line: the form in which lines.jsonl keeps it."""

import shlex

from harness import json_lines
from placement import hwloc_xml as xml

# These differ from run to run, or from host to host.
PASSING = {"time", "pid", "host", "job_id", "detail"}


def observe(sh, line):
    sockets = [[xml.gpu(bus), xml.gpu(bus + 1), xml.nic(bus + 2, f"mlx5_{bus // 16}")] for bus in (16, 32)]
    (sh.folder / "machine.xml").write_text(xml.machine(sockets))
    (sh.folder / "apps").write_text("# two programs\n-n 1 echo first\n-n 2 -x A=b printenv A\n")
    (sh.folder / "hosts").write_text("a slots=2\nb slots=1\nc slots=1\n")
    hidden = {"CUDA_VISIBLE_DEVICES": None if "--topology" in line else "", "KEPT": "kept"}
    done = sh.run(*shlex.split(line), code=None, env=hidden)
    report = sh.folder / "report.jsonl"
    events = json_lines(report.read_text()) if report.exists() else []
    return {
        "code": done.returncode,
        "out": json_lines(done.out) or sorted(done.out.splitlines()),
        "events": [{k: None if k in PASSING else v for k, v in event.items()} for event in events],
        "files": {str(path.relative_to(sh.folder)): path.read_text() for path in sh.folder.glob("logs/*")},
    }
