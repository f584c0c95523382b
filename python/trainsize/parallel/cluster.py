"""Run jobs on a Dask cluster."""

import operator
import pickle
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError, wait
from contextlib import contextmanager
from typing import Any

from trainsize.errors import InputError

CONNECT_TIMEOUT = 10  # seconds, as are the next two
WORKER_TIMEOUT = 10
WORKER_POLL_INTERVAL = 2
SCHEDULER_LOST_MESSAGE = (
    "The Dask scheduler stopped answering, or cancelled the work. Check that it is running, and "
    "try again."
)


@contextmanager
def connect_cluster(scheduler: str | None) -> Iterator[None]:
    """Send the work in this context to the Dask scheduler at that address, unless it is None."""
    if scheduler is None:
        yield
        return
    try:
        from distributed import Client
        from joblib import parallel_config

        client = Client(scheduler, timeout=CONNECT_TIMEOUT)
    except ImportError as error:
        raise InputError("A cluster needs Dask: run `pip install distributed`.") from error
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {scheduler}: {error}") from error
    with client, parallel_config("dask", wait_for_workers_timeout=WORKER_TIMEOUT):
        yield


def count_cluster_cores(backend: Any) -> int:
    """Count the cores of joblib's Dask `backend`, which waits up to its timeout for a worker."""
    if backend.client.status != "running":
        raise InputError(SCHEDULER_LOST_MESSAGE)
    try:
        core_count = backend.effective_n_jobs(-1)
    except TimeoutError:
        core_count = 0
    except (OSError, CancelledError) as error:
        raise InputError(SCHEDULER_LOST_MESSAGE) from error
    if not core_count:
        raise InputError(
            f"The Dask scheduler has had no worker for {backend.wait_for_workers_timeout:g} "
            "seconds. Its workers may still be queued, or may have been stopped. Try again once "
            "one is running; in Python, `client.wait_for_workers(1)` waits for that."
        )
    return core_count


def run_on_cluster[T](
    jobs: Sequence[Callable[[object], T]], shared: object, backend: Any
) -> Generator[T]:
    """Yield `job(shared)` for each job, in order.

    This bypasses joblib's `Parallel`, which never returns once Dask has abandoned a job.
    """
    import cloudpickle

    client, options = backend.client, {"pure": False} | backend.submit_kwargs

    def upload(value: object) -> Any:
        # The scheduler unpickles the task graph, so it would need trainsize for anything but
        # bytes. Unlike a scatter, a task is also recomputed if its worker dies.
        return client.submit(pickle.loads, cloudpickle.dumps(value), **options)

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        shared_future = upload(shared)
    futures = [client.submit(operator.call, upload(job), shared_future, **options) for job in jobs]
    try:
        with backend.retrieval_context():
            for future in futures:
                yield _wait_for_result(future, backend)
    finally:
        for future in (*futures, shared_future):
            future.release()


def _wait_for_result(future: Any, backend: Any) -> Any:
    """Wait for `future` for as long as the cluster has a worker to run it."""
    import asyncio

    from distributed import KilledWorker
    from distributed.comm import CommClosedError

    async def gather_result() -> Any:
        return await backend.client.gather(future, asynchronous=True)

    if backend.client.status != "running":
        raise InputError(SCHEDULER_LOST_MESSAGE)
    request = asyncio.run_coroutine_threadsafe(gather_result(), backend.client.loop.asyncio_loop)
    try:
        while not wait([request], timeout=WORKER_POLL_INTERVAL).done:
            count_cluster_cores(backend)
        return request.result()
    except KilledWorker as error:
        raise InputError(
            "Dask's workers were killed each time they took this work, most likely for lack of "
            "memory. Give each more memory or fewer threads, or keep the most variable features."
        ) from error
    except ImportError as error:
        raise InputError(
            f"A Dask worker could not import a module ({error}). Install the same versions of "
            "trainsize and of the learner's libraries on every worker."
        ) from error
    except (CancelledError, CommClosedError) as error:
        raise InputError(SCHEDULER_LOST_MESSAGE) from error
    finally:
        request.cancel()
