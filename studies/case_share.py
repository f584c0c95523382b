"""Validate the sizes for a study whose fraction of cases differs from its pilot's."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from studies.calibration import checks, cohorts, fitting, pilots, training, truth
from studies.harness import print_table, run_cases
from trainsize.methods.disjoint.meta_model import CurveMetaModel
from trainsize.metrics import AUC
from trainsize.planning.case_share import compute_size_factor
from trainsize.results import sizing
from trainsize.results.curve import Curve
from trainsize.results.goals import Goal

MIN_LEARNABLE = 0.7  # the AUC with 160 samples
BALANCED, RARE = (0.35, 0.65), 0.25  # the cohort's fraction of cases
LOWER_FRACTIONS = (0.05, 0.15, 0.3)
MIN_CONTROLS, MIN_RARE_CASES = 230, 140
MAX_TRAINING_FRACTION = 0.8  # of each class; the rest are scored
MIN_CASES = 6
MAX_SIZE = 640
MIN_TARGET = 0.6
CENSORINGS, STUDIES_PER_CENSORING = 10, 2


def list_designs() -> list[tuple[str, str, float]]:
    """List (cohort, outcome, fraction): fewer cases for balanced outcomes, more for rare ones."""
    curves = cohorts.load_published_curves().query("origin == 'real' and n == 160")
    chosen = []
    for row in curves[curves["mean"] >= MIN_LEARNABLE].itertuples():
        y = cohorts.load_cohort(row.cohort, row.outcome, "plain").y
        if BALANCED[0] <= y.mean() <= BALANCED[1] and (y == 0).sum() >= MIN_CONTROLS:
            chosen += [
                (row.cohort, row.outcome, case_fraction) for case_fraction in LOWER_FRACTIONS
            ]
        elif y.mean() <= RARE and y.sum() >= MIN_RARE_CASES:
            chosen.append((row.cohort, row.outcome, 0.5))
    return chosen


def measure_true_aucs(name: str, outcome: str, case_fraction: float) -> dict[int, list[float]]:
    """Train on subsets with `case_fraction`, and score each model on the rest of the cohort."""
    cohort, rng = (
        cohorts.load_cohort(name, outcome, "plain"),
        cohorts.create_rng(name, outcome, case_fraction),
    )
    train_on = training.create_trainer(cohort, rng)
    cases, controls = np.flatnonzero(cohort.y == 1), np.flatnonzero(cohort.y == 0)

    def train_and_score(n: int) -> float:
        n_cases = round(n * case_fraction)
        model = train_on(
            rng.choice(cases, n_cases, replace=False),
            rng.choice(controls, n - n_cases, replace=False),
        )
        return training.score_held_out(cohort, model)

    max_size = min(
        MAX_TRAINING_FRACTION
        * min(len(cases) / case_fraction, len(controls) / (1 - case_fraction)),
        MAX_SIZE,
    )
    sizes = [n for n in truth.SIZES if MIN_CASES / case_fraction <= n <= max_size]
    return {n: [train_and_score(n) for _ in range(40 if n <= 160 else 20)] for n in sizes}


def list_survival_outcomes() -> list[tuple[str, str]]:
    """List the learnable real outcomes, and one constructed outcome from each cohort."""
    curves = cohorts.load_published_curves("survival").query("n == 320")
    real = curves[(curves.origin == "real") & (curves["mean"] >= MIN_TARGET)]
    constructed = curves[(curves.origin != "real") & (curves["mean"] >= MIN_LEARNABLE)]
    chosen = pd.concat([real, constructed.groupby("cohort").head(1)])
    return list(zip(chosen.cohort, chosen.outcome, strict=True))


def measure_true_concordances(name: str, outcome: str) -> dict[int, list[float]]:
    """Train with half of the events censored at random, and score on the full follow-up."""
    cohort, rng = (
        cohorts.load_cohort(name, outcome, "plain"),
        cohorts.create_rng(name, outcome, "censored"),
    )
    time, event = cohort.y.T
    max_size = min(MAX_TRAINING_FRACTION * len(time), MAX_SIZE)
    sizes = [n for n in truth.SIZES if 2 * MIN_CASES / event.mean() <= n <= max_size]
    values: dict[int, list[float]] = {n: [] for n in sizes}
    for _ in range(CENSORINGS):
        dropouts = rng.exponential(size=len(time))
        ends = dropouts * np.median((time / dropouts)[event == 1])
        censored = np.column_stack([np.minimum(time, ends), event * (time <= ends)])
        censored_cohort = replace(cohort, y=censored)
        train_on = training.create_trainer(censored_cohort, rng)
        for n in sizes * STUDIES_PER_CENSORING:
            model = train_on(censored_cohort.draw_stratified(n, rng))
            values[n].append(training.score_held_out(cohort, model))
    return values


def average_by_size(values: dict[Any, list[float]]) -> pd.Series:
    return pd.Series({int(n): np.mean(scores) for n, scores in values.items()})


def get_published_means(name: str, outcome: str) -> pd.Series:
    curves = truth.get_published_curves(cohorts.get_family(name, outcome))
    return pd.Series({n: mean for n, (mean, _) in curves[name, outcome, "plain"].items()})


def compute_factor(name: str, outcome: str, case_fraction: float | None) -> float:
    """Return the size factor for `case_fraction`, or if it is None for half the cohort's."""
    cohort = cohorts.load_cohort(name, outcome, "plain")
    spec = cohort.build_outcome(cohort.y).describe()
    return compute_size_factor(spec, case_fraction or spec.proportions[1] / 2)


def compute_true_curve_ratios(
    cohort_curve: pd.Series, true: pd.Series, factor: float
) -> list[float]:
    """Return recommended over required size for each target in `true`, from `cohort_curve`."""
    equivalent_sizes = true.index / factor
    inside = (equivalent_sizes >= cohort_curve.index[1]) & (
        equivalent_sizes <= cohort_curve.index[-2]
    )
    targets = true[inside & (true >= MIN_TARGET)]
    log_sizes = np.interp(
        targets, cohort_curve.cummax(), np.log(cohort_curve.index), -np.inf, np.inf
    )
    return list(factor * np.exp(log_sizes) / targets.index)


def compute_pilot_ratios(
    curve: Curve, pilot_size: int, true: pd.Series, factor: float
) -> list[float]:
    """Return the same ratios from a pilot's `curve`, at equivalent sizes from N to 4N."""
    multiples = true.index / factor / pilot_size
    targets = true[(multiples >= 1) & (multiples <= 4) & (true >= MIN_TARGET)]
    return [
        factor * sizing.compute_required_sizes(curve, Goal(AUC, target=target))[0] / n
        for n, target in targets.items()
    ]


def iter_binary_ratios() -> Iterator[tuple[str, Any, str, float]]:
    measured, table = (
        run_cases("case_share_curves", measure_true_aucs, list_designs()),
        pilots.load_table(),
    )
    with_signal = fitting.select_with_signal(table).query("variant == 'plain'")

    @cache
    def fit_excluding_study(study: str) -> CurveMetaModel:
        return fitting.fit_meta_model(table[table.study != study])

    for (name, outcome, case_fraction), aucs in measured.items():
        true, cohort_curve, label = (
            average_by_size(aucs),
            get_published_means(name, outcome),
            f"{name} {outcome}",
        )
        factor = compute_factor(name, outcome, case_fraction)
        for ratio in compute_true_curve_ratios(cohort_curve, true, factor):
            yield "from the true curve", case_fraction, label, ratio
            yield "the same, ignoring the fraction", case_fraction, label, ratio / factor
        rows = with_signal[(with_signal.cohort == name) & (with_signal.outcome == outcome)]
        for row in rows.to_dict("records"):
            curve = checks.predict_curve(row, fit_excluding_study(row["study"]))
            for ratio in compute_pilot_ratios(curve, row["n"], true, factor):
                yield "from pilots", case_fraction, label, ratio
            for ratio in compute_pilot_ratios(curve, row["n"], cohort_curve, 1):
                yield "from pilots, at the pilot's fraction", case_fraction, label, ratio


def iter_survival_ratios() -> Iterator[tuple[str, Any, str, float]]:
    measured = run_cases("event_share_curves", measure_true_concordances, list_survival_outcomes())
    for case, values in measured.items():
        for ratio in compute_true_curve_ratios(
            get_published_means(*case), average_by_size(values), compute_factor(*case, None)
        ):
            yield "survival, from the true curve", "half", " ".join(case), ratio


def summarize_ratios(ratios: pd.DataFrame) -> pd.Series:
    """Return quartiles over outcomes of the median ratio, which is infinite for unmet targets."""
    by_outcome = ratios.groupby("outcome").ratio.median()
    low, middle, high = by_outcome.quantile([0.25, 0.5, 0.75])
    statistics = {"outcomes": len(by_outcome), "sizes": len(ratios), "median": middle}
    return pd.Series(statistics | {"lower quartile": low, "upper quartile": high})


if __name__ == "__main__":
    rows = pd.DataFrame(
        [*iter_binary_ratios(), *iter_survival_ratios()],
        columns=["sizes from", "case fraction", "outcome", "ratio"],
    )
    grouped = rows.astype({"case fraction": str}).groupby(["sizes from", "case fraction"])[
        ["outcome", "ratio"]
    ]
    print_table("Recommended size over required size", grouped.apply(summarize_ratios))
