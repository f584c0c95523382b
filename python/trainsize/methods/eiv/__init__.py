"""The errors-in-variables (EIV) method of Safo, Song and Dobbin (2015).

| Paper                                                         | Module          |
|---------------------------------------------------------------|-----------------|
| 2.4.1, the tolerance at one size, and Guideline 1 of 2.5      | `tolerances.py` |
| 2.4.2, the subsets of the pilot, their folds and bootstraps   | `splits.py`     |
| 2.4.3, the Box-Cox regression of size on tolerance            | `box_cox.py`    |
| 2.6, from the slope to accuracy                               | `SlopeScale`    |
"""

import numpy as np

from trainsize.arrays import Array
from trainsize.diagnostics import Diagnostic, Status, format_message
from trainsize.methods import adequacy
from trainsize.methods.base import Method
from trainsize.methods.eiv.box_cox import MIN_TOLERANCE, BoxCox, fit_box_cox
from trainsize.methods.eiv.splits import choose_subset_sizes, draw_subsets
from trainsize.methods.eiv.tolerances import (
    Tolerances,
    draw_monte_carlo_replicates,
    estimate_at_size,
)
from trainsize.methods.resampling import EstimationContext
from trainsize.metrics import MAX_SLOPE
from trainsize.options import MAX_SIZE, MIN_SIZE
from trainsize.outcomes.binary import Binary
from trainsize.results.curve import Curve, UncertaintyType, build_size_grid
from trainsize.results.records import MethodResult, convert_arrays_to_columns
from trainsize.stats.scores import Predictions

N_DRAWS = 100
KNOT_TOLERANCES = np.geomspace(1e-3, 10, 60)
MAX_EMPTY_FIT_FRACTION = 0.1


def estimate(
    context: EstimationContext, n_repeats: int, n_bootstraps: int, box_cox: str
) -> MethodResult:
    """Estimate the tolerance at seven sizes, and extrapolate it."""
    outcome = context.outcome
    assert isinstance(outcome, Binary)

    # Section 2.4.2.
    sizes = choose_subset_sizes(
        context.size, min(outcome.count_groups_by_class(context.metadata.groups))
    )
    by_size = draw_subsets(context.splitter, sizes, n_repeats, n_bootstraps)
    fits = context.train(
        [splits for subsets in by_size for splits in (subsets.folds, subsets.bootstraps)]
    )
    folds, bootstraps = fits[::2], fits[1::2]

    # Section 2.4.1, at each size.
    estimates = [
        estimate_at_size(context, subsets.pairs, *predictions)
        for subsets, *predictions in zip(by_size, folds, bootstraps, strict=True)
    ]
    tolerances = Tolerances.from_statistics(np.array([each.statistics for each in estimates]))
    draws = draw_monte_carlo_replicates(estimates, N_DRAWS, context.rng)

    # Section 2.4.3, for the estimate and each draw.
    subset_counts = np.array([len(subsets.pairs) for subsets in by_size])
    is_free = box_cox == "free"
    log_errors = None if is_free else _estimate_log_errors(tolerances, draws, subset_counts)
    rows = [tolerances, *draws]
    models = [fit_box_cox(sizes, row.tolerance, log_errors) for row in rows]
    grid = _build_grid(models[0], min_size=MIN_SIZE if is_free else sizes[0])
    slopes = [_predict_slopes(grid, row, model) for row, model in zip(rows, models, strict=True)]

    # Section 2.5.
    holdout = outcome.assess(folds[-1], context.metadata)
    diagnostics = adequacy.run_diagnostics(context, holdout)
    diagnostics.add(_check_stability(tolerances.simex_weight))
    diagnostics.add(_check_empty_fits(fits))
    if models[0] is None:
        check = Diagnostic.fail("tolerance_not_decreasing")
        adequacy.add_check(context, diagnostics, check, Status.NO_TREND)

    # Section 2.6.
    values = holdout.scale.convert_slopes(np.array(slopes))
    table = {
        "n": sizes,
        "slope": tolerances.slope,
        "error_variance": tolerances.error_variance,
        "limit_slope": tolerances.asymptotic_slope,
        "tolerance": tolerances.tolerance,
    }
    return MethodResult(
        Curve(grid, values, format_message("repeats_interval"), UncertaintyType.MONTE_CARLO),
        convert_arrays_to_columns(table),
        convert_arrays_to_columns(holdout.scale.convert_slopes(tolerances.slope)),
        diagnostics,
        context.compute_selection_frequencies(folds[-1]),
    )


def _estimate_log_errors(
    tolerances: Tolerances, draws: list[Tolerances], subset_counts: Array
) -> Array:
    """Return the Monte Carlo error of each log tolerance, with shape (n_sizes,).

    The middle sizes have too few subsets to estimate it, so all are scaled from the two ends.
    """
    ends = [0, -1]
    errors = np.std([draw.tolerance[ends] for draw in draws], axis=0)
    relative_errors = errors / tolerances.tolerance[ends].clip(min=MIN_TOLERANCE)
    positive = relative_errors[relative_errors > 0]
    end_error = np.sqrt(np.mean(positive**2)) if len(positive) else 1.0
    return end_error * np.sqrt(subset_counts[0] / subset_counts)


def _build_grid(model: BoxCox | None, min_size: float) -> Array:
    """Add knots to the default sizes, between which the tolerance can fall steeply."""
    knots = model.predict_sizes(KNOT_TOLERANCES) if model else np.empty(0)
    return build_size_grid(min_size, *knots[knots <= MAX_SIZE])


def _predict_slopes(grid: Array, tolerances: Tolerances, model: BoxCox | None) -> Array:
    """Return the slope at each size of `grid` and then its asymptote."""
    asymptote = max(0, np.nan_to_num(tolerances.asymptotic_slope[-1], nan=MAX_SLOPE))
    if model:
        predicted = model.predict_tolerances(grid)
    else:
        predicted = np.full(len(grid), np.nan_to_num(tolerances.tolerance[-1]))
    return asymptote - np.append(np.minimum(predicted, asymptote), 0)


def _check_stability(simex_weight: float) -> Diagnostic:
    if simex_weight == 0:
        return Diagnostic.passed("conditional_score_stable")
    if simex_weight == 1:
        return Diagnostic.warn("conditional_score_unstable")
    return Diagnostic.warn("conditional_score_averaged", weight=simex_weight)


def _check_empty_fits(fits: list[Predictions]) -> Diagnostic:
    is_empty = np.concatenate([predictions.n_selected == 0 for predictions in fits])
    values = {"count": int(is_empty.sum()), "total": len(is_empty)}
    if is_empty.mean() > MAX_EMPTY_FIT_FRACTION:
        return Diagnostic.warn("many_empty_fits", **values)
    return Diagnostic.passed("few_empty_fits", **values)


METHOD = Method(
    name="eiv",
    estimate=estimate,
    references=(format_message("safo_reference"),),
    option_defaults={"n_repeats": 20, "n_bootstraps": 80, "box_cox": "supported"},
    outcomes=("binary",),
    supports_learner=lambda learner: learner.traits.supports_eiv,
)
