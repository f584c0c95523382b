"""Check that validation studies of the recommended size achieve the requested widths.

A width is 3.92 SDs of the estimate over many simulated studies, which a correct 95% interval spans.
The tables report it as a multiple of the requested width.
"""

import time
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit

import trainsize as ts
from studies.calibration import cohorts, training
from studies.harness import print_table, require_data_file, run_cases
from trainsize.outcomes.base import Outcome
from trainsize.outcomes.binary import Binary
from trainsize.outcomes.continuous import Continuous
from trainsize.outcomes.multiclass import Multiclass
from trainsize.outcomes.survival import TimeToEvent
from trainsize.stats import regression

STUDIES = 600
POPULATION_SIZE = 100_000
SPAN = 2 * 1.96  # of a 95% interval, in SDs
REAL_TRAINING_SIZE, REAL_OUTCOMES, MIN_TEST_SIZE = 160, 12, 200

Scored = tuple[Outcome, np.ndarray]  # a population's outcomes, and a model's predictions of them


def draw_binary(signal: float, prevalence: float, rng: np.random.Generator, n: int) -> Scored:
    scores, uniforms = signal * rng.normal(size=n), rng.random(n)
    log_odds = scores + brentq(lambda shift: expit(scores + shift).mean() - prevalence, -99, 99)
    return Binary((uniforms < expit(log_odds)).astype(int)), log_odds


def draw_survival(
    signal: float, setting: tuple[float, str], rng: np.random.Generator, n: int
) -> Scored:
    event_fraction, censoring = setting
    scores = signal * rng.normal(size=n)
    times = rng.exponential(size=n) / np.exp(scores)
    patterns = {"steady": rng.exponential(size=n), "staggered": rng.random(n), "fixed": np.ones(n)}
    follow_up = patterns[censoring] * np.quantile(times / patterns[censoring], event_fraction)
    return TimeToEvent(np.column_stack([np.minimum(times, follow_up), times <= follow_up])), scores


def draw_continuous(signal: float, noise: str, rng: np.random.Generator, n: int) -> Scored:
    scores = signal * rng.normal(size=n)
    errors = {"normal": rng.normal, "skewed": rng.exponential, "heavy": partial(rng.standard_t, 3)}
    return Continuous(scores + errors[noise](size=n)), scores


def draw_multiclass(
    signal: float, setting: tuple[tuple[float, ...], str], rng: np.random.Generator, n: int
) -> Scored:
    proportions, spacing = setting
    k = len(proportions)
    y = rng.choice(k, n, p=proportions)
    centres = signal * np.diag(np.ones(k) if spacing == "even" else np.linspace(1.6, 0.4, k))
    x = centres[:, y] + rng.normal(size=(k, n))
    linear = centres @ x + (np.log(proportions) - np.diag(centres) ** 2 / 2)[:, None]
    return Multiclass(y, tuple(map(str, range(k)))), linear


def score_predictions(outcome: Outcome, predictions: np.ndarray) -> float:
    return outcome.score_predictions(predictions, np.zeros(len(outcome.y)))


def draw_population(draw: Callable[..., Scored], setting: Any, value: float, n: int) -> Scored:
    """Draw a population of `n` whose model has about `value` on the primary metric."""

    def draw_with_signal(signal: float, size: int) -> Scored:
        return draw(signal, setting, np.random.default_rng(0), size)

    signal = brentq(
        lambda strength: score_predictions(*draw_with_signal(strength, n // 5)) - value,
        0.05,
        12,
        xtol=0.01,
    )
    return draw_with_signal(signal, n)


def compute_validation_size(
    outcome: Outcome, predictions: np.ndarray, width: float
) -> ts.ValidationSize:
    value, proportions = score_predictions(outcome, predictions), outcome.describe().proportions
    if isinstance(outcome, Binary):
        return ts.validation_size(value, proportions[1], width)
    if isinstance(outcome, Multiclass):
        return ts.validation_size(value, class_shares=proportions, auc_width=width)
    kind = {"event_share": proportions[1]} if proportions else {"outcome": "continuous"}
    return ts.validation_size(concordance=value, concordance_width=width, **kind)


def fit_calibration_slope(outcome: Outcome, log_odds: np.ndarray) -> float:
    ones = np.ones(len(log_odds))
    return regression.fit_logistic(np.array([ones, log_odds]), outcome.y, ones)[1]


def compute_oe_ratio(outcome: Outcome, log_odds: np.ndarray) -> float:
    return outcome.y.mean() / expit(log_odds).mean()


def simulate_width_ratios(
    scored: Scored, width: float, studies: int = STUDIES, calibrated: bool = True
) -> dict[str, float]:
    """Return achieved over requested width for each criterion, at that criterion's size."""
    (outcome, predictions), rng = scored, np.random.default_rng(1)
    statistics = {"slope": fit_calibration_slope, "oe": compute_oe_ratio}
    ratios = {}
    for criterion in compute_validation_size(outcome, predictions, width).criteria[
        : None if calibrated else 1
    ]:
        statistic = statistics.get(criterion.name, score_predictions)
        samples = rng.integers(len(outcome.y), size=(studies, criterion.n))
        estimates = [statistic(outcome.take(rows), predictions[..., rows]) for rows in samples]
        ratios[criterion.name] = SPAN * np.std(estimates, ddof=1) / criterion.width
    return ratios


CLASS_PROPORTIONS = [(1 / 3,) * 3, (0.6, 0.3, 0.1), (0.3, 0.25, 0.15, 0.1, 0.1, 0.1)]
SETTINGS: dict[str, tuple[Callable[..., Scored], list[Any], list[float]]] = {
    "two classes": (draw_binary, [0.1, 0.3, 0.5], [0.65, 0.8, 0.9]),
    "survival": (
        draw_survival,
        list(product([0.15, 0.4, 0.8], ["steady", "staggered", "fixed"])),
        [0.6, 0.7, 0.85],
    ),
    "continuous": (draw_continuous, ["normal", "skewed", "heavy"], [0.6, 0.7, 0.85]),
    "multiclass": (
        draw_multiclass,
        list(product(CLASS_PROPORTIONS, ["even", "uneven"])),
        [0.65, 0.8, 0.9],
    ),
}


def run_simulated_case(family: str, index: int, value: float, width: float) -> dict[str, float]:
    draw, settings, _ = SETTINGS[family]
    # The calibration criteria do not depend on the main metric's width, so once is enough.
    return simulate_width_ratios(
        draw_population(draw, settings[index], value, POPULATION_SIZE), width, STUDIES, width == 0.1
    )


def run_real_case(name: str, outcome: str) -> float:
    """Return the width ratio, with a lasso's held-out scores in a cohort as the population."""
    cohort, rng = (
        cohorts.load_cohort(name, outcome, "plain"),
        cohorts.create_rng("validation", name, outcome),
    )
    model = training.create_trainer(cohort, rng)(cohort.draw_stratified(REAL_TRAINING_SIZE, rng))
    scored = cohort.build_outcome(cohort.y).take(model.test), model.predictions[..., model.test]
    if len(model.test) < MIN_TEST_SIZE or not 0.55 < score_predictions(*scored) < 0.95:
        return np.nan
    return next(iter(simulate_width_ratios(scored, 0.1, calibrated=False).values()))


def list_strong_outcomes(family: str) -> list[tuple[str, str]]:
    if family == "multiclass":
        return cohorts.list_multiclass_outcomes()
    curves = cohorts.load_published_curves(family).query("origin == 'real' and n == 320")
    strongest = curves[curves["mean"] < 0.93].nlargest(4 * REAL_OUTCOMES, "mean")
    chosen = strongest.iloc[:: max(len(strongest) // REAL_OUTCOMES, 1)]
    return list(zip(chosen.cohort, chosen.outcome, strict=True))


def compare_with_pmvalsampsize() -> pd.Series:
    errors, seconds = [], []
    for row in pd.read_csv(require_data_file("data/validation_reference.csv")).to_dict("records"):
        expected = {name: row.pop(f"n_{name}") for name in ("auc", "slope", "oe")}
        function, start = ts.validation_size, time.perf_counter()
        sizes = function(**row).by_criterion
        seconds.append(time.perf_counter() - start)
        errors += [abs(sizes[name] / n - 1) for name, n in expected.items()]
    return pd.Series({"largest relative error": max(errors), "longest call, s": max(seconds)})


if __name__ == "__main__":
    print_table("Against pmvalsampsize", compare_with_pmvalsampsize(), 4)
    cases = [
        (family, *rest)
        for family, (_, settings, values) in SETTINGS.items()
        for rest in product(range(len(settings)), values, [0.1, 0.05])
    ]
    rows = []
    for (family, index, *_), ratios in run_cases(
        "validation_simulated", run_simulated_case, cases
    ).items():
        setting = SETTINGS[family][1][index]
        kind = "" if family == "two classes" else setting if family == "continuous" else setting[1]
        rows += [(family, kind, name, ratio) for name, ratio in ratios.items()]
    for family in ("binary", "survival", "continuous", "multiclass"):
        ratios = run_cases("validation_real", run_real_case, list_strong_outcomes(family)).values()
        rows += [(family, "real", "main", ratio) for ratio in ratios]
    table = pd.DataFrame(rows, columns=["outcome", "setting", "criterion", "ratio"])
    summary = table.groupby(["outcome", "setting", "criterion"], sort=False).ratio
    print_table("Achieved width over requested width", summary.agg(["count", "mean", "min", "max"]))
