"""Bounds on a pilot's size, and the memory that is available to analyse it."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from trainsize.errors import InputError

MAX_SAMPLES = 20_000
MAX_FEATURES = 2_000_000
MIN_SAMPLES_PER_CLASS = 12  # a quarter of the pilot then has 3 of each class to tune on
MIN_EVENTS = MIN_SAMPLES_PER_CLASS
MAX_CLASSES = 20
MIN_SAMPLES = 2 * MIN_SAMPLES_PER_CLASS
SAMPLES_PER_COVARIATE = 10
WORKING_COPIES = 2.5

PROCESS_CGROUPS = Path("/proc/self/cgroup")
CGROUP_ROOT = Path("/sys/fs/cgroup")
SLURM_MEGABYTE = 2**20


@dataclass(frozen=True)
class _CgroupFiles:
    """The memory accounting files of one version of Linux's control groups."""

    limit: str
    usage: str
    file_cache: tuple[str, ...]  # rows of memory.stat that count as used, but are freed on demand


# By the controller's name in PROCESS_CGROUPS, which is also its directory. Version 2 has no name.
CGROUP_VERSIONS = {
    "memory": _CgroupFiles(
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
    "": _CgroupFiles("memory.max", "memory.current", ("active_file", "inactive_file")),
}


def check_dimensions(n_samples: int, n_features: int) -> None:
    """Raise `InputError` if a matrix exceeds `MAX_SAMPLES` or `MAX_FEATURES`."""
    if n_samples > MAX_SAMPLES or n_features > MAX_FEATURES:
        raise InputError(
            f"{n_samples:,} samples by {n_features:,} features is beyond the limit of "
            f"{MAX_SAMPLES:,} samples and {MAX_FEATURES:,} features. Check that samples are in "
            "rows; otherwise subsample, or keep the most variable features."
        )


def check_memory(n_samples: int, n_features: int) -> None:
    """Raise `InputError` if a matrix exceeds the limits, or its analysis the free memory."""
    check_dimensions(n_samples, n_features)
    required_bytes = WORKING_COPIES * 8 * n_samples * n_features
    free_bytes, constraint = measure_free_memory()
    if required_bytes > free_bytes:
        raise InputError(
            f"{n_samples:,} samples by {n_features:,} features need {required_bytes / 1e9:.2f} GB "
            f"of memory and {free_bytes / 1e9:.2f} GB is free {constraint}. Keep the most variable "
            "features, or run with more memory."
        )


def measure_free_memory() -> tuple[int, str]:
    """Return the bytes that this process can still allocate, and the binding constraint."""
    process = psutil.Process()
    bounds = [(psutil.virtual_memory().available, "on this machine")]
    bounds += [
        (size, "under this container's or job's limit") for size in _iter_cgroup_free_bytes()
    ]
    if limit := _read_slurm_limit():
        bounds.append((limit - process.memory_info().rss, "under this SLURM job's limit (--mem)"))
    if sys.platform == "linux":  # other systems do not enforce these limits
        for resource, usage, flag in (
            (psutil.RLIMIT_AS, "vms", "v"),
            (psutil.RLIMIT_DATA, "data", "d"),
        ):
            if (limit := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
                size = limit - getattr(process.memory_info(), usage)
                bounds.append((size, f"under this shell's limit (ulimit -{flag})"))
    free_bytes, constraint = min(bounds)
    return max(free_bytes, 0), constraint


def _iter_cgroup_free_bytes() -> Iterator[int]:
    """Yield the free bytes under the limit of this process's control group and each ancestor."""
    if not PROCESS_CGROUPS.exists():
        return
    for line in PROCESS_CGROUPS.read_text().splitlines():
        _, controller, group_path = line.split(":", 2)
        if files := CGROUP_VERSIONS.get(controller):
            group = Path(group_path.lstrip("/"))
            for level in (group, *group.parents):
                # A container sees only some levels, and one without a limit says "max".
                with suppress(OSError, ValueError):
                    yield _read_cgroup_free_bytes(CGROUP_ROOT / controller / level, files)


def _read_cgroup_free_bytes(directory: Path, files: _CgroupFiles) -> int:
    limit = int((directory / files.limit).read_text())
    usage = int((directory / files.usage).read_text())
    file_cache = 0
    with suppress(FileNotFoundError):  # some sandboxes keep no statistics
        rows = (line.split() for line in (directory / "memory.stat").read_text().splitlines())
        file_cache = sum(int(size) for name, size in rows if name in files.file_cache)
    return limit - usage + file_cache


def _read_slurm_limit() -> int:
    """Return the job's bytes on this node, or 0 for no limit. Not every site uses cgroups."""
    per_node = _read_slurm_integer("SLURM_MEM_PER_NODE")
    per_cpus = _read_slurm_integer("SLURM_MEM_PER_CPU") * _read_slurm_integer("SLURM_CPUS_ON_NODE")
    return (per_node or per_cpus) * SLURM_MEGABYTE


def _read_slurm_integer(variable: str) -> int:
    value = os.environ.get(variable, "")
    return int(value) if value.isdecimal() else 0
