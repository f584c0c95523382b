"""Run independent tasks on this machine's cores, or on the back end that joblib is set to use."""

import math
import os
import pickle
import sys
import time
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import cloudpickle
import numpy as np
from joblib import Parallel, cpu_count, delayed, effective_n_jobs
from joblib.parallel import LokyBackend, MultiprocessingBackend, get_active_backend
from threadpoolctl import ThreadpoolController

from trainsize.errors import InputError
from trainsize.learners.base import Learner
from trainsize.parallel.cluster import count_cluster_cores, run_on_cluster
from trainsize.parallel.processes import MAX_PICKLED_BYTES, run_in_processes

Progress = Callable[[int, int], object]
Work = Callable[[Any, Any], Any]
Indexed = tuple[int, Any]  # a task or its result, with the task's index
Job = Callable[[object], list[Indexed]]

# The cores that SLURM, Grid Engine, LSF and PBS allocate. They may set no CPU affinity.
ALLOCATION_VARIABLES = ("SLURM_CPUS_PER_TASK", "NSLOTS", "LSB_DJOB_NUMPROC", "NCPUS", "PBS_NUM_PPN")
# Fits to a small matrix contend for the GIL, so processes take over if enough work remains.
MAX_CONTENDING_THREADS = 2
MIN_SECONDS_FOR_PROCESSES = 1.5
TIMING_SECONDS = 0.1  # of work, before its rate is extrapolated
SECONDS_PER_PROCESS = 0.5  # of work, to repay a process's start-up
MIN_SECONDS_PER_CHUNK = 0.05
CHUNK_SECONDS_PER_BYTE = 1e-8  # of work, to repay sending the data with each chunk
MAX_BUILT_IN_PROCESSES = 8  # each takes about 60 MB
CHUNKS_PER_CORE = 40
MAX_CHUNK_SIZE = 12
TERMINAL_INTERVAL, LOG_INTERVAL = 0.2, 5  # seconds between updates of a progress bar


@dataclass(frozen=True)
class Workers:
    """Where tasks run. `progress(done, total)` is called only on the caller's thread.

    An `n_jobs` of None or -1 means that of `joblib.parallel_config`, or else every allocated core.
    `is_thread_safe`, `releases_gil` and `has_slow_fits` are as in the learner's `Traits`.
    """

    n_jobs: int | None = None
    progress: Progress | None = None
    is_thread_safe: bool = True
    releases_gil: bool = False
    has_slow_fits: bool = False

    def map[T](
        self, work: Callable[[Any, Any], T], shared: object, tasks: Sequence[object]
    ) -> list[T]:
        """Return `work(shared, task)` for each task, in order."""
        results: dict[int, T] = {}
        # Shuffling cheap and expensive tasks balances the load and steadies the rate of progress.
        order = np.random.default_rng(0).permutation(len(tasks)).tolist()
        chunks = self._run_tasks(work, shared, [(index, tasks[index]) for index in order])
        report = self.progress or (lambda done, total: None)
        report(0, len(tasks))
        with _limit_native_threads(), warnings.catch_warnings(), closing(chunks):
            # joblib warns of an interrupted run, and of a worker that it safely restarts.
            warnings.filterwarnings("ignore", r"\d+ tasks |A worker stopped", module="joblib")
            for chunk in chunks:
                results.update(chunk)
                report(len(results), len(tasks))
        return [results[index] for index in range(len(tasks))]

    def _run_tasks(
        self, work: Work, shared: object, tasks: list[Indexed]
    ) -> Generator[list[Indexed]]:
        """Yield chunks of results, in any order."""
        backend, configured_n_jobs = get_active_backend()
        n_jobs = (configured_n_jobs or -1) if self.n_jobs in (None, -1) else self.n_jobs
        if hasattr(backend, "client") and n_jobs != 1:  # Dask
            if not self.is_thread_safe:
                raise InputError("`backend` 'r' cannot run on Dask, whose workers use threads.")
            jobs = _build_jobs(work, tasks, _choose_chunk_size(tasks, count_cluster_cores(backend)))
            yield from run_on_cluster(jobs, shared, backend)
            return

        # loky replaces multiprocessing, which hangs if a worker dies and reports no progress.
        is_default = isinstance(backend, LokyBackend | MultiprocessingBackend)
        uses_threads = getattr(backend, "uses_threads", False)
        core_count = 1 if hasattr(backend, "client") else effective_n_jobs(n_jobs)
        if is_default or uses_threads:
            core_count = min(core_count, count_allocated_cores())
        if core_count == 1 or (uses_threads and not self.is_thread_safe):
            yield from (job(shared) for job in _build_jobs(work, tasks, 1))
        elif is_default:
            yield from self._run_locally(work, shared, tasks, core_count)
        else:
            return_as = "generator" if backend.supports_return_generator else "list"
            jobs = _build_jobs(work, tasks, _choose_chunk_size(tasks, core_count))
            pool = Parallel(core_count, return_as=return_as, batch_size=1)
            yield from pool(delayed(job)(shared) for job in jobs)

    def _run_locally(
        self, work: Work, shared: object, tasks: list[Indexed], core_count: int
    ) -> Generator[list[Indexed]]:
        """Start in this process, and move to worker processes if they would save time."""
        byte_count = _count_array_bytes(shared) if self.releases_gil else MAX_PICKLED_BYTES
        if byte_count > MAX_PICKLED_BYTES:
            yield from _run_in_threads(iter(_build_jobs(work, tasks, 1)), shared, core_count)
            return
        if self.has_slow_fits:
            process_count = min(core_count, MAX_BUILT_IN_PROCESSES)
            yield from run_in_processes(_build_jobs(work, tasks, 1), shared, process_count)
            return

        pending, done_count = deque(tasks), 0
        start_time, start_cpu_time = time.perf_counter(), time.process_time()

        def estimate_seconds(task_count: int) -> float:
            # Time spent waiting for a core on a busy machine is no reason to add processes.
            elapsed = min(time.perf_counter() - start_time, time.process_time() - start_cpu_time)
            return elapsed / max(done_count, 1) * task_count

        def take_jobs_while_brief() -> Iterator[Job]:
            while pending:
                is_timed = done_count and estimate_seconds(done_count) >= TIMING_SECONDS
                is_long = estimate_seconds(len(pending)) >= MIN_SECONDS_FOR_PROCESSES
                if is_timed and is_long and len(pending) > 1:
                    return
                yield partial(_run_chunk, work, [pending.popleft()])

        thread_count = min(core_count, MAX_CONTENDING_THREADS) if self.releases_gil else 1
        with closing(_run_in_threads(take_jobs_while_brief(), shared, thread_count)) as chunks:
            for chunk in chunks:
                done_count += 1
                yield chunk
        if pending:
            seconds = estimate_seconds(len(pending))
            max_count = MAX_BUILT_IN_PROCESSES if self.releases_gil else core_count
            process_count = min(core_count, max_count, max(2, int(seconds / SECONDS_PER_PROCESS)))
            chunk_seconds = max(MIN_SECONDS_PER_CHUNK, CHUNK_SECONDS_PER_BYTE * byte_count)
            chunk_count = max(process_count, seconds / chunk_seconds)
            jobs = _build_jobs(work, list(pending), math.ceil(len(pending) / chunk_count))
            yield from run_in_processes(jobs, shared, process_count)


@contextmanager
def open_workers(
    n_jobs: int | None, progress: bool | Progress | None, learner: Learner, label: str
) -> Iterator[Workers]:
    """Yield the workers for `learner`.

    `progress` is a function of (done, total), or whether to show a bar. None shows one on a
    terminal.
    """
    if n_jobs == 0:
        raise InputError.from_argument("n_jobs", "a number of cores, or -1 for all", n_jobs)
    is_terminal = sys.stderr is not None and sys.stderr.isatty()
    with ExitStack() as stack:
        callback = progress if callable(progress) else None
        if callback is None and (is_terminal if progress is None else progress):
            interval = TERMINAL_INTERVAL if is_terminal else LOG_INTERVAL
            callback = stack.enter_context(_open_progress_bar(label, interval))
        traits = learner.traits
        yield Workers(
            n_jobs, callback, traits.is_thread_safe, traits.releases_gil, traits.has_slow_fits
        )


@contextmanager
def _open_progress_bar(label: str, interval: float) -> Iterator[Progress]:
    """Yield a callback that creates the bar at its first call, when the total is known."""
    from tqdm import tqdm

    bar: tqdm[Any] | None = None

    def update_bar(done: int, total: int) -> None:
        nonlocal bar
        if bar is None:
            bar = tqdm(
                total=total,
                desc=label,
                unit=" fits",
                leave=False,
                smoothing=0.05,
                mininterval=interval,
                delay=interval,
            )
        bar.update(done - bar.n)

    try:
        yield update_bar
    finally:
        if bar is not None:
            bar.close()


def count_allocated_cores() -> int:
    """Count the cores allowed by the CPU affinity, the container and any batch scheduler."""
    values = (os.environ.get(name, "") for name in ALLOCATION_VARIABLES)
    return min([cpu_count(), *(int(value) for value in values if value.isdecimal() and int(value))])


def _run_in_threads(
    jobs: Iterator[Job], shared: object, thread_count: int
) -> Generator[list[Indexed]]:
    if thread_count == 1:
        return (job(shared) for job in jobs)
    pool = Parallel(thread_count, "threading", return_as="generator_unordered", batch_size=1)
    return pool(delayed(job)(shared) for job in jobs)


def _choose_chunk_size(tasks: list[Indexed], core_count: int) -> int:
    return min(MAX_CHUNK_SIZE, 1 + len(tasks) // (core_count * CHUNKS_PER_CORE))


def _build_jobs(work: Work, tasks: list[Indexed], chunk_size: int) -> list[Job]:
    """Split `tasks` into chunks, each a function of the shared data."""
    starts = range(0, len(tasks), chunk_size)
    return [partial(_run_chunk, work, tasks[start : start + chunk_size]) for start in starts]


def _run_chunk(work: Work, tasks: list[Indexed], shared: object) -> list[Indexed]:
    with _limit_native_threads():
        return [(index, work(shared, task)) for index, task in tasks]


def _count_array_bytes(shared: object) -> int:
    """Sum the sizes of the contiguous arrays within `shared`, without copying them."""
    buffers: list[pickle.PickleBuffer] = []
    cloudpickle.dumps(shared, protocol=5, buffer_callback=buffers.append)
    return sum(buffer.raw().nbytes for buffer in buffers)


def _limit_native_threads() -> Any:
    """Limit BLAS and OpenMP to one thread, so that sums do not depend on the number of cores."""
    return _find_thread_pools(len(sys.modules)).limit(limits=1)


@lru_cache(maxsize=1)
def _find_thread_pools(module_count: int) -> ThreadpoolController:
    """Scan the loaded libraries, and again whenever an import has changed `module_count`."""
    return ThreadpoolController()
