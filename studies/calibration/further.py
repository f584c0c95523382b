"""Build the tables of pilots for outcomes and learners other than the binary lasso."""

from pathlib import Path
from typing import Any

import pandas as pd

import trainsize as ts
from studies.calibration import cohorts, pilots, truth
from studies.harness import run_cases
from trainsize.methods.disjoint.meta_features import draw_pairs_and_folds
from trainsize.methods.resampling import EstimationContext
from trainsize.parallel.workers import Workers

KINDS = ("survival", "continuous", "multiclass", "ridge", "forest")
PILOT_SIZES = (40, 60, 80, 120, 160, 240)
PILOTS_PER_SIZE = {"survival": 16, "continuous": 4, "multiclass": 4, "ridge": 2, "forest": 2}
RIDGE_SURVIVAL_PILOTS = 6
LARGE_SURVIVAL_PILOTS = (480, 640)  # where selection bias is small
SIZES_PER_CONSTRUCTED_OUTCOME = 2
OUTCOMES_DRAWN = {  # for the forest, the number of learnable outcomes
    "ridge": {"binary": 80, "continuous": 16, "survival": 24, "multiclass": 6},
    "forest": {"binary": 20, "continuous": 5, "survival": 2, "multiclass": 4},
}
MIN_LEARNABLE = 0.57  # the lasso's performance with 160 samples
TRUE_REPEATS = {40: 24, 60: 16, 80: 16, 120: 12, 160: 12, 240: 8, 320: 8, 480: 6, 640: 6}
MAX_TRAINING_FRACTION = 0.85
FOREST_REPEATS = 4
# The first replicate number of each draw of pilots. The survival constants need two draws.
SURVIVAL_DRAWS, FRESH_DRAW = (0, 100), 200
# Few real survival pilots show a signal. Later replicates, and all pilots of other learners,
# are measured only if they pass a cheap screening test.
UNSCREENED_REPLICATES, SCREENING_REPEATS, MIN_SCREENING_Z = 4, 2, 0.8

Analysis = tuple[str, str, str]  # a cohort, an outcome, and "plain" or a learner


def list_analyses(kind: str) -> list[Analysis]:
    """Draw the analyses of a `kind` that has no published curves from all the real outcomes."""
    if kind == "multiclass":
        return [(name, outcome, "plain") for name, outcome in cohorts.list_multiclass_outcomes()]
    real, chosen = cohorts.load_published_curves(None).query("origin == 'real' and n == 160"), []
    for family, count in OUTCOMES_DRAWN[kind].items():
        rows = real[real.family == family]
        # The forest gets few outcomes, so the draw is stratified by learnability.
        is_learnable = rows["mean"] > (MIN_LEARNABLE if kind == "forest" else 0)
        strata = [
            list(zip(stratum.cohort, stratum.outcome, strict=True))
            for stratum in (rows[is_learnable], rows[~is_learnable])
        ]
        if family == "multiclass":
            strata = [cohorts.list_multiclass_outcomes()]
        for candidates in strata:
            order = cohorts.create_rng(kind, family).permutation(len(candidates))
            fraction = count / len(strata[0])
            chosen += [(*candidates[k], kind) for k in order[: round(fraction * len(candidates))]]
    return chosen


def measure_true_curve(name: str, outcome: str, variant: str) -> dict[int, list[float]]:
    max_size = MAX_TRAINING_FRACTION * len(cohorts.load_cohort(name, outcome, variant).y)
    repeats = {n: count for n, count in TRUE_REPEATS.items() if n <= max_size}
    return truth.measure_held_out(name, outcome, variant, repeats)


def compute_true_curves(kind: str) -> dict[Analysis, truth.Curve]:
    if kind in ("survival", "continuous"):
        return truth.get_published_curves(kind)
    measured = run_cases(f"{kind}_curves", measure_true_curve, list_analyses(kind))
    return {analysis: truth.summarize_curve(values) for analysis, values in measured.items()}


def list_cases(
    kind: str, curves: dict[Analysis, truth.Curve], first_replicate: int
) -> list[tuple[Any, ...]]:
    chosen = []
    for analysis, curve in curves.items():
        real_survival = _is_real(analysis) and cohorts.get_family(*analysis[:2]) == "survival"
        sizes = [n for n in PILOT_SIZES if (2 if real_survival else 4) * n in curve]
        count = (
            RIDGE_SURVIVAL_PILOTS if real_survival and kind == "ridge" else PILOTS_PER_SIZE[kind]
        )
        if not _is_real(analysis):
            shuffled = cohorts.create_rng(*analysis).permutation(sizes).tolist()
            sizes, count = shuffled[:SIZES_PER_CONSTRUCTED_OUTCOME], 1
        chosen += [(*analysis, n, first_replicate + k) for n in sizes for k in range(count)]
        if real_survival and kind == "survival" and not first_replicate:
            large = [n for n in LARGE_SURVIVAL_PILOTS if 2 * n in curve]
            chosen += [(*analysis, n, k) for n in large for k in range(UNSCREENED_REPLICATES)]
    return chosen


def draw_pilot(name: str, outcome: str, variant: str, n: int, replicate: int) -> ts.Pilot:
    rng = cohorts.create_rng(name, outcome, variant, n, replicate)
    pilot = cohorts.load_cohort(name, outcome, variant).draw_pilot(n, rng)
    pilot.require_enough_to_resample()
    return pilot


def compute_screening_z(pilot: ts.Pilot, options: dict[str, Any], seed: object) -> float:
    context = EstimationContext(
        pilot, truth.create_learner(options), Workers(1), cohorts.create_rng("signal", seed)
    )
    _, folds = draw_pairs_and_folds(context.splitter, SCREENING_REPEATS)
    return context.outcome.compute_signal_z(context.train([folds])[0], context.metadata)


def measure_case(*case: Any) -> dict[str, float] | None:
    """Return the meta-features of one pilot, or None if drawing it raises InputError."""
    *_, variant, _, replicate = case
    options = cohorts.OPTIONS[variant]
    try:
        pilot = draw_pilot(*case)
    except ts.InputError:
        return None
    screened = replicate >= UNSCREENED_REPLICATES or variant != "plain"
    if screened and (z := compute_screening_z(pilot, options, case)) < MIN_SCREENING_Z:
        return {"signal_z": z}
    repeats = FOREST_REPEATS if variant == "forest" else pilots.REPEATS
    return pilots.measure_pilot(pilot, options, cohorts.create_rng("splits", case), repeats)


def build_table(kind: str, fresh: bool = False) -> None:
    """Write the table for `kind`. A `fresh` table is a test set of the same outcomes."""
    curves, published = compute_true_curves(kind), cohorts.load_published_curves(None)
    study_by_cohort = published.groupby("cohort").study.first()
    known = published.groupby(["cohort", "outcome"])[["origin", "limit"]].first().to_dict("index")
    rows = []
    draws = [FRESH_DRAW] if fresh else SURVIVAL_DRAWS if kind == "survival" else [0]
    cases = [case for first in draws for case in list_cases(kind, curves, first)]
    for case, measured in run_cases(f"{kind}_pilots", measure_case, cases).items():
        name, outcome, _, n, _ = case
        if measured is not None:
            metadata = {"study": study_by_cohort[name], "family": cohorts.get_family(name, outcome)}
            metadata |= known.get((name, outcome), {"origin": "real", "limit": None})
            identity = dict(zip(pilots.CASE, case, strict=True))
            rows.append(
                identity | metadata | measured | pilots.get_true_values(curves[case[:3]], n)
            )
    pilots.save_table(pd.DataFrame(rows), get_table_path(f"fresh_{kind}" if fresh else kind))


def get_table_path(kind: str) -> Path:
    return pilots.TABLE.with_name(f"{kind}_pilots.csv.gz")


def _is_real(analysis: Analysis) -> bool:
    return not analysis[1].startswith("made_")
