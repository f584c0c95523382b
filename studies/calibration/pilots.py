"""The meta-model's training table: one row per pilot, with its meta-features and true curve."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import trainsize as ts
from studies.calibration import cohorts, truth
from studies.harness import run_cases
from trainsize.learners.base import Traits
from trainsize.learners.registry import LEARNERS
from trainsize.methods.adequacy import compute_signal_threshold
from trainsize.methods.disjoint.meta_features import (
    draw_pairs_and_folds,
    measure_data,
    measure_models,
)
from trainsize.methods.resampling import EstimationContext
from trainsize.parallel.workers import Workers
from trainsize.simulation.truth import simulate_study
from trainsize.stats.scores import SIGNAL_Z

TABLE = Path(__file__).with_name("pilots.csv.gz")
CASE = ["cohort", "outcome", "variant", "n", "replicate"]
MULTIPLES = (0.5, 1, 2, 4, 8, 16)
REPEATS = 8
POPULATION_COUNT = 320
SIMULATED_STUDIES = 5  # into which the populations are grouped, to be held out in turn
STUDIES_PER_MULTIPLE = dict(zip(MULTIPLES, (10, 10, 8, 6, 3, 2), strict=True))
MAX_DISTANT_STUDY = 1300, 1e6  # the samples and matrix entries of a study beyond 4N
VARIANT_SIZES = (40, 60, 80, 120, 160)


def list_cohort_cases() -> list[tuple[str, str, str, int, int]]:
    """List the pilots to draw. Large sizes, which few cohorts allow, get more replicates."""
    cases = []
    curves = cohorts.load_published_curves().groupby(["cohort", "outcome", "origin"])
    for (name, outcome, origin), rows in curves:
        checkable = [n for n in truth.SIZES if 4 * n <= rows.n.max()]
        if origin == "real":
            counts = {n: 1 for n in truth.SIZES if 2 * n <= rows.n.max()}
            counts |= {n: 8 if n >= 120 else 4 for n in checkable if n <= 240}
        else:
            count = 1 if origin == "hidden" else 3
            chosen = cohorts.create_rng(name, outcome).choice(checkable, count, replace=False)
            counts = dict.fromkeys(chosen.tolist(), 1)
        cases += [(name, outcome, "plain", n, k) for n in counts for k in range(counts[n])]
    for name, outcome, variant in cohorts.list_variant_outcomes():
        count = 4 if name in cohorts.FURTHER_COHORTS or variant == "covariates" else 1
        cases += [(name, outcome, variant, n, k) for n in VARIANT_SIZES for k in range(count)]
    return cases


def get_learner_traits(learner: str) -> Traits:
    """Return the traits of a built-in learner, or for another name those of any estimator."""
    return LEARNERS[learner].default_traits if learner in LEARNERS else Traits()


def compute_learner_threshold(learner: str) -> float:
    return compute_signal_threshold(get_learner_traits(learner))


def measure_pilot(
    pilot: ts.Pilot, options: dict[str, Any], rng: np.random.Generator, repeats: int = REPEATS
) -> dict[str, float]:
    pilot.require_enough_to_resample()
    context = EstimationContext(pilot, truth.create_learner(options), Workers(1), rng)
    pairs, folds = context.train(draw_pairs_and_folds(context.splitter, repeats))
    signal_z = context.outcome.compute_signal_z(folds, context.metadata)
    return {
        "signal_z": signal_z,
        **measure_models(context, pairs, folds),
        **measure_data(context),
    }


def measure_cohort_pilot(name: str, outcome: str, variant: str, n: int, replicate: int) -> Any:
    """Return the meta-features of one pilot, or None if it raises InputError."""
    rng = cohorts.create_rng(name, outcome, variant, n, replicate)
    try:
        pilot = cohorts.load_cohort(name, outcome, variant).draw_pilot(n, rng)
        return measure_pilot(pilot, cohorts.VARIANT_OPTIONS[variant], rng)
    except ts.InputError:
        return None


def draw_setting(rng: np.random.Generator) -> tuple[Any, int, dict[str, Any]]:
    """Draw a simulated population, a pilot size and the lasso's options."""

    def draw_log_uniform(low: float, high: float) -> float:
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    n = int(draw_log_uniform(60, 1000) if rng.random() < 0.2 else draw_log_uniform(80, 350))
    n_features = int(
        draw_log_uniform(100, min(20_000, 2.5e6 / n))
        if rng.random() < 0.5
        else draw_log_uniform(200, 1500)
    )
    prevalence = 0.5 if rng.random() < 0.5 else rng.uniform(min(0.5, max(0.12, 22 / n)), 0.5)
    decay = 0.0 if rng.random() < 0.45 else rng.uniform(0.3, 1.5)
    options = {
        "cv_loss": "class" if rng.random() < 0.17 else "deviance",
        "l1_ratio": rng.uniform(0.2, 0.9) if rng.random() < 0.15 else 1.0,
    }
    parameters = {"n_features": n_features, "prevalence": prevalence, "effect_decay": decay}
    parameters["seed"] = int(rng.integers(1000, 10**6))
    if rng.random() < 0.08:
        n_informative = int(draw_log_uniform(2, 80))
        distance = draw_log_uniform(1.2, 4.5) / np.sqrt(
            np.sum(np.arange(1.0, n_informative + 1) ** (-2 * decay))
        )
        dispersion = draw_log_uniform(0.05, 0.6)
        fold_change = float(np.exp(distance * np.sqrt(dispersion)))
        parameters["n_features"] = min(n_features, 3000)
        return (
            ts.CountPopulation(
                n_informative=n_informative,
                fold_change=fold_change,
                dispersion=dispersion,
                **parameters,
            ),
            n,
            options,
        )
    covariance = str(rng.choice(["identity", "ar1", "compound"]))
    # A large correlated block models a pathway: many features, each a proxy for the others.
    is_pathway = covariance == "compound" and rng.random() < 0.5
    max_informative = 200 if decay or is_pathway else 16 if covariance == "identity" else 30
    n_informative = min(n_features, int(draw_log_uniform(10 if is_pathway else 1, max_informative)))
    population = ts.GaussianPopulation(
        n_informative=n_informative,
        slope=draw_log_uniform(0.7, 9) if rng.random() < 0.4 else draw_log_uniform(1.6, 5.5),
        covariance=covariance,
        correlation=rng.uniform(0.1, 0.6) if is_pathway else rng.uniform(0.3, 0.9),
        block_size=n_informative // int(rng.integers(1, 4))
        if is_pathway
        else int(rng.integers(2, 8)),
        model="mixture" if rng.random() < 0.35 else "logistic",
        n_factors=int(rng.integers(2, 25)) if rng.random() < 0.45 else 0,
        coexpression=rng.uniform(0.15, 0.65),
        covariate=bool(rng.random() < 0.12),
        **parameters,
    )
    return population, n, options


def measure_simulated_pilot(index: int) -> Any:
    rng = np.random.default_rng([2015, index])
    population, n, options = draw_setting(rng)
    try:
        measured = measure_pilot(population.draw(n, rng=rng), options, rng)
    except ts.InputError:
        return None
    if measured["signal_z"] < SIGNAL_Z:
        return None
    plan, aucs = (population, truth.create_learner(options)), {}
    max_samples, max_values = MAX_DISTANT_STUDY
    for multiple, count in STUDIES_PER_MULTIPLE.items():
        size = int(multiple * n)
        if multiple > 4 and (size > max_samples or size * population.n_features > max_values):
            break
        seeds = rng.integers(2**62, size=count)
        aucs[size] = [simulate_study(plan, (size, seed))["auc"] for seed in seeds]
    asymptote = population.assess(population.build_best_model())["auc"]
    return {"n": n, "limit": asymptote, "aucs": aucs, **measured}


def build_table() -> None:
    known = cohorts.load_published_curves().groupby(["cohort", "outcome"]).first()
    curves = truth.get_published_curves() | truth.compute_variant_curves()
    rows = []
    for case, measured in run_cases(
        "cohort_pilots", measure_cohort_pilot, list_cohort_cases()
    ).items():
        name, outcome, variant, n, _ = case
        if measured is None:
            continue
        if name in cohorts.FURTHER_COHORTS:
            metadata = {"study": cohorts.FURTHER_COHORTS[name][0], "origin": "variant"}
        else:
            metadata = known.loc[(name, outcome), ["study", "origin", "limit"]].to_dict()
            metadata["origin"] = metadata["origin"] if variant == "plain" else "variant"
        identity = dict(zip(CASE, case, strict=True))
        rows.append(identity | metadata | measured | get_true_values(curves[case[:3]], n))

    simulated = run_cases("simulated_pilots", measure_simulated_pilot, zip(range(POPULATION_COUNT)))
    for (index,), measured in simulated.items():
        if measured is not None:
            metadata = {"study": f"simulated {index % SIMULATED_STUDIES}", "origin": "simulated"}
            curve = truth.summarize_curve(measured.pop("aucs"))
            rows.append(
                {"replicate": index} | metadata | measured | get_true_values(curve, measured["n"])
            )
    save_table(pd.DataFrame(rows), TABLE)


def save_table(table: pd.DataFrame, path: Path) -> None:
    table = table.dropna(subset="true_1").round(4)
    table.to_csv(path, index=False, compression={"method": "gzip", "mtime": 0})


def load_table(path: Path = TABLE) -> pd.DataFrame:
    """Read a table, and add a `weight` that sums to 1 within each outcome and size."""
    table = pd.read_csv(path)
    pilot_counts = table.groupby(CASE[:4]).n.transform("size")
    return table.assign(weight=1 / pilot_counts.fillna(1))


def get_true_values(curve: truth.Curve, n: int) -> dict[str, float]:
    unknown = (np.nan, np.nan)
    means = {f"true_{k}": curve.get(int(k * n), unknown)[0] for k in MULTIPLES}
    return means | {"sd_2": curve.get(2 * n, unknown)[1]}
