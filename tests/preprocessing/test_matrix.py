"""The precision and memory of a large prepared matrix."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import trainsize as ts
from synthetic_pilots import (
    Y,
    draw_noise,
)
from trainsize.io import matrices
from trainsize.preprocessing import subjects, value_kinds, values


@pytest.fixture
def small_size_limits(monkeypatch):
    monkeypatch.setattr(values, "MAX_FLOAT64_CELLS", 0)
    monkeypatch.setattr(matrices, "CELLS_PER_BLOCK", 1000)


@pytest.mark.parametrize("convert", [np.array, np.asfortranarray, pd.DataFrame])
def test_large_pilot_is_a_float32_copy(small_size_limits, convert):
    x = 8 + draw_noise(300)
    source = convert(x.copy())
    pilot = ts.Pilot(source, [None, *Y[1:]], exclude=["0", "7"])
    source *= 0
    assert pilot.x.dtype == np.float32
    assert np.array_equal(pilot.x, np.delete(x, [0, 7], axis=1)[1:].astype(np.float32))


@pytest.mark.parametrize(("level", "spread"), [(1e6, 1), (0, 1e-30), (0, 1e30)])
def test_float64_is_kept_if_one_feature_needs_it(small_size_limits, level, spread):
    x = draw_noise(300)
    x[:, 5] = level + spread * x[:, 5]
    assert np.array_equal(ts.Pilot(x, Y, scale="none").x, x)


@pytest.mark.parametrize("convert", [np.asarray, pd.DataFrame])
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_preparing_counts_makes_no_second_copy(small_size_limits, monkeypatch, convert):
    monkeypatch.setattr(value_kinds, "MAX_CELLS_INSPECTED", 10_000)
    monkeypatch.setattr(matrices, "CELLS_PER_BLOCK", 20_000)
    monkeypatch.setattr(subjects, "COMPARED_FEATURE_COUNT", 400)
    rng = np.random.default_rng(0)
    # So large that no copy fits in memory which the process holds already.
    counts = rng.poisson(rng.lognormal(2, 3, 24_000), (400, 24_000))
    source, y = convert(counts), np.arange(400) % 2
    ts.Pilot(convert(counts[:, :500]), y)  # loads the code
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = read_peak_resident_bytes()
    pilot = ts.Pilot(source, y)
    assert pilot.x.shape[1] < 24_000
    assert 0.5 * counts.nbytes < read_peak_resident_bytes() - before < 1.5 * counts.nbytes


def read_peak_resident_bytes():
    """Read the kernel's figure, because tracemalloc counts an array that shrinks in place twice."""
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.split("VmHWM:")[1].split()[0])
