"""The learning-curve method of Mukherjee et al. (2003)."""

from dataclasses import replace

import numpy as np

from trainsize.diagnostics import Diagnostic, Status, format_message
from trainsize.learners.base import Split
from trainsize.methods import adequacy
from trainsize.methods.base import Method
from trainsize.methods.resampling import EstimationContext
from trainsize.results.curve import Curve, build_size_grid
from trainsize.results.records import (
    MethodResult,
    convert_arrays_to_columns,
    convert_rows_to_columns,
)
from trainsize.stats.regression import PowerLaw
from trainsize.stats.scores import Predictions

TRAINING_TENTHS = range(2, 10)  # of the pilot
ASSESSED_TENTHS = 8  # every method checks the pilot with models trained on 4N/5
N_PERMUTATIONS = 19
SIGNIFICANCE_LEVEL = 0.05
MIN_SIGNIFICANT_SIZES = 3


def estimate(context: EstimationContext, n_repeats: int) -> MethodResult:
    """Fit inverse power laws to the mean and the quartiles of the held-out error."""
    splits = [_draw_splits(context, tenths, n_repeats) for tenths in TRAINING_TENTHS]
    permuted_splits = [
        [
            _permute_outcome(context, split)
            for split in _draw_splits(context, tenths, N_PERMUTATIONS)
        ]
        for tenths in TRAINING_TENTHS
    ]
    predictions = context.train(splits + permuted_splits)
    observed, permuted = predictions[: len(splits)], predictions[len(splits) :]
    by_size = zip(observed, permuted, permuted_splits, strict=True)
    table = convert_rows_to_columns([_measure_errors(context, *arguments) for arguments in by_size])

    assessed = observed[TRAINING_TENTHS.index(ASSESSED_TENTHS)]
    holdout = context.assess(assessed)
    diagnostics = adequacy.run_diagnostics(context, holdout)
    is_significant = np.array(table["p_value"]) <= SIGNIFICANCE_LEVEL
    check = _check_permutation_tests(int(is_significant.sum()))
    adequacy.add_check(context, diagnostics, check, Status.NO_TREND)

    is_fitted = is_significant | (check.severity == "fail")
    laws = [
        PowerLaw.fit(np.array(table["n"])[is_fitted], np.array(table[name])[is_fitted])
        for name in ("error", "error_q25", "error_q75")
    ]
    sizes = build_size_grid(table["n"][0])
    errors = np.array([np.append(law.predict_error(sizes), law.floor) for law in laws])
    curve = Curve(sizes, holdout.derive_from_errors(errors), format_message("quartile_interval"))

    if not laws[0].scale:
        check = Diagnostic.fail("error_not_decreasing")
        adequacy.add_check(context, diagnostics, check, Status.NO_TREND)
    for metric in context.outcome_spec.metrics:
        if metric.is_infinite(curve.get_asymptotes(metric.name)[0]):
            reason = Diagnostic.fail("infinite_asymptote", label=metric.label)
            diagnostics.mark_unbounded(metric.name, reason)
    points = convert_arrays_to_columns(holdout.derive_from_errors(np.array(table["error"])))
    return MethodResult(
        curve, table, points, diagnostics, context.compute_selection_frequencies(assessed)
    )


def _draw_splits(context: EstimationContext, tenths: int, count: int) -> list[Split]:
    return [
        context.splitter.build_split(*context.splitter.partition_groups(10)[:tenths])
        for _ in range(count)
    ]


def _permute_outcome(context: EstimationContext, split: Split) -> Split:
    """Permute within each inner fold and within the test set, so that none loses a class."""
    folds = [split.rows[split.folds == fold] for fold in np.unique(split.folds)]
    permutation = np.arange(context.size)
    for rows in [split.test_rows, *folds]:
        # Sorting by group makes the result independent of the order of the samples.
        sorted_rows = rows[np.argsort(context.metadata.groups[rows], kind="stable")]
        permutation[sorted_rows] = context.rng.permutation(sorted_rows)
    return replace(split, permutation=permutation)


def _measure_errors(
    context: EstimationContext,
    observed: Predictions,
    permuted: Predictions,
    permuted_splits: list[Split],
) -> dict[str, float]:
    """Summarize the errors at one size, with the p-value of their mean."""
    batches = context.metadata.batches
    errors = context.outcome.compute_errors(observed.linear_predictor, observed.held_out, batches)
    outcomes = [split.permute_outcome(context.outcome) for split in permuted_splits]
    null_errors = [
        outcome.compute_errors(permuted.linear_predictor[[k]], permuted.held_out[[k]], batches)[0]
        for k, outcome in enumerate(outcomes)
    ]
    return {
        "n": observed.n_trained.mean(),
        "error": errors.mean(),
        "error_q25": np.quantile(errors, 0.25),
        "error_q75": np.quantile(errors, 0.75),
        "p_value": (1 + np.sum(null_errors <= errors.mean())) / (1 + N_PERMUTATIONS),
    }


def _check_permutation_tests(significant_count: int) -> Diagnostic:
    values = {"count": significant_count, "total": len(TRAINING_TENTHS)}
    if significant_count >= MIN_SIGNIFICANT_SIZES:
        return Diagnostic.passed("permutation_test_passed", **values)
    return Diagnostic.fail("permutation_test_failed", **values, required=MIN_SIGNIFICANT_SIZES)


METHOD = Method(
    name="learning_curve",
    estimate=estimate,
    references=(format_message("mukherjee_reference"),),
    option_defaults={"n_repeats": 30},
)
