"""Normal features, and the outcomes that depend on them through a true score of variance 1."""

from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass
from functools import cache, cached_property

import numpy as np
from scipy.special import log_softmax, ndtr, ndtri, softmax

from trainsize.arrays import Array
from trainsize.learners.base import LinearModel
from trainsize.metrics import ACCURACY, CONCORDANCE, MEAN_AUC, R2
from trainsize.outcomes import continuous, multiclass, survival
from trainsize.outcomes.base import Outcome, OutcomeSpec
from trainsize.simulation.population import GenerativeModel, Sample, compute_effect_sizes
from trainsize.stats.ranking import count_ordered_pairs
from trainsize.stats.regression import solve_intercept

FACTOR_DECAY = 0.5
MIN_LOADING_NORM = 1e-9  # the loadings are empty if there are no factors
COVARIATE_EFFECT = float(np.log(2))
TRUE_SCORES, TRUE_SCORE_STEP = np.linspace(-6, 6, 241, retstep=True)
MIN_SD = 1e-300  # a model with no features ties every pair
# For several classes: the quasi-random integration points, and Newton's method for the intercepts.
POINT_COUNT, MIN_UNIFORM = 2**14, 1e-9
MAX_ITERATIONS, MAX_STEP, STEP_TOLERANCE = 100, 3.0, 1e-9


@dataclass(frozen=True)
class FeatureDistribution:
    """Standard normal features, with fields as in `GaussianPopulation`.

    `effects` have shape (n_selected,), or (n_scores, n_selected) for several scores.
    """

    n_features: int
    n_informative: int
    covariance: str
    correlation: float
    block_size: int
    n_factors: int
    coexpression: float
    seed: int

    def draw(self, n: int, rng: np.random.Generator) -> Array:
        informative_count = self.n_informative
        x = rng.standard_normal((n, self.n_features))
        x[:, :informative_count] = x[:, :informative_count] @ self._block_root.T
        if self.n_factors:
            x *= np.sqrt(self._unique_variance)
            x += rng.standard_normal((n, self.n_factors)) @ self._loadings.T
        return x

    def compute_variance(self, features: Array, effects: Array) -> Array:
        """Return the variance of a linear score, or the covariance matrix of several."""
        is_informative = features < self.n_informative
        unique_effects = np.concatenate(
            [
                effects[..., is_informative] @ self._block_root[features[is_informative]],
                effects[..., ~is_informative],
            ],
            axis=-1,
        )
        factor_effects = effects @ self._loadings[features]
        return (
            self._unique_variance * unique_effects @ unique_effects.T
            + factor_effects @ factor_effects.T
        )

    def compute_covariances(self, effects: Array) -> Array:
        """Return each feature's covariance with a linear score of the informative features."""
        informative_count, root = self.n_informative, self._block_root
        covariances = effects @ self._loadings[:informative_count] @ self._loadings.T
        covariances[..., :informative_count] += self._unique_variance * effects @ root @ root.T
        return covariances

    def standardise_effects(self, effects: Array) -> Array:
        """Scale the informative features' `effects` to give a score of variance 1."""
        return effects / np.sqrt(self.compute_variance(np.arange(self.n_informative), effects))

    @property
    def _unique_variance(self) -> float:
        return 1 - self.coexpression if self.n_factors else 1

    @cached_property
    def _block_root(self) -> Array:
        index = np.arange(self.n_informative)
        lag = np.abs(index - index[:, None])
        same_block = index // self.block_size == index[:, None] // self.block_size
        correlation = 0.0 if self.covariance == "identity" else self.correlation
        power = lag if self.covariance == "ar1" else lag > 0
        return np.linalg.cholesky(same_block * correlation**power)

    @cached_property
    def _loadings(self) -> Array:
        """Shape (n_features, n_factors). The factors decay, like real principal components."""
        rng = np.random.default_rng(self.seed)
        loadings = rng.standard_normal((self.n_features, self.n_factors))
        loadings *= compute_effect_sizes(self.n_factors, FACTOR_DECAY)
        norms = np.linalg.norm(loadings, axis=1, keepdims=True).clip(MIN_LOADING_NORM)
        return loadings * np.sqrt(self.coexpression) / norms


@dataclass(frozen=True)
class NormalModel(GenerativeModel):
    """An outcome whose linear predictor is `slope` times the true score, plus the covariate's."""

    features: FeatureDistribution
    effect_decay: float
    covariate: bool
    _: KW_ONLY
    slope: float

    @abstractmethod
    def draw_outcome(self, linear_predictor: Array, rng: np.random.Generator) -> Outcome:
        """Draw an outcome for each sample of the true `linear_predictor`."""

    def sample(self, n: int, rng: np.random.Generator) -> Sample:
        x, z = self.features.draw(n, rng), rng.choice(self.levels, n)
        outcome = self.draw_outcome(self.compute_true_predictor(x, z), rng)
        return Sample(x, outcome, z, np.arange(x.shape[1]))

    def build_best_model(self) -> LinearModel:
        informative = np.arange(self.features.n_informative)
        effects = self.slope * self.direction
        return LinearModel(self.intercept, self.covariate_effects, informative, effects)

    def compute_true_predictor(self, x: Array, z: Array) -> Array:
        best_model = self.build_best_model()
        offsets = best_model.intercept + z @ best_model.covariate_coefficients.T
        return (offsets + x[:, best_model.features] @ best_model.coefficients.T).T

    def compute_moments(self, linear_model: LinearModel) -> tuple[Array, Array]:
        """Return the variance of the model's score, and its covariance with the true score."""
        features, coefficients = linear_model.features, linear_model.coefficients
        variance = self.features.compute_variance(features, coefficients)
        return variance, coefficients @ self.signal_covariances[..., features].T

    @property
    def intercept(self) -> float | Array:
        return 0.0

    @property
    def levels(self) -> Array:
        """The covariate's equiprobable values, with shape (n_levels, n_covariates)."""
        return np.array([[-1.0], [0], [1]]) if self.covariate else np.empty((1, 0))

    @property
    def covariate_effects(self) -> Array:
        return np.full(int(self.covariate), COVARIATE_EFFECT)

    @cached_property
    def direction(self) -> Array:
        """The informative features' coefficients in the true score."""
        effects = compute_effect_sizes(self.features.n_informative, self.effect_decay)
        return self.features.standardise_effects(effects)

    @cached_property
    def signal_covariances(self) -> Array:
        """Each feature's covariance with the true score."""
        return self.features.compute_covariances(self.direction)


@dataclass(frozen=True, kw_only=True)
class OrderedOutcomeModel(NormalModel):
    """A survival or continuous outcome, whose concordance is an integral over pairs."""

    @abstractmethod
    def compute_pair_probabilities(self, linear_predictor: Array) -> Array:
        """Return the probability that sample i is observed to rank above j, with shape (n, n)."""

    def assess(self, linear_model: LinearModel) -> dict[str, float]:
        """Integrate over pairs, whose difference in score is normal given their true scores."""
        variance, covariance = self.compute_moments(linear_model)
        expected = self._evaluate_on_grid(linear_model.covariate_coefficients, float(covariance))
        unexplained = 2 * max(float(variance - covariance**2), 0)
        within_cells = (covariance * TRUE_SCORE_STEP) ** 2 / 6
        sd = max(np.sqrt(unexplained + within_cells), MIN_SD)
        ranked_above = ndtr((expected[:, None] - expected) / sd)
        return {CONCORDANCE.name: float(np.average(ranked_above, weights=self._pair_masses))}

    def assess_predictions(self, test: Sample, predictions: Array) -> dict[str, float]:
        true_predictor = self.compute_true_predictor(test.x, test.covariates)
        probabilities = self.compute_pair_probabilities(true_predictor)
        np.fill_diagonal(probabilities, 0)
        ranked_above = (1 + np.sign(predictions[:, None] - predictions)) / 2
        return {CONCORDANCE.name: float(np.average(ranked_above, weights=probabilities))}

    def _evaluate_on_grid(self, covariate_effects: Array, slope: float) -> Array:
        """Return a linear predictor at each level of the covariate and each true score."""
        return np.add.outer(self.levels @ covariate_effects, slope * TRUE_SCORES).ravel()

    @property
    def _masses(self) -> Array:
        masses = np.tile(np.exp(-(TRUE_SCORES**2) / 2), len(self.levels))
        return masses / masses.sum()

    @cached_property
    def _pair_masses(self) -> Array:
        linear_predictor = self._evaluate_on_grid(self.covariate_effects, self.slope)
        probabilities = self.compute_pair_probabilities(linear_predictor)
        return np.outer(self._masses, self._masses) * probabilities


@dataclass(frozen=True, kw_only=True)
class Linear(OrderedOutcomeModel):
    """The outcome is its linear predictor plus a standard normal error."""

    slope: float = 1.0

    def describe(self) -> OutcomeSpec:
        return continuous.build_spec()

    def draw_outcome(self, linear_predictor: Array, rng: np.random.Generator) -> Outcome:
        return continuous.Continuous(linear_predictor + rng.standard_normal(len(linear_predictor)))

    def compute_pair_probabilities(self, linear_predictor: Array) -> Array:
        return ndtr((linear_predictor[:, None] - linear_predictor) / np.sqrt(2))

    def assess(self, linear_model: LinearModel) -> dict[str, float]:
        variance, covariance = self.compute_moments(linear_model)
        covariate_errors = linear_model.covariate_coefficients - self.covariate_effects
        biases = linear_model.intercept + self.levels @ covariate_errors
        score_error = variance - 2 * self.slope * covariance + self.slope**2
        return super().assess(linear_model) | self._compute_r2(np.mean(biases**2) + score_error)

    def assess_predictions(self, test: Sample, predictions: Array) -> dict[str, float]:
        errors = predictions - self.compute_true_predictor(test.x, test.covariates)
        return super().assess_predictions(test, predictions) | self._compute_r2(np.mean(errors**2))

    def _compute_r2(self, squared_error: Array) -> dict[str, float]:
        """Return R² from the predictions' mean squared error about the true predictor."""
        variance = 1 + self.slope**2 + np.var(self.levels @ self.covariate_effects)
        return {R2.name: float(1 - (1 + squared_error) / variance)}


@dataclass(frozen=True, kw_only=True)
class ProportionalHazards(OrderedOutcomeModel):
    """Times to the event and to censoring are exponential, and independent of each other."""

    censoring: float
    slope: float = 1.0

    def describe(self) -> OutcomeSpec:
        return survival.build_spec(1 - self.censoring)

    @property
    def min_proportion(self) -> float:
        return 1 - self.censoring

    def draw_outcome(self, linear_predictor: Array, rng: np.random.Generator) -> Outcome:
        """Draw the earlier of the two times, which is exponential with their summed rate."""
        hazards = np.exp(linear_predictor)
        rates = hazards + self._censoring_rate
        time = rng.exponential(1 / rates)
        event = rng.random(len(rates)) < hazards / rates
        return survival.TimeToEvent(np.column_stack([time, event]))

    def compute_pair_probabilities(self, linear_predictor: Array) -> Array:
        """Return the probability that i's event precedes j's event and both censoring times."""
        hazards = np.exp(linear_predictor)
        return hazards[:, None] / (hazards[:, None] + hazards + 2 * self._censoring_rate)

    @cached_property
    def _censoring_rate(self) -> float:
        """A sample's odds of being censored are this rate over its hazard."""
        if not self.censoring:
            return 0.0
        linear_predictor = self._evaluate_on_grid(self.covariate_effects, self.slope)
        return float(np.exp(solve_intercept(self.censoring, -linear_predictor, self._masses)))


@dataclass(frozen=True, kw_only=True)
class MultinomialLogistic(NormalModel):
    """Three or more classes, each with a true score on a disjoint run of informative features.

    The covariate acts on the last class. The scores are too many for a grid, so the integration
    points are quasi-random.
    """

    proportions: tuple[float, ...]
    slope: float = 2.0

    def describe(self) -> OutcomeSpec:
        classes = [f"class {k}" for k in range(len(self.proportions))]
        return multiclass.build_spec(classes, self.proportions)

    def draw_outcome(self, linear_predictor: Array, rng: np.random.Generator) -> Outcome:
        y = np.argmax(linear_predictor + rng.gumbel(size=linear_predictor.shape), axis=0)
        return multiclass.Multiclass(y, self.describe().levels)

    def assess(self, linear_model: LinearModel) -> dict[str, float]:
        """Decompose the scores into their regression on the true scores, and normal residuals."""
        variance, covariance = self.compute_moments(linear_model)
        true_normals, residual_normals = self._normals
        explained = np.linalg.solve(self._score_root, covariance.T).T
        eigenvalues, vectors = np.linalg.eigh(variance - explained @ explained.T)
        unexplained = vectors * np.sqrt(eigenvalues.clip(0))
        scores = explained @ true_normals + unexplained @ residual_normals
        predictions = self._evaluate_at_points(
            linear_model.intercept, linear_model.covariate_coefficients, scores
        )
        return _assess_multiclass(predictions, self._evaluate_true_predictor(self.intercept))

    def assess_predictions(self, test: Sample, predictions: Array) -> dict[str, float]:
        return _assess_multiclass(predictions, self.compute_true_predictor(test.x, test.covariates))

    @cached_property
    def intercept(self) -> Array:
        """The intercepts that give `proportions`, by Newton's method. The first is 0."""
        intercept = np.zeros(len(self.proportions))
        for _ in range(MAX_ITERATIONS):
            risks = softmax(self._evaluate_true_predictor(intercept), axis=0)[1:]
            means = risks.mean(axis=1)
            information = np.diag(means) - risks @ risks.T / risks.shape[1]
            step = np.linalg.solve(information, self.proportions[1:] - means)
            step_size = np.abs(step).max()
            intercept[1:] += step * MAX_STEP / max(step_size, MAX_STEP)
            if step_size < STEP_TOLERANCE:
                break
        return intercept

    @property
    def covariate_effects(self) -> Array:
        effects = np.zeros((len(self.proportions), int(self.covariate)))
        effects[-1] = super().covariate_effects
        return effects

    @cached_property
    def direction(self) -> Array:
        informative = np.arange(self.features.n_informative)
        effects = np.zeros((len(self.proportions), len(informative)))
        for row, indices in zip(effects, np.array_split(informative, len(effects)), strict=True):
            row[indices] = compute_effect_sizes(len(indices), self.effect_decay)
        return np.array([self.features.standardise_effects(row) for row in effects])

    @cached_property
    def _normals(self) -> tuple[Array, Array]:
        """The integration points, cached here so that a worker need not import scipy.stats."""
        return _draw_quasi_random_normals(len(self.proportions))

    @cached_property
    def _score_root(self) -> Array:
        informative = np.arange(self.features.n_informative)
        return np.linalg.cholesky(self.features.compute_variance(informative, self.direction))

    def _evaluate_true_predictor(self, intercept: Array) -> Array:
        true_normals, _ = self._normals
        scores = self.slope * self._score_root @ true_normals
        return self._evaluate_at_points(intercept, self.covariate_effects, scores)

    def _evaluate_at_points(
        self, intercept: float | Array, covariate_effects: Array, scores: Array
    ) -> Array:
        """Return the linear predictors, with shape (n_classes, n_levels * n_points)."""
        offsets = intercept + self.levels @ covariate_effects.T
        return np.hstack([offset[:, None] + scores for offset in offsets])


def _assess_multiclass(predictions: Array, true_predictor: Array) -> dict[str, float]:
    """Return the mean AUC and accuracy, weighting each point by its true class probabilities."""
    risks = softmax(true_predictor, axis=0)
    aucs = [
        count_ordered_pairs(predicted, risk, 1 - risk) / (risk.sum() * (1 - risk).sum())
        for predicted, risk in zip(log_softmax(predictions, axis=0), risks, strict=True)
    ]
    predicted_class_risks = np.take_along_axis(risks, predictions.argmax(axis=0)[None], axis=0)
    return {MEAN_AUC.name: float(np.mean(aucs)), ACCURACY.name: float(predicted_class_risks.mean())}


@cache
def _draw_quasi_random_normals(n_classes: int) -> tuple[Array, Array]:
    """Return two independent arrays of standard normals, with shape (n_classes, POINT_COUNT)."""
    from scipy.stats import qmc

    uniform = qmc.Sobol(2 * n_classes, seed=0).random(POINT_COUNT).T
    normal = ndtri(uniform.clip(MIN_UNIFORM))
    return normal[:n_classes], normal[n_classes:]
