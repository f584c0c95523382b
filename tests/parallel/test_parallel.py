"""One seed gives one answer, wherever the fits run."""

import os
import subprocess
import sys
import threading
import time

import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster, Worker
from joblib import parallel_config

import trainsize as ts
from trainsize.cli import main
from trainsize.parallel import workers
from trainsize.parallel.workers import Workers

HIDE_TRAINSIZE = """
import sys
for name in ["trainsize", *(name for name in sys.modules if name.startswith("trainsize."))]:
    sys.modules[name] = None
"""
POPULATION = ts.GaussianPopulation(n_features=3000, covariance="ar1")


@pytest.fixture(autouse=True)
def eager_processes(monkeypatch):
    """Allocate two cores, and start worker processes however little work remains."""
    monkeypatch.setattr(workers, "MIN_SECONDS_FOR_PROCESSES", 0)
    monkeypatch.setattr(workers, "TIMING_SECONDS", 0)
    monkeypatch.setattr(workers, "cpu_count", lambda: 2)
    for name in workers.ALLOCATION_VARIABLES:
        monkeypatch.delenv(name, raising=False)


def analyse(method, **options):
    if method == "monte_carlo":
        return ts.monte_carlo(POPULATION, [50, 100], n_repeats=6, **options).to_json()
    if method == "eiv":
        options["n_bootstraps"] = 3
    return ts.estimate(POPULATION.draw(100, rng=0), method, n_repeats=2, **options).to_json()


@pytest.mark.parametrize("method", ["disjoint", "eiv", "learning_curve", "monte_carlo"])
def test_one_core_and_two_agree_exactly(method):
    assert analyse(method, n_jobs=1) == analyse(method, n_jobs=2)


def get_worker_id(shared, task):
    return os.getpid(), threading.get_ident()


def collect_worker_ids(pool, shared=None):
    return set(pool.map(get_worker_id, shared, range(20)))


def test_processes_start_only_if_they_save_time(monkeypatch):
    assert {pid for pid, _ in collect_worker_ids(Workers(2))} > {os.getpid()}
    monkeypatch.setattr(workers, "MIN_SECONDS_FOR_PROCESSES", 1000)
    assert collect_worker_ids(Workers(2)) == {get_worker_id(None, None)}


def test_large_matrix_is_shared_by_threads_and_gives_the_same_answer(monkeypatch):
    monkeypatch.setattr(workers, "MAX_PICKLED_BYTES", 1000)
    worker_ids = collect_worker_ids(Workers(2, releases_gil=True), np.zeros(200))
    assert {pid for pid, _ in worker_ids} == {os.getpid()}
    assert get_worker_id(None, None) not in worker_ids
    assert analyse("disjoint", n_jobs=2) == analyse("disjoint", n_jobs=1)


@pytest.mark.parametrize("name", ["SLURM_CPUS_PER_TASK", "NSLOTS"])
@pytest.mark.parametrize("n_jobs", [None, -1, 2])
def test_batch_scheduler_allocation_limits_the_cores(monkeypatch, name, n_jobs):
    monkeypatch.setenv(name, "1")
    assert collect_worker_ids(Workers(n_jobs, releases_gil=True)) == {get_worker_id(None, None)}


@pytest.mark.parametrize("value", ["", "0", "many", "64"])
def test_invalid_or_excessive_allocation_is_ignored(monkeypatch, value):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", value)
    assert workers.count_allocated_cores() == 2


@pytest.mark.parametrize("backend", ["loky", "threading", "multiprocessing"])
def test_configured_n_jobs_is_the_default(backend):
    with parallel_config(backend, n_jobs=1):
        assert collect_worker_ids(Workers(releases_gil=True)) == {get_worker_id(None, None)}
        assert collect_worker_ids(Workers(2)) != {get_worker_id(None, None)}


@pytest.mark.parametrize("backend", ["multiprocessing", "sequential"])
def test_other_joblib_back_ends_agree_exactly(backend):
    expected = analyse("disjoint", n_jobs=1)
    with parallel_config(backend):
        assert analyse("disjoint") == expected


def test_threads_agree_exactly_and_progress_stays_on_the_callers_thread(monkeypatch):
    expected, calls = analyse("disjoint", n_jobs=1), []
    with parallel_config("threading"):
        assert (
            analyse(
                "disjoint",
                n_jobs=2,
                progress=lambda *done: calls.append((threading.current_thread(), done)),
            )
            == expected
        )
    assert {thread for thread, _ in calls} == {threading.current_thread()}
    assert calls[-1][1] == (22, 22)
    monkeypatch.setattr(workers, "cpu_count", lambda: 4)
    assert analyse("disjoint", n_jobs=4) == expected
    assert analyse("disjoint", rng=1) != expected


@pytest.mark.slow
def test_a_cluster_agrees_exactly_even_when_a_worker_is_killed(capsys):
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )
    with cluster, Client(cluster):
        with parallel_config("dask"):
            assert analyse("monte_carlo") == analyse("monte_carlo", n_jobs=1)
            victims = [psutil.Process(cluster.workers[0].pid)]

            def kill_midway(done, total):
                if done > total / 4 and victims:
                    victims.pop().kill()

            actual = analyse("eiv", progress=kill_midway)
        assert not victims
        assert actual == analyse("eiv", n_jobs=1)

        for arguments in (["--scheduler", cluster.scheduler_address], ["--jobs", "1"]):
            assert main(["demo", "--repeats", "1", "--json", *arguments]) == 0
        on_cluster, local = capsys.readouterr().out.splitlines()
        assert on_cluster == local


def test_scheduler_does_not_need_trainsize(tmp_path):
    address_path = tmp_path / "scheduler.json"
    command = [sys.executable, "-m", "distributed.cli.dask_scheduler", "--host", "127.0.0.1"]
    command += ["--port", "0", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    command += ["--scheduler-file", address_path, "--preload", HIDE_TRAINSIZE]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as scheduler:
        try:
            while not address_path.exists():
                assert scheduler.poll() is None
                time.sleep(0.01)
            with Client(scheduler_file=address_path) as client:
                worker = client.sync(start_worker, client.scheduler.address)
                with parallel_config("dask"):
                    assert analyse("disjoint") == analyse("disjoint", n_jobs=1)
                client.sync(worker.close)
        finally:
            scheduler.kill()


async def start_worker(address):
    return await Worker(address, nthreads=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")


def test_dask_worker_without_trainsize_raises_input_error():
    cluster = LocalCluster(
        n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0", preload=[HIDE_TRAINSIZE]
    )
    expectation = pytest.raises(ts.InputError, match=r"could not import .*trainsize")
    with cluster, Client(cluster), parallel_config("dask"), expectation:
        analyse("disjoint")
