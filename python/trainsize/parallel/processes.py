"""Run jobs in joblib's worker processes, which exit with their parent and ignore Ctrl-C."""

import os
import pickle
import re
import signal
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, closing, contextmanager, suppress
from multiprocessing import resource_tracker

import psutil
from joblib import Parallel, delayed

from trainsize.errors import InputError
from trainsize.parallel.interrupts import defer_sigint

# A larger array is shared through a temporary file. A smaller one is sent with each job.
MAX_PICKLED_BYTES = 16_000_000
IDLE_TIMEOUT = 10  # seconds for which a later run can reuse the workers
PARENT_POLL_INTERVAL = 0.2  # seconds


def run_in_processes[T](
    jobs: Sequence[Callable[[object], T]], shared: object, process_count: int
) -> Generator[T]:
    """Yield `job(shared)` for each job, in order of completion."""
    pool = Parallel(
        process_count,
        "loky",
        return_as="generator_unordered",
        batch_size=1,
        max_nbytes=MAX_PICKLED_BYTES,
        mmap_mode="c",
        idle_worker_timeout=IDLE_TIMEOUT,
        initializer=_initialize_worker,
        initargs=(os.getpid(),),
    )
    try:
        with _ignore_cancelled_job_errors(), ExitStack() as stack:
            with defer_sigint():
                stack.enter_context(pool)
                with _block_sigint():
                    results = pool(delayed(job)(shared) for job in jobs)
                stack.enter_context(closing(results))
            yield from results
    except BrokenProcessPool as error:
        raise InputError(
            "A worker process was killed, most likely by the system for lack of memory, or could "
            "not load the learner. Set `n_jobs` to 1, request more memory, or keep only the most "
            "variable features."
        ) from error
    except pickle.PicklingError as error:
        # loky keeps the cause only as a formatted traceback.
        *_, cause = [str(error), *re.findall(r"^[\w.]+: .*", str(error.__cause__), re.MULTILINE)]
        raise InputError(
            f"The data and the learner could not be sent to the worker processes ({cause}). If "
            "the temporary directory is full, name another in the environment variable "
            "JOBLIB_TEMP_FOLDER. Or set `n_jobs` to 1, which needs no copy."
        ) from error


@contextmanager
def _ignore_cancelled_job_errors() -> Iterator[None]:
    """Hide the harmless KeyError that loky's thread raises for a job queued during an abort."""
    default_hook = threading.excepthook

    def report_other_errors(failure: threading.ExceptHookArgs) -> None:
        thread_name = getattr(failure.thread, "name", None)
        if (thread_name, failure.exc_type) != ("ExecutorManagerThread", KeyError):
            default_hook(failure)

    threading.excepthook = report_other_errors
    try:
        yield
    finally:
        threading.excepthook = default_hook


@contextmanager
def _block_sigint() -> Iterator[None]:
    """Block SIGINT, so that worker processes started in this context inherit the signal mask."""
    if sys.platform == "win32":
        yield
        return
    resource_tracker.ensure_running()  # starting it later could unblock the signal
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


def _initialize_worker(parent_pid: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles it and ends the workers
    threading.Thread(target=_exit_with_parent, args=(parent_pid,), daemon=True).start()


def _exit_with_parent(parent_pid: int) -> None:
    """Exit once the parent has ended. loky's workers would outlive a parent that is killed."""
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(parent_pid)
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(PARENT_POLL_INTERVAL)
    os._exit(1)
