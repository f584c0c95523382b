"""However a run ends, it leaves no worker and no copy of the matrix, and says what happened.

Nothing here waits for a set time: pytest-timeout ends a wait whose condition never comes.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster
from joblib import parallel_config
from joblib.externals.loky.process_executor import _ExecutorManagerThread

import trainsize as ts
from trainsize.cli import main
from trainsize.parallel import cluster, processes, workers
from trainsize.parallel.interrupts import defer_sigint
from trainsize.parallel.processes import run_in_processes
from trainsize.parallel.workers import Workers

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc and sends signals")

CLI_ARGUMENTS = ["-m", "trainsize", "demo", "--repeats", "100", "--jobs", "2"]
ESTIMATE = """
import trainsize as ts
ts.estimate(ts.GaussianPopulation(n_features=5000).draw(100, rng=0), n_repeats=100, n_jobs=2)
"""
PYTHON_ARGUMENTS = ["-c", ESTIMATE]
INTERRUPT_THREADS = """
import signal, sys
import trainsize as ts
from trainsize.parallel import workers
workers.MAX_PICKLED_BYTES = 1000
pilot = ts.GaussianPopulation().draw(100, rng=0)
try:
    ts.estimate(pilot, n_jobs=2, progress=lambda done, _: done and signal.raise_signal(2))
except KeyboardInterrupt:
    sys.exit(130)
"""
FORCE_MEMORY_MAPPING = """
from trainsize.parallel import workers, processes
processes.MAX_PICKLED_BYTES = 1000
"""


def wait_until(condition):
    while not (result := condition()):
        time.sleep(0.01)
    return result


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def has_loaded_glmnet(process):
    return "_lognet" in Path(f"/proc/{process.pid}/maps").read_text()


class Run:
    """An analysis in a new process group, with a separate temporary directory."""

    def __init__(self, arguments, directory):
        self.directory = directory
        directory.mkdir()
        self.parent = psutil.Popen(
            [sys.executable, *arguments],
            env=os.environ | {"JOBLIB_TEMP_FOLDER": str(directory)},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            # A suite started in the background ignores SIGINT, which a child would inherit.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        self.children = []

    def find_workers(self, fitting):
        assert self.parent.poll() is None, self.parent.communicate()
        self.children = self.parent.children()
        found = [child for child in self.children if "LokyProcess" in str(child.cmdline())]
        if fitting:
            found = [worker for worker in found if has_loaded_glmnet(worker)]
        return found if len(found) >= (2 if fitting else 1) else None

    def wait_for_workers(self, fitting=True):
        return wait_until(lambda: self.find_workers(fitting))

    def wait_for_clean_exit(self):
        errors = self.parent.communicate()[1]  # returns only when no process holds the pipes
        wait_until(lambda: all(map(has_ended, self.children)))
        assert not list(self.directory.iterdir())
        return errors


@pytest.fixture
def start(tmp_path):
    runs = []

    def start_run(arguments):
        runs.append(Run(arguments, tmp_path / "temporary"))
        return runs[-1]

    yield start_run
    for run in runs:
        for process in (run.parent, *run.children):
            with suppress(psutil.NoSuchProcess):
                process.kill()


@pytest.mark.parametrize(
    ("arguments", "signal_name", "fitting"),
    [
        (PYTHON_ARGUMENTS, "SIGKILL", True),
        (PYTHON_ARGUMENTS, "SIGKILL", False),
        (PYTHON_ARGUMENTS, "SIGSEGV", True),
        (CLI_ARGUMENTS, "SIGTERM", True),
    ],
    ids=["killed", "killed while workers start", "crashed", "shell terminated"],
)
def test_nothing_outlives_the_parent(start, arguments, signal_name, fitting):
    run = start(arguments)
    run.wait_for_workers(fitting)
    run.parent.rlimit(psutil.RLIMIT_CORE, (0, 0))
    run.parent.send_signal(signal.Signals[signal_name])
    run.wait_for_clean_exit()
    assert run.parent.returncode == -signal.Signals[signal_name]


def test_no_copy_is_left_when_every_process_is_killed_at_once(start):
    run = start(PYTHON_ARGUMENTS)
    run.wait_for_workers()
    os.killpg(run.parent.pid, signal.SIGKILL)
    run.wait_for_clean_exit()
    for semaphore in Path("/dev/shm").glob(f"sem.loky-{run.parent.pid}-*"):
        semaphore.unlink()


def test_memory_mapped_file_is_removed_when_the_parent_is_killed(start):
    run = start(["-c", FORCE_MEMORY_MAPPING + ESTIMATE])
    run.wait_for_workers()
    (copy,) = [path for path in run.directory.rglob("*.pkl") if path.stat().st_size > 100_000]
    assert copy.stat().st_size > 100 * 5000 * 4
    run.parent.kill()
    run.wait_for_clean_exit()


@pytest.mark.parametrize("fitting", [False, True], ids=["while workers start", "while they fit"])
def test_ctrl_c_exits_130_quietly(start, fitting):
    run = start(CLI_ARGUMENTS)
    run.wait_for_workers(fitting)
    os.killpg(run.parent.pid, signal.SIGINT)
    errors = run.wait_for_clean_exit()
    assert run.parent.returncode == 130
    assert errors.endswith("trainsize: interrupted\n")
    assert "Traceback" not in errors
    assert "Warning" not in errors


def test_ctrl_c_while_threads_fit_raises_keyboard_interrupt(start):
    run = start(["-c", INTERRUPT_THREADS])
    errors = run.wait_for_clean_exit()
    assert (run.parent.returncode, errors) == (130, "")


def test_deferred_sigint_is_delivered_at_the_end_of_the_context():
    steps = []
    before = signal.signal(signal.SIGINT, lambda number, frame: steps.append("interrupt"))
    with defer_sigint():
        signal.raise_signal(signal.SIGINT)
        steps.append("step")
    signal.signal(signal.SIGINT, before)
    assert steps == ["step", "interrupt"]


def test_a_killed_worker_raises_input_error(start):
    run = start(CLI_ARGUMENTS)
    run.wait_for_workers()[0].kill()
    errors = run.wait_for_clean_exit()
    assert run.parent.returncode == 2
    assert "trainsize: A worker process was killed" in errors
    assert "Traceback" not in errors


def test_full_temporary_directory_raises_input_error(tmp_path, monkeypatch, capsys):
    def dump_to_full_disk(value, path):
        Path("/dev/full").write_bytes(b"0")

    monkeypatch.setenv("JOBLIB_TEMP_FOLDER", str(tmp_path))
    monkeypatch.setattr("joblib._memmapping_reducer.dump", dump_to_full_disk)
    monkeypatch.setattr(processes, "MAX_PICKLED_BYTES", 1000)
    monkeypatch.setattr(workers, "MIN_SECONDS_FOR_PROCESSES", 0)
    monkeypatch.setattr(workers, "TIMING_SECONDS", 0)
    assert main(["demo", "--repeats", "1", "--jobs", "2"]) == 2
    message = capsys.readouterr().err
    assert "No space left on device" in message
    assert "JOBLIB_TEMP_FOLDER" in message
    assert not list(tmp_path.iterdir())
    assert main(["demo", "--repeats", "1", "--jobs", "1"]) == 0  # the remedy that it names


@pytest.mark.parametrize("max_bytes", [10, 10**6], ids=["memory-mapped", "pickled"])
def test_workers_receive_any_array_and_cannot_modify_the_original(tmp_path, monkeypatch, max_bytes):
    def overwrite_first_array(shared):
        shared[0][:] = 0

    def copy_arrays(shared):
        return [np.array(array) for array in shared]

    monkeypatch.setenv("JOBLIB_TEMP_FOLDER", str(tmp_path))
    monkeypatch.setattr(processes, "MAX_PICKLED_BYTES", max_bytes)
    x = np.random.default_rng(0).normal(size=(7, 9))
    arrays = [x, x.T, x[::2, ::3], x[:, :0], x > 0, x.astype("f4"), np.array(["a", None])]
    jobs = [overwrite_first_array] * 4 + [copy_arrays]
    (copies,) = filter(None, run_in_processes(jobs, arrays, 2))
    for copy, array in zip(copies, arrays, strict=True):
        np.testing.assert_array_equal(copy, array, strict=True)
    wait_until(lambda: not list(tmp_path.rglob("*.pkl")))


def start_cluster(**options):
    return LocalCluster(
        threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0", **options
    )


def test_cluster_without_workers_raises_input_error(monkeypatch, capsys):
    monkeypatch.setattr(cluster, "WORKER_TIMEOUT", 0.1)
    with start_cluster(n_workers=0) as empty:
        assert main(["demo", "--scheduler", empty.scheduler_address]) == 2
    assert "Its workers may still be queued" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("disrupt", "message"),
    [
        (lambda local_cluster: local_cluster.scale(0), "no worker"),
        (lambda local_cluster: local_cluster.close(), "stopped answering"),
    ],
    ids=["workers", "scheduler"],
)
def test_a_cluster_lost_midway_raises_input_error(disrupt, message):
    def disrupt_once(done, total):
        if done and disruptions:
            disruptions.pop()(local_cluster)

    disruptions = [disrupt]
    local_cluster = start_cluster(n_workers=1, processes=False, protocol="tcp")
    with (
        local_cluster,
        Client(local_cluster),
        parallel_config("dask", wait_for_workers_timeout=0.1),
    ):
        pilot = ts.GaussianPopulation().draw(100, rng=0)
        with pytest.raises(ts.InputError, match=message):
            ts.estimate(pilot, n_repeats=100, progress=disrupt_once)


def test_work_that_kills_every_dask_worker_raises_input_error():
    with (
        start_cluster(n_workers=1, scheduler_kwargs={"allowed_failures": 0}) as local_cluster,
        Client(local_cluster),
        parallel_config("dask", wait_for_workers_timeout=600),  # the worker is restarted
        pytest.raises(ts.InputError, match="workers were killed each time"),
    ):
        Workers().map(lambda shared, task: os._exit(1), None, [0])


@pytest.mark.filterwarnings("ignore:.*tasks:UserWarning")
def test_abandoning_a_run_while_a_job_is_queued_is_quiet(monkeypatch):
    """Delay loky's manager thread, so that a job is still queued at the shutdown."""
    process_result, failures = _ExecutorManagerThread.process_result_item, []

    def process_result_slowly(self, result):
        process_result(self, result)
        time.sleep(0.3)

    def get_pid(shared):
        time.sleep(0.02)
        return os.getpid()

    monkeypatch.setattr(_ExecutorManagerThread, "process_result_item", process_result_slowly)
    monkeypatch.setattr(threading, "excepthook", failures.append)
    results = run_in_processes([get_pid] * 100_000, None, 2)
    worker = psutil.Process(next(results))
    next(results)
    results.close()
    assert not failures
    assert has_ended(worker)
