"""Two-class models of normal features, and their performance as a weighted sum over points."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit

from trainsize.arrays import Array
from trainsize.learners.base import LinearModel
from trainsize.outcomes import binary
from trainsize.outcomes.base import OutcomeSpec
from trainsize.simulation.normal_models import NormalModel
from trainsize.simulation.population import Sample
from trainsize.stats.quadrature import GRID, GRID_MASS, GRID_STEP
from trainsize.stats.ranking import RATES, compute_rates
from trainsize.stats.regression import fit_logistic, solve_intercept, stack_terms

MIN_SD = 1e-10
MIN_MASS = 1e-300
RIDGE_PENALTY = 1e-10
RESIDUAL_NODES, RESIDUAL_MASS = np.polynomial.hermite_e.hermegauss(60)


def assess_weighted_points(
    linear_model: LinearModel,
    scores: Array,
    covariates: Array,
    positives: Array,
    negatives: Array,
    cell_width: float = 0,
) -> dict[str, float]:
    """Return the slope and rates over points with a mass of `positives` and of `negatives`.

    `scores` are the features' part of the model's log odds. On a grid, they are `cell_width` apart.
    """
    mass = positives + negatives
    centred = scores - np.average(scores, weights=mass)
    sd = np.sqrt(np.average(centred**2, weights=mass))
    standardised = centred / sd if sd > MIN_SD else np.zeros_like(centred)
    risk = positives / np.maximum(mass, MIN_MASS)
    slope = fit_logistic(stack_terms(covariates, standardised), risk, mass, ridge=RIDGE_PENALTY)[-1]

    log_odds = linear_model.intercept + covariates @ linear_model.covariate_coefficients + scores
    values = compute_rates(log_odds, positives, negatives, cell_width).tolist()
    return {"slope": float(slope), **dict(zip(RATES, values, strict=True))}


def assess_scores(scores: Array, covariates: Array, risks: Array) -> dict[str, float]:
    """Return the slope and rates of log odds `scores`, for samples with the true `risks`."""
    null_model = LinearModel(0.0, np.zeros(covariates.shape[1]), np.empty(0), np.empty(0))
    return assess_weighted_points(null_model, scores, covariates, risks, 1 - risks)


@dataclass(frozen=True, kw_only=True)
class Logistic(NormalModel):
    """The features have one normal distribution, and the class is drawn given them."""

    prevalence: float
    slope: float = 3.0

    def describe(self) -> OutcomeSpec:
        return binary.build_spec(binary.UNNAMED_CLASSES, self.prevalence)

    def draw_outcome(self, linear_predictor: Array, rng: np.random.Generator) -> binary.Binary:
        return binary.Binary(binary.Binary.draw(linear_predictor, rng))

    def assess(self, linear_model: LinearModel) -> dict[str, float]:
        variance, covariance = self.compute_moments(linear_model)
        sd = float(np.sqrt(variance))
        # A point for each level of the covariate and each value of the standardised score.
        z = np.repeat(self.levels, len(GRID), axis=0)
        scores = np.tile(GRID, len(self.levels))
        positives, negatives, stretch = self._compute_class_masses(
            scores, z, float(covariance) / (sd or 1)
        )
        unit = sd * stretch
        return assess_weighted_points(
            linear_model, unit * scores, z, positives, negatives, unit * GRID_STEP
        )

    def assess_predictions(self, test: Sample, predictions: Array) -> dict[str, float]:
        risk = expit(self.compute_true_predictor(test.x, test.covariates))
        return assess_scores(predictions, test.covariates, risk)

    @cached_property
    def intercept(self) -> float:
        return self._solve_intercept(self.slope)

    def _solve_intercept(self, slope: float) -> float:
        log_odds = (self.levels @ self.covariate_effects)[:, None] + slope * GRID
        return solve_intercept(self.prevalence, log_odds, GRID_MASS / len(log_odds))

    def _compute_class_masses(
        self, scores: Array, z: Array, correlation: float
    ) -> tuple[Array, Array, float]:
        """Return each point's mass of class 1 and of class 0, and the grid's stretch factor."""
        explained = self.intercept + z @ self.covariate_effects + self.slope * correlation * scores
        residuals = self.slope * np.sqrt(max(0, 1 - correlation**2)) * RESIDUAL_NODES
        risk = expit(explained[:, None] + residuals) @ RESIDUAL_MASS / RESIDUAL_MASS.sum()
        mass = np.tile(GRID_MASS, len(self.levels))
        return mass * risk, mass * (1 - risk), 1.0


@dataclass(frozen=True, kw_only=True)
class Mixture(Logistic):
    """The class is drawn first, and each class has a separate normal distribution."""

    def sample(self, n: int, rng: np.random.Generator) -> Sample:
        x, z = self.features.draw(n, rng), rng.choice(self.levels, n)
        outcome = self.draw_outcome(self.intercept + z @ self.covariate_effects, rng)
        x += np.outer((outcome.y - 0.5) * self._distance, self.signal_covariances)
        return Sample(x, outcome, z, np.arange(x.shape[1]))

    def build_best_model(self) -> LinearModel:
        return replace(super().build_best_model(), coefficients=self._distance * self.direction)

    @cached_property
    def intercept(self) -> float:
        return self._solve_intercept(0)

    @property
    def _distance(self) -> float:
        """Mahalanobis D between the classes: their log odds have variance D² + D⁴ q (1 - q)."""
        balance = self.prevalence * (1 - self.prevalence)
        return float(np.sqrt((np.sqrt(1 + 4 * balance * self.slope**2) - 1) / (2 * balance)))

    def _compute_class_masses(
        self, scores: Array, z: Array, correlation: float
    ) -> tuple[Array, Array, float]:
        risk = expit(self.intercept + z @ self.covariate_effects)
        shift = correlation * self._distance / 2
        stretch = 1 + abs(shift) / GRID[-1]  # so that the grid spans both classes
        positives = risk * np.exp(-((stretch * scores - shift) ** 2) / 2)
        negatives = (1 - risk) * np.exp(-((stretch * scores + shift) ** 2) / 2)
        return positives, negatives, stretch
