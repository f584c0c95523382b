"""Two classes, coded 0 for the controls and 1 for the cases."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import ClassVar

import numpy as np
from scipy.special import expit, logit, ndtri

from trainsize.arrays import Array
from trainsize.diagnostics import Diagnostic, Diagnostics, format_count
from trainsize.errors import InputError
from trainsize.limits import MIN_SAMPLES_PER_CLASS
from trainsize.metrics import ACCURACY, AUC, SLOPE
from trainsize.outcomes.base import (
    NO_PILOT_REMEDY,
    HoldoutScores,
    Outcome,
    OutcomeSpec,
    SampleMetadata,
    ValidationModel,
    check_count,
    compute_remaining_gain_fraction,
)
from trainsize.outcomes.binormal import SlopeScale
from trainsize.stats.quadrature import GRID, GRID_MASS
from trainsize.stats.ranking import (
    RATES,
    compute_mean_rates,
    compute_stratified_auc,
    count_ordered_pairs,
)
from trainsize.stats.regression import fit_logistic, solve_intercept, stack_terms
from trainsize.stats.scores import Predictions, standardise
from trainsize.stats.variance import Proportions, Variance

UNNAMED_CLASSES = ("class 0", "class 1")
SEPARABLE_AUC = 0.998
CONDITION_1_COUNT = math.ceil(5 / 0.13)  # in the smaller class (Safo et al.)
SLOPE_RIDGE = 0.01  # keeps the slope of a separating score finite, and is otherwise negligible
MIN_LOG_SLOPE_RATIO = np.log(0.5)  # a lower one comes from that ridge, in separable classes
LOG_ODDS_SDS = np.sinh(np.linspace(0, 4.6, 47))  # from 0 to 50, densest where they are small


def build_spec(classes: tuple[str, str], prevalence: float) -> OutcomeSpec:
    """Describe the control and case `classes`, with that fraction of cases."""
    accuracy = replace(ACCURACY, chance_level=max(prevalence, 1 - prevalence))
    return OutcomeSpec(
        name=Binary.name,
        label=f"{classes[1]} against {classes[0]}",
        metrics=(SLOPE, AUC, accuracy),
        primary_metric=AUC.name,
        levels=classes,
        proportions=(1 - prevalence, prevalence),
    )


@dataclass(frozen=True)
class BinaryScores(HoldoutScores):
    """`optimal_cutoff_rates` are the rates with the best cut-off for each classifier's score."""

    optimal_cutoff_rates: dict[str, float]
    scale: SlopeScale

    def derive_from_errors(self, errors: Array) -> dict[str, Array]:
        return self.scale.convert_rates("accuracy", 1 - np.minimum(errors, 0.5))

    def derive_from_primary(self, curves: Array, size_index: int) -> dict[str, Array]:
        """Derive each metric as for a Gaussian score, plus its measured offset from that."""
        gaussian = self.scale.convert_rates("auc", curves)
        gaussian_at_size = self.scale.convert_rates("auc", np.array(self.values["auc"]))
        # log1p makes the offset a ratio, but a difference near 0, where covariates may dominate.
        offset = np.log1p(max(self.values["slope"], 0)) - np.log1p(gaussian_at_size["slope"])
        slopes = np.expm1(np.log1p(gaussian["slope"]) + max(offset, MIN_LOG_SLOPE_RATIO))
        slopes = np.where(SLOPE.is_infinite(gaussian["slope"]), gaussian["slope"], slopes)
        if self.values["slope"] == 0:  # every model was empty, but for the covariates
            slopes = np.zeros(curves.shape)
        values = {"auc": curves, "slope": np.maximum(slopes, 0)}
        resolution = 0.5 / self.n_trained  # a pilot cannot distinguish a lower error rate from 0
        remaining_fraction = compute_remaining_gain_fraction(curves, size_index)
        for name in RATES[1:]:
            # The effect of a suboptimal cut-off decays with the tolerance.
            cutoff_effect = self.values[name] - self.optimal_cutoff_rates[name]
            if name == "accuracy":
                cutoff_effect = min(cutoff_effect, 0)
            measured = _apply_logit(self.values[name] - cutoff_effect, resolution)
            offset = measured - _apply_logit(gaussian_at_size[name], resolution)
            optimal = expit(_apply_logit(gaussian[name]) + offset)
            values[name] = np.clip(optimal + cutoff_effect * remaining_fraction, 0, 1)
        return values


def _apply_logit(rate: Array | float, margin: float = 0.0) -> Array:
    return logit(np.clip(rate, margin, 1 - margin))


# Validation: the three criteria of Riley et al. (2021), for a well-calibrated model.


def _compute_auc_variance(aucs: Array, proportions: Proportions) -> Variance:
    """Apply Newcombe's formula."""
    scale = aucs * (1 - aucs) / (proportions[0] * proportions[1])
    overlap = (1 - aucs) / (2 - aucs) + aucs / (1 + aucs)
    return Variance(scale * overlap / 2, scale * (1 - overlap))


def _compute_calibration_variances(auc: float, proportions: Proportions) -> dict[str, Variance]:
    """Return the variances of the calibration slope, by Fisher information, and of log(O/E)."""
    control_fraction, prevalence = proportions
    sd = float(np.interp(ndtri(auc), ndtri(_tabulate_aucs(prevalence)), LOG_ODDS_SDS))
    log_odds = _build_log_odds_grid(sd, prevalence)
    weights = GRID_MASS * expit(log_odds) * (1 - expit(log_odds))
    i_alpha, i_alpha_beta, i_beta = (weights @ log_odds**power for power in (0, 1, 2))
    return {
        "slope": Variance(i_alpha / (i_alpha * i_beta - i_alpha_beta**2)),
        "oe": Variance(control_fraction / prevalence, is_log_ratio=True),
    }


@lru_cache(maxsize=4)
def _tabulate_aucs(prevalence: float) -> Array:
    """Return the AUC at each of the `LOG_ODDS_SDS`."""
    risks = [expit(_build_log_odds_grid(sd, prevalence)) for sd in LOG_ODDS_SDS]
    pairs = [count_ordered_pairs(GRID, GRID_MASS * risk, GRID_MASS * (1 - risk)) for risk in risks]
    return np.array(pairs) / (prevalence * (1 - prevalence))


def _build_log_odds_grid(sd: float, prevalence: float) -> Array:
    return sd * GRID + solve_intercept(prevalence, sd * GRID, GRID_MASS)


@dataclass(frozen=True)
class Binary(Outcome):
    classes: tuple[str, str] = UNNAMED_CLASSES
    is_case_class_known: bool = True

    name: ClassVar[str] = "binary"
    is_categorical: ClassVar[bool] = True
    has_case_class: ClassVar[bool] = True
    family: ClassVar[str | None] = "binomial"
    validation_model: ClassVar[ValidationModel] = ValidationModel(
        "two classes",
        AUC.name,
        _compute_auc_variance,
        _compute_calibration_variances,
        get_event_fraction=min,
        event_label="of the rarer class",
        compute_information=lambda prevalence: prevalence * (1 - prevalence),
        has_cases=True,
    )

    @staticmethod
    def draw(log_odds: Array, rng: np.random.Generator) -> Array:
        return (rng.random(len(log_odds)) < expit(log_odds)).astype(int)

    def describe(self) -> OutcomeSpec:
        spec = build_spec(self.classes, float(self.y.mean()))
        return replace(spec, is_case_class_known=self.is_case_class_known)

    def count_groups_by_class(self, groups: Array) -> tuple[int, int]:
        return len(np.unique(groups[self.y == 0])), len(np.unique(groups[self.y == 1]))

    def require_min_size(self, groups: Array) -> None:
        count, name = min(zip(self.count_groups_by_class(groups), self.classes, strict=True))
        unit = "sample" if groups.max() + 1 == len(self.y) else "independent group"
        if count < MIN_SAMPLES_PER_CLASS:
            raise InputError(
                f"Too few samples: the class {name!r} has {format_count(count, unit)}, and nested "
                f"cross-validation needs at least {MIN_SAMPLES_PER_CLASS} in each class. "
                f"{NO_PILOT_REMEDY}"
            )

    def compute_strata(self, groups: Array) -> Array:
        """Return -1 and 1 for groups of one class or the other, and 0 for those with both."""
        case_fractions = np.bincount(groups, self.y) / np.bincount(groups)
        strata = np.select([case_fractions == 0, case_fractions == 1], [-1, 1], default=0)
        # The first pure group sets the sign, so that swapping the labels changes no split.
        return strata * strata[np.abs(strata).argmax()]

    def can_train(self, strata: Array, min_count: int) -> bool:
        return bool(min((strata <= 0).sum(), (strata >= 0).sum()) >= min_count)

    def compute_effective_size(self, metadata: SampleMetadata) -> float:
        """Return 4 N q (1 - q), summed over the batches and counted in groups."""
        sizes = np.bincount(metadata.batches)
        q = np.bincount(metadata.batches, self.y) / sizes
        return float(4 * sizes @ (q * (1 - q)) * metadata.n_groups / len(self.y))

    def score_predictions(self, predictions: Array, batches: Array) -> float:
        return compute_stratified_auc(predictions, self.y, batches)

    def compute_errors(self, predictions: Array, mask: Array, batches: Array) -> Array:
        if not batches.any():
            return np.mean((predictions > 0) != self.y, axis=1, where=mask)
        aucs = 1 - super().compute_errors(predictions, mask, batches)
        return 1 - SlopeScale(float(self.y.mean())).convert_rates("auc", aucs)["accuracy"]

    def regress(self, terms: Array, rows: Array) -> Array:
        terms = np.vstack([np.ones(len(terms)), terms.T])
        return fit_logistic(terms[:, rows], self.y[rows], np.ones(len(rows))) @ terms

    def compute_null_residuals(self, adjustment_matrix: Array) -> tuple[Array, Array]:
        risk = expit(self.regress(adjustment_matrix, np.arange(len(self.y))))
        return self.y - risk, risk * (1 - risk)

    def assess(self, predictions: Predictions, metadata: SampleMetadata) -> BinaryScores:
        """Add the slope, from one logistic regression over all fits, and the rates at a cut-off."""
        primary, held_out = super().assess(predictions, metadata), predictions.held_out
        # Centred on every sample: centring a small stratified set on itself inflates the slope.
        scores = standardise(predictions.scores, held_out, centre_on=np.ones_like(held_out))
        rows = held_out.nonzero()[1]
        weights = np.full(len(rows), metadata.n_groups / len(rows))  # each group counts once
        terms = stack_terms(metadata.adjustment_matrix[rows], scores[held_out])
        intercept, *coefficients, slope = fit_logistic(terms, self.y[rows], weights, SLOPE_RIDGE)

        covariate_part = metadata.covariates @ coefficients[: metadata.covariates.shape[1]]
        scale = SlopeScale.from_scores(self.y[rows], covariate_part[rows], scores[held_out])
        if metadata.has_batches:
            # No one cut-off suits all batches, so derive the rates from the AUC.
            implied = scale.convert_rates("auc", np.array(primary.values["auc"]))
            rates = optimal_rates = {name: float(implied[name]) for name in RATES}
        else:
            rates = compute_mean_rates(predictions.linear_predictor, held_out, self.y)
            recalibrated = intercept + covariate_part + max(slope, 0) * scores
            optimal_rates = compute_mean_rates(recalibrated, held_out, self.y)
        values = {"slope": float(slope), **rates}
        return BinaryScores(
            primary.n_trained,
            values,
            primary.primary_metric,
            primary.signal_z,
            optimal_rates,
            scale,
        )

    def check_pilot_size(self, groups: Array) -> Diagnostic:
        count = min(self.count_groups_by_class(groups))
        return check_count(count, CONDITION_1_COUNT, "condition_1_met", "condition_1_unmet")

    def run_diagnostics(self, scores: HoldoutScores, diagnostics: Diagnostics) -> None:
        if (auc := float(scores.values[AUC.name])) >= SEPARABLE_AUC:
            check = Diagnostic.fail("classes_separable", auc=auc, label=SLOPE.label)
            diagnostics.add(check)
            diagnostics.mark_unbounded(SLOPE.name, check)
        else:
            diagnostics.add(Diagnostic.passed("classes_overlap"))
