"""Plans for dumps of real machines, against the tables in the README that lies beside them.

The dumps are not part of the project, so these tests skip wherever the folder is absent.
"""

import collections
import os
import re
from pathlib import Path

import pytest
from harness import SOURCE
from placement.hwloc_xml import cpu_set

FOLDER = Path(os.environ.get("RANKRUN_TOPOLOGIES", SOURCE.parent / "shared/topologies"))
README = (FOLDER / "README.md").read_text() if (FOLDER / "README.md").exists() else ""
SECTIONS = dict(re.findall(r"^## (\S+\.xml)\n(.*?)(?=^## |\Z)", README, re.M | re.S))

Row = collections.namedtuple("Row", "pci cpus numa nics")


def nvidia_rows(name):
    """In PCI order. A NIC's last name in the table is its fabric device."""
    rows = re.findall(
        r"^\| (\S+) \| 10de:\w+ \| \S+ \| (\S+) \| (\d+) \| (.*?) ?\(.*\) \|$", SECTIONS[name], re.M
    )
    return sorted(
        Row(pci, cpu_set(cpus), int(numa), {nic.split(",")[-1] + ":1" for nic in nics.split()})
        for pci, cpus, numa, nics in rows
    )


def summary(name):
    cores, cpus = re.search(r"cores=(\d+) pus=\d+ cpus=(\S+);", SECTIONS[name]).groups()
    return int(cores), cpu_set(cpus)


def ports_down(name):
    listed = re.search(rf"^- {re.escape(name)}: (.*)$", README, re.M)
    return {f"{device}:1" for device in listed[1].split(", ")} if listed else set()


def machines(vendor):
    """Those with GPUs of a PCI vendor; for None, those with none."""
    if not README:
        return [pytest.param(None, marks=pytest.mark.skip(reason="needs RANKRUN_TOPOLOGIES"))]
    names = [
        name for name in SECTIONS if (re.findall(r"\| (10de|1002):", SECTIONS[name]) or [None])[0] == vendor
    ]
    assert names, "the README's tables were not understood"
    return names


@pytest.mark.parametrize("name", machines("10de"))
def test_an_nvidia_machine_agrees_with_its_table(dry_run, name):
    rows, down, (cores, _) = nvidia_rows(name), ports_down(name), summary(name)
    ranks = dry_run("--topology", FOLDER / name)
    assert [(gpu["index"], gpu["pci"]) for rank in ranks for gpu in rank["gpus"]] == [
        (index, row.pci) for index, row in enumerate(rows)
    ]
    active = set().union(*(row.nics for row in rows)) - down
    for rank, row in zip(ranks, rows, strict=True):
        assert rank["numa"] == [row.numa]
        if row.nics & down:
            assert rank["nics"] and set(rank["nics"]) <= active
        else:
            assert set(rank["nics"]) == row.nics
        if cores == 0:
            assert rank["cpus"] is None
            continue
        shares = [
            cpu_set(other["cpus"]) for other, its in zip(ranks, rows, strict=True) if its.cpus == row.cpus
        ]
        assert set().union(*shares) == row.cpus
        assert len({len(share) for share in shares}) == 1
        if cores >= len(ranks):
            assert sum(map(len, shares)) == len(row.cpus)


@pytest.mark.parametrize("name", machines(None))
def test_any_other_machine_gets_a_plan_of_cpus_alone(dry_run, name):
    cores, cpus = summary(name)
    [alone] = dry_run("--topology", FOLDER / name)
    assert cpu_set(alone["cpus"]) == cpus
    ranks = dry_run("--topology", FOLDER / name, "-n", 4)
    assert sorted(cpu for rank in ranks for cpu in cpu_set(rank["cpus"])) == sorted(cpus)
    for rank in ranks:
        assert (rank["gpus"], rank["cores"], len(rank["numa"])) == ([], cores // 4, 1)
        assert "CUDA_VISIBLE_DEVICES" not in rank["env"]


@pytest.mark.parametrize("name", machines("10de"))
def test_nvlink_is_read_where_the_dump_has_it(info, name):
    report = info("topology", "--topology", FOLDER / name)
    assert sorted(report["ring"]) == list(range(len(nvidia_rows(name))))
    for row in report["links"]:
        assert any(link and link["nvlink"] for link in row) == ("NVLinkBandwidth" in SECTIONS[name])


@pytest.mark.parametrize("name", machines("1002"))
def test_an_amd_machine_is_numbered_as_rocm_does(dry_run, name):
    rows = re.findall(r"^\| (\S+) \| 1002:\w+ \| rsmi(\d+) \| (\S+) \|", SECTIONS[name], re.M)
    ranks = dry_run("--topology", FOLDER / name)
    assert {(r["gpus"][0]["pci"], r["env"]["ROCR_VISIBLE_DEVICES"], r["cpus"]) for r in ranks} == set(rows)
    assert not any(variable.startswith("CUDA_") for variable in ranks[0]["env"])


@pytest.mark.parametrize("name", machines("10de") + machines("1002"))
def test_jobs_on_different_gpus_get_different_cores(dry_run, info, name):
    machine = info("topology", "--topology", FOLDER / name)
    near = collections.Counter(gpu["cpus"] for gpu in machine["gpus"])
    cores_near = {
        cpus: sum(cpu_set(core["cpus"]) <= cpu_set(cpus) for core in machine["cores"]) for cpus in near
    }
    share = min(cores_near[cpus] // gpus for cpus, gpus in near.items())
    for cores in {1, share} if share else ():
        words = ["--topology", FOLDER / name, "--cpus-per-rank", cores]
        sets = [cpu_set(dry_run(*words, "-g", gpu["index"])[0]["cpus"]) for gpu in machine["gpus"]]
        assert sum(map(len, sets)) == len(set().union(*sets))
