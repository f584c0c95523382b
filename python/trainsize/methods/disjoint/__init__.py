"""The default method: measure disjoint replicates, and predict the curve by a meta-model."""

import math
from dataclasses import replace

import numpy as np

from trainsize.diagnostics import Diagnostic, format_message
from trainsize.learners.base import Learner
from trainsize.methods import adequacy
from trainsize.methods.base import Method
from trainsize.methods.disjoint.covariates_alone import CovariatesAlone, regress_out_covariates
from trainsize.methods.disjoint.extrapolation import extrapolate_curve
from trainsize.methods.disjoint.meta_features import (
    choose_repeat_count,
    draw_pairs_and_folds,
    draw_quarters,
    measure_data,
    measure_models,
)
from trainsize.methods.disjoint.meta_model import (
    HELD_OUT,
    SIZE,
    MetaFeatures,
    NoSignalModel,
    select_meta_model,
)
from trainsize.methods.disjoint.risks import add_risk_measures
from trainsize.methods.resampling import EstimationContext
from trainsize.outcomes.base import HoldoutScores
from trainsize.results.curve import Curve
from trainsize.results.records import MethodResult, NextStep, convert_rows_to_columns

NEXT_STEP_MULTIPLE = 4  # of the pilot's size
MAX_RANGE_EXCESS = 0.02
# The message code that describes each meta-feature of the data. The others describe the models.
META_FEATURE_CODES = {
    SIZE: "atypical_sample_count",
    "features": "atypical_feature_count",
    "strongest feature": "atypical_feature_strength",
    "twentieth feature": "atypical_feature_strength",
    "co-expression": "atypical_coexpression",
}


def estimate(context: EstimationContext, n_repeats: int) -> MethodResult:
    """Train on N/4, 2N/5 and 4N/5 samples, and extrapolate."""
    pair_splits, fold_splits = draw_pairs_and_folds(context.splitter, n_repeats)
    by_size = context.train([draw_quarters(context.splitter, n_repeats), pair_splits, fold_splits])
    _, pairs, folds = by_size
    holdouts = [context.assess(predictions) for predictions in by_size]
    data_features = measure_data(context)
    meta_features = measure_models(context, pairs, folds) | data_features
    model = select_meta_model(context.outcome.name, context.learner.traits, holdouts[-1].signal_z)

    diagnostics, next_step = adequacy.run_diagnostics(context, holdouts[-1]), None
    if diagnostics.is_extrapolation_invalid:
        next_step = _predict_next_step(context, meta_features, model.no_signal)

    metric, sizes = (
        context.outcome_spec.get_metric(),
        np.array([each.n_trained for each in holdouts]),
    )
    baseline = CovariatesAlone.from_folds(context, folds) if context.pilot.covariate_names else None
    if baseline and context.learner.traits.separates_covariates:
        # Selection bias affects only the features' contribution, so only that is extrapolated.
        residuals = [regress_out_covariates(context, predictions) for predictions in by_size]
        inputs = measure_models(context, *residuals[1:]) | data_features
        measured = [
            context.outcome.compute_mean_performance(
                each.linear_predictor, each.held_out, context.metadata.batches
            )
            for each in residuals
        ]
        curve = extrapolate_curve(model, inputs, metric, context.size, sizes, np.array(measured))
        curve = baseline.performance.add_features(
            curve, metric, residual=inputs[HELD_OUT], complete=meta_features[HELD_OUT]
        )
    else:
        inputs, measured = meta_features, [each.values[metric.name] for each in holdouts]
        curve = extrapolate_curve(model, inputs, metric, context.size, sizes, np.array(measured))
    if not diagnostics.failure_reasons:
        diagnostics.add(_check_calibration(context.learner, model.compute_range_excesses(inputs)))

    rows = [
        {
            "n": holdout.n_trained,
            **holdout.values,
            "agreement": meta_features["agreement"] if predictions is pairs else math.nan,
            "features_selected": predictions.n_selected.mean(),
            "empty_fits": np.mean(predictions.n_selected == 0),
        }
        for holdout, predictions in zip(holdouts, by_size, strict=True)
    ]
    table = convert_rows_to_columns(rows)
    curve = _add_secondary_metrics(context, curve, holdouts[-1])
    method_result = MethodResult(
        curve,
        table,
        {name: table[name] for name in holdouts[-1].values},
        diagnostics,
        context.compute_selection_frequencies(folds),
        next_step,
        baseline.build_curve(context, template=curve) if baseline else None,
    )
    return add_risk_measures(method_result, context, folds, meta_features)


def _add_secondary_metrics(
    context: EstimationContext, curve: Curve, holdout: HoldoutScores
) -> Curve:
    """Derive every metric from the primary one, anchored at the size of `holdout`."""
    primary, index = (
        context.outcome_spec.primary_metric,
        int(curve.sizes.searchsorted(holdout.n_trained)),
    )
    ratios = {
        metric.name: curve.tolerance_ratios[primary] for metric in context.outcome_spec.metrics
    }
    return replace(
        curve,
        values=holdout.derive_from_primary(curve.values[primary], index),
        tolerance_ratios=ratios,
    )


def _predict_next_step(
    context: EstimationContext, meta_features: MetaFeatures, model: NoSignalModel
) -> NextStep:
    metric = context.outcome_spec.get_metric()
    probability = float(model.predict_probability_useful(meta_features))
    return NextStep(
        n=NEXT_STEP_MULTIPLE * context.size,
        upper_bound=float(metric.invert_link(model.predict_upper_bound(meta_features))),
        useful=metric.useful_threshold,
        share_useful=None if context.pilot.covariate_names else probability,
        second_pilot=10 * math.ceil(model.second_pilot_multiple * context.size / 10),
    )


def _check_calibration(learner: Learner, excesses: dict[str, float]) -> Diagnostic:
    """Check that the learner and the pilot are like those that the meta-model was fitted to."""
    if learner.traits.curve_calibration is None:
        return Diagnostic.warn("learner_not_calibrated", learner=learner.short_name)
    names = [name for name, excess in excesses.items() if excess > MAX_RANGE_EXCESS]
    if not names:
        return Diagnostic.passed("within_calibration_range")
    codes = dict.fromkeys(META_FEATURE_CODES.get(name, "atypical_performance") for name in names)
    aspects = " and ".join(map(format_message, codes))
    return Diagnostic.warn("outside_calibration_range", meta_features=names, aspects=aspects)


METHOD = Method(
    name="disjoint",
    estimate=estimate,
    option_defaults={"n_repeats": None},
    supports_assurance=True,
    adapt_options=lambda context, options: {"n_repeats": choose_repeat_count(context, **options)},
)
