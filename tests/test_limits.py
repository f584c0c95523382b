"""The memory check honours the limits of containers and of SLURM."""

import os
from types import SimpleNamespace

import psutil
import pytest

import trainsize as ts
from trainsize import limits

GB = 10**9
MACHINE = 64 * GB
RESIDENT = GB // 10
NO_V1_LIMIT = 9223372036854771712


@pytest.fixture(autouse=True)
def machine(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "PROCESS_CGROUPS", tmp_path / "cgroup")
    monkeypatch.setattr(limits, "CGROUP_ROOT", tmp_path / "groups")
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=MACHINE))
    monkeypatch.setattr(psutil.Process, "memory_info", lambda _: SimpleNamespace(rss=RESIDENT))
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)


def write_group(path, files):
    directory = limits.CGROUP_ROOT / path
    directory.mkdir(parents=True, exist_ok=True)
    for name, contents in files.items():
        (directory / f"memory.{name}").write_text(f"{contents}\n")


def write_v1_group(path, limit, usage, cache=0):
    stat = f"inactive_file 1\ntotal_inactive_file {cache}\ntotal_active_file {cache}"
    write_group(f"memory/{path}", {"limit_in_bytes": limit, "usage_in_bytes": usage, "stat": stat})


def write_v2_group(path, limit, usage, cache=0):
    stat = f"anon 1\nshmem 1\ninactive_file {cache}\nactive_file {cache}"
    write_group(path, {"max": limit, "current": usage, "stat": stat})


VERSIONS = pytest.mark.parametrize(
    ("line", "write_limit", "unlimited"),
    [
        ("5:cpu,cpuacct:/other\n4:memory:", write_v1_group, NO_V1_LIMIT),
        ("0::", write_v2_group, "max"),
    ],
    ids=["v1", "v2"],
)


def test_free_memory_is_the_machines_without_limits():
    assert limits.measure_free_memory() == (MACHINE, "on this machine")


@VERSIONS
def test_a_group_without_a_limit_changes_nothing(line, write_limit, unlimited):
    limits.PROCESS_CGROUPS.write_text(f"{line}/user\n")
    write_limit("user", unlimited, GB)
    assert limits.measure_free_memory()[0] == MACHINE


@VERSIONS
@pytest.mark.parametrize("group_path", ["/", "/docker/seen-only-by-the-host"])
def test_a_container_counts_its_file_cache_as_free(line, write_limit, unlimited, group_path):
    limits.PROCESS_CGROUPS.write_text(f"{line}{group_path}\n")
    write_limit(".", 8 * GB, usage=7 * GB, cache=2 * GB)
    assert limits.measure_free_memory()[0] == 5 * GB


@VERSIONS
def test_smallest_ancestor_limit_applies(line, write_limit, unlimited):
    limits.PROCESS_CGROUPS.write_text(f"{line}/slurm/job_7/step_0/task_0\n")
    write_limit("slurm", 32 * GB, 4 * GB)
    write_limit("slurm/job_7", 4 * GB, 3 * GB)
    write_limit("slurm/job_7/step_0", 3 * GB, GB)
    write_limit("slurm/job_7/step_0/task_0", unlimited, GB)
    write_limit("slurm/job_8", GB, GB)
    assert limits.measure_free_memory()[0] == GB


def test_a_group_without_statistics_still_limits():
    limits.PROCESS_CGROUPS.write_text("0::/\n")
    write_group(".", {"max": 2 * GB, "current": GB})
    assert limits.measure_free_memory()[0] == GB


@pytest.mark.parametrize(
    ("variables", "free"),
    [
        ({"MEM_PER_NODE": "4096"}, 2**32 - RESIDENT),
        ({"MEM_PER_CPU": "1024", "CPUS_ON_NODE": "4"}, 2**32 - RESIDENT),
        ({"MEM_PER_NODE": "10"}, 0),
        ({"MEM_PER_NODE": "0"}, MACHINE),  # --mem=0 asks for the whole node
        ({"MEM_PER_NODE": "999999"}, MACHINE),
        ({"MEM_PER_NODE": ""}, MACHINE),
    ],
)
def test_slurm_allocation_limits_free_memory(monkeypatch, variables, free):
    for name, value in variables.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert limits.measure_free_memory()[0] == free


def test_the_refusal_names_the_limit(monkeypatch):
    limits.PROCESS_CGROUPS.write_text("0::/\n")
    write_v2_group(".", 2 * GB, GB)
    limits.check_memory(1000, 49_000)
    with pytest.raises(
        ts.InputError, match=r"1\.02 GB of memory and 1\.00 GB is free under this c"
    ):
        limits.check_memory(1000, 51_000)
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "100")
    with pytest.raises(ts.InputError, match="SLURM"):
        ts.monte_carlo(ts.GaussianPopulation(n_features=5000), [1000])
