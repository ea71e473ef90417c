"""A requeued batch job keeps its history."""

import time

import pytest
from harness import wait_until
from launching import Report

# It saves on the warning, and exits 75. After a requeue it ends well.
PROGRAM = """
echo run ${SLURM_RESTART_COUNT:-0}
[ -z "$SLURM_RESTART_COUNT" ] || exit 0
trap 'sleep .$RANK; echo saved; exit 75' USR1
touch up-$RANK
while :; do sleep .1; done
"""


@pytest.mark.parametrize("how", ["warning", "scontrol"])
def test_the_report_and_the_output_go_on(login, how):
    report = Report(login)
    (login.folder / "program").write_text(PROGRAM)
    line = f"exec rankrun --on-failure restart --requeue-on 75 --report {report.path}"
    line += " --output-dir out sh program"
    job = login.run("sbatch", "--parsable", "--requeue", "-N2", "--wrap", line).out.strip()
    wait_until(lambda: len(list(login.folder.glob("up-*"))) == 2, "the ranks")
    login.run(
        *(["scancel", "--batch", "--signal=USR1"] if how == "warning" else ["scontrol", "requeue"]), job
    )
    wait_until(lambda: login.run("squeue", "-h", "-j", job, "-o", "%T").out == "PENDING\n", "the requeue")
    # Slurm would hold it back for two minutes. A node refuses it within the second in which it ended there,
    # and only an update makes the scheduler look before its next minute.
    ended = int(time.time())
    wait_until(lambda: time.time() > ended + 1, "the next second")

    def has_begun():
        login.run("scontrol", "update", f"job={job}", "StartTime=now", code=None)
        return len(report.events("job_started")) == 2

    wait_until(has_begun, "the second run")
    assert [end["code"] for end in report.wait("job_ended", 2)] == [75 if how == "warning" else 143, 0]
    assert [start["requeues"] for start in report.events("job_started")] == [0, 1]
    assert report.events("job_restarted") == []
    saved = "saved\n" if how == "warning" else ""
    assert (login.folder / "out/rank-1.out").read_text() == f"run 0\n{saved}rankrun: requeue 1\nrun 1\n"
    assert "requeue 1" in login.run("rankrun-info", "report", report.path).out


def test_a_job_that_cannot_be_requeued_says_why(login):
    job = login.run("salloc", "-N2", "rankrun", "--requeue-on", 1, "false", code=1)
    assert "is not requeued, since it is no batch job" in job.err
