import os
import shutil
import subprocess
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pytest

import trainsize as ts

mpl.use("Agg")

ROOT = Path(__file__).resolve().parents[1]
SHARED = Path(os.environ.get("TRAINSIZE_SHARED", ROOT.parent / "shared"))
SHARED_SUBDIRECTORIES = ("cases", "cohorts", "data", "formats")


@pytest.hookimpl(tryfirst=True)  # before `-m` deselects by marker
def pytest_collection_modifyitems(items):
    """Add the marker `r` to each test that uses `run_r`, directly or through another fixture."""
    for item in items:
        if "run_r" in item.fixturenames:
            item.add_marker(pytest.mark.r)


def report_missing_dependency(dependency, remedy):
    """Skip the current test, or fail it in CI, where every dependency must be installed."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{dependency} is missing: {remedy}")


@pytest.fixture(autouse=True)
def temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def shared():
    """The directory of real data. Tests skip if it is absent, and fail in CI if incomplete."""
    if not SHARED.is_dir():
        pytest.skip(f"{SHARED} does not exist; set TRAINSIZE_SHARED to the directory of real data")
    for name in SHARED_SUBDIRECTORIES:
        if not any((SHARED / name).glob("*")):
            report_missing_dependency(f"The real data in {SHARED / name}", "add its files")
    return SHARED


@pytest.fixture(scope="session")
def run_r():
    """A function that runs R `code` on named `arrays`, and returns its `result` vector."""
    if not shutil.which("Rscript"):
        report_missing_dependency(
            "R", "run scripts/test on Debian, or get it from https://cran.r-project.org"
        )

    def run_code(code, **arrays):
        for name, array in arrays.items():
            np.asarray(array, dtype=float).T.tofile(name)
            size, row_count = np.size(array), len(array)
            code = f"{name} <- drop(matrix(readBin('{name}', 0, {size}), {row_count}))\n{code}"
        Path("code.R").write_text(f"{code}\nwriteBin(as.double(result), 'result')")
        subprocess.run(["Rscript", "code.R"], check=True)
        return np.fromfile("result")

    return run_code


@pytest.fixture(scope="session")
def pilot():
    return ts.GaussianPopulation(covariance="ar1").draw(150, rng=0)


@pytest.fixture(scope="session")
def fit(pilot):
    return ts.estimate(pilot, n_repeats=4, n_jobs=1)
