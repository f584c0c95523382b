"""Run a command, and measure its time or the memory of its whole process tree."""

import json
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from tempfile import TemporaryFile
from typing import Any

import psutil

POLL_INTERVAL_SECONDS = 0.02


@dataclass(frozen=True)
class Run:
    seconds: float
    megabytes: float
    stdout: str

    @property
    def value(self) -> Any:
        return json.loads(self.stdout.splitlines()[-1])


def run_command(*command: object, memory: bool = False) -> Run:
    """Run `command`. Polling for `memory` slows it, so measure its time in a separate run."""
    with TemporaryFile("w+") as output:
        started = time.perf_counter()
        process = psutil.Popen(list(map(str, command)), stdout=output, stderr=subprocess.STDOUT)
        peak = _measure_peak_bytes(process) if memory else float("nan")
        process.communicate()
        seconds = time.perf_counter() - started
        output.seek(0)
        stdout = output.read()
    if process.returncode:
        sys.exit(stdout)
    return Run(seconds, peak / 1e6, stdout)


def run_python(code: str, *prefix: str, memory: bool = False) -> Run:
    """Run `code` in a new interpreter, through a `prefix` command such as `env`."""
    imports = "import json, time, numpy as np, trainsize as ts"
    return run_command(*prefix, sys.executable, "-c", f"{imports}\n{code}", memory=memory)


def _measure_peak_bytes(process: psutil.Popen) -> int:
    """Return the peak summed proportional set size, in which shared pages count once (Linux)."""
    peak = 0
    while process.poll() is None:
        with suppress(psutil.Error):
            tree = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_full_info().pss for member in tree))
        time.sleep(POLL_INTERVAL_SECONDS)
    return peak
