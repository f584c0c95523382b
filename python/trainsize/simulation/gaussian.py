"""Multivariate normal populations, in which a linear model's performance is an integral."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import TYPE_CHECKING

import numpy as np

from trainsize.arguments import Seed, create_generator, require_count, require_number, to_list
from trainsize.arrays import Array
from trainsize.errors import InputError, format_names
from trainsize.learners.base import LinearModel
from trainsize.options import CALLS
from trainsize.outcomes.base import OutcomeSpec
from trainsize.simulation.binary_models import Logistic, Mixture
from trainsize.simulation.normal_models import (
    FeatureDistribution,
    Linear,
    MultinomialLogistic,
    NormalModel,
    ProportionalHazards,
)
from trainsize.simulation.population import Population, Sample

if TYPE_CHECKING:
    from trainsize.preprocessing.pilot import Pilot

SLOPE_RANGE = (1e-3, 20.0)
DEFAULT_CENSORING = 0.4
DEFAULT_CLASS_COUNT = 3
SUM_TOLERANCE = 0.011  # thirds may be rounded to 0.33
STRENGTH_PARAMETERS = ("slope", "auc", "accuracy", "concordance", "r2")
# The parameters that apply to some kinds of outcome only.
OUTCOME_PARAMETERS = {
    "binary": ("auc", "accuracy", "prevalence", "model"),
    "survival": ("concordance", "censoring"),
    "continuous": ("concordance", "r2"),
    "multiclass": ("auc", "accuracy", "n_classes", "class_shares"),
}


@dataclass(frozen=True, kw_only=True)
class GaussianPopulation(Population):
    """Normal features of which the first `n_informative` carry the signal.

    Those make up a true score of variance 1, on which the outcome depends by a logistic,
    proportional-hazards, linear or multinomial model. Each of several classes has a separate
    score, from its part of the informative features.

    Parameters
    ----------
    outcome
        The kind of outcome: "binary", "survival", "continuous" or "multiclass".
    n_features
        The number of features.
    n_informative
        How many of them, from the first, carry the signal.
    slope
        The effect of one SD of the true score: a log odds ratio (by default 3, or 2 for several
        classes), a log hazard ratio (1), or a number of residual SDs (1). The strength can be
        given instead as one of the next four.
    auc
        The best model's AUC, for classes.
    accuracy
        The best model's accuracy, for classes.
    concordance
        The best model's concordance, for survival or a continuous outcome.
    r2
        The fraction of a continuous outcome's variance that the best model explains.
    prevalence
        For two classes, the proportion of class 1.
    censoring
        For survival, the proportion of samples that are censored; by default 0.4.
    n_classes
        For a multiclass outcome, the number of classes; by default 3.
    class_shares
        The proportion of each of those classes; by default they are equal.
    covariance
        Of the informative features within a block: "identity" (independent), "ar1" (correlation
        falls with distance) or "compound" (all equally correlated).
    correlation
        Of neighbours in a block, if `covariance` is "ar1" or "compound".
    block_size
        The informative features in each block.
    effect_decay
        The k-th effect is k to minus this power, times the first.
    model
        For two classes: "logistic" draws labels from one normal, and "mixture" a normal for each.
    n_factors
        The latent factors that make features co-expressed.
    coexpression
        The fraction of every feature's variance that those explain, if `n_factors` is above 0.
    covariate
        Add a clinical covariate with levels -1, 0 and 1. Each step doubles the odds (of the last
        class) or the hazard, or adds 0.69 residual SDs.
    seed
        Fixes the factors' loadings.

    Raises
    ------
    InputError
        If a parameter is for another kind of outcome, or the strength cannot be reached.

    Examples
    --------
    >>> import trainsize as ts
    >>> population = ts.GaussianPopulation(covariance="ar1", auc=0.9, prevalence=0.3)
    >>> population.draw(120, rng=0).x.shape
    (120, 500)
    >>> prognosis = ts.GaussianPopulation(outcome="survival", concordance=0.75, censoring=0.6)
    >>> prognosis.draw(120, rng=0).y.shape
    (120, 2)
    """

    outcome: str = "binary"
    n_features: int = 500
    n_informative: int = 9
    slope: float | None = None
    auc: float | None = None
    accuracy: float | None = None
    concordance: float | None = None
    r2: float | None = None
    prevalence: float = 0.5
    censoring: float | None = None
    n_classes: int | None = None
    class_shares: Sequence[float] | None = None
    covariance: str = "identity"
    correlation: float = 0.7
    block_size: int = 3
    effect_decay: float = 0.0
    model: str = "logistic"
    n_factors: int = 0
    coexpression: float = 0.3
    covariate: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        self._validate_fields(CALLS["GaussianPopulation"])
        if self.class_shares is not None:
            vars(self).update(class_shares=tuple(map(float, to_list(self.class_shares))))
        self._require_applicable_parameters()
        _ = self._generative_model  # raises InputError if the strength is unreachable

    def draw(self, n: int, rng: Seed = None) -> "Pilot":
        """Draw a pilot.

        Parameters
        ----------
        n
            The number of samples.
        rng
            A seed or a numpy generator; by default a fresh seed.

        Returns
        -------
        Pilot
            The samples, with their outcome and any covariate. The features are not transformed.

        Examples
        --------
        >>> import trainsize as ts
        >>> ts.GaussianPopulation(covariate=True).draw(50, rng=0).covariates.shape
        (50, 1)
        """
        # These load pandas, which no worker needs.
        from trainsize.preprocessing.pilot import Pilot
        from trainsize.preprocessing.survival import Survival

        sample = self.sample(require_count("n", n, 2), create_generator(rng))
        y = Survival(*sample.y.T) if self.outcome == "survival" else sample.y
        return Pilot(sample.x, y, sample.covariates, outcome=self.outcome, scale="none")

    def format_description(self) -> str:
        spec = self.describe()
        metric, best_values = spec.get_metric(), self.assess(self.build_best_model())
        if self.outcome == "survival":
            outcome = f"survival times, {spec.proportions[0]:.0%} of them censored"
        elif spec.proportions:
            ratio = ":".join(f"{100 * proportion:.3g}" for proportion in spec.proportions)
            outcome = f"{len(spec.proportions)} classes in the ratio {ratio}"
        else:
            outcome = spec.label
        informative = f"{self.n_informative:,} of them informative"
        if self.covariance != "identity":
            informative += f", in blocks where neighbours correlate by {self.correlation:g}"
        features = "normally distributed"
        if self.n_factors:
            features = f"co-expressed, {features}"
        elif self.covariance == "identity":
            features = f"independent, {features}"
        covariate = ", a clinical covariate" if self.covariate else ""
        return (
            f"a population with {self.n_features:,} {features} features "
            f"({informative}){covariate} and {outcome}, in which the "
            f"best possible {metric.label} is {best_values[metric.name]:.2f}"
        )

    def describe(self) -> OutcomeSpec:
        return self._generative_model.describe()

    def sample(self, n: int, rng: np.random.Generator) -> Sample:
        return self._generative_model.sample(n, rng)

    def build_best_model(self) -> LinearModel:
        return self._generative_model.build_best_model()

    def assess(self, linear_model: LinearModel) -> dict[str, float]:
        return self._generative_model.assess(linear_model)

    def assess_predictions(self, test: Sample, predictions: Array) -> dict[str, float]:
        return self._generative_model.assess_predictions(test, predictions)

    @property
    def min_proportion(self) -> float:
        return self._generative_model.min_proportion

    def _is_set(self, name: str) -> bool:
        return bool(getattr(self, name) != getattr(GaussianPopulation, name))

    def _require_applicable_parameters(self) -> None:
        for outcome, names in OUTCOME_PARAMETERS.items():
            for name in names:
                if self._is_set(name) and name not in OUTCOME_PARAMETERS[self.outcome]:
                    raise InputError(
                        f"`{name}={getattr(self, name)!r}` does not apply to a {self.outcome} "
                        f"outcome, which takes {format_names(OUTCOME_PARAMETERS[self.outcome])}. "
                        f"Did you mean `outcome={outcome!r}`?"
                    )

    @cached_property
    def _generative_model(self) -> NormalModel:
        """The outcome's model, at the slope that gives the requested strength."""
        strength_names = [name for name in STRENGTH_PARAMETERS if self._is_set(name)]
        if len(strength_names) > 1:
            values = " and ".join(f"`{name}={getattr(self, name)!r}`" for name in strength_names)
            raise InputError(f"Only one parameter may set the strength; got {values}.")
        model = self._build_model()
        if not strength_names:
            return model
        if strength_names == ["slope"]:
            return replace(model, slope=require_number("slope", self.slope, *SLOPE_RANGE))
        return replace(model, slope=self._solve_slope(strength_names[0], model))

    def _solve_slope(self, strength: str, model: NormalModel) -> float:
        from scipy.optimize import brentq  # slow to import, and only needed here

        @cache
        def compute_strength(slope: float) -> float:
            trial = replace(model, slope=slope)
            return trial.assess(trial.build_best_model())[strength]

        min_strength, max_strength = map(compute_strength, SLOPE_RANGE)
        target = require_number(strength, getattr(self, strength), min_strength, max_strength)
        return brentq(lambda slope: compute_strength(slope) - target, *SLOPE_RANGE)

    def _build_model(self) -> NormalModel:
        features = FeatureDistribution(
            n_features=self.n_features,
            n_informative=self.n_informative,
            covariance=self.covariance,
            correlation=self.correlation,
            block_size=self.block_size,
            n_factors=self.n_factors,
            coexpression=self.coexpression,
            seed=self.seed,
        )
        arguments = (features, self.effect_decay, self.covariate)
        if self.outcome == "survival":
            censoring = DEFAULT_CENSORING if self.censoring is None else self.censoring
            return ProportionalHazards(*arguments, censoring=censoring)
        if self.outcome == "continuous":
            return Linear(*arguments)
        if self.outcome == "multiclass":
            return MultinomialLogistic(*arguments, proportions=self._resolve_proportions())
        model_class = Logistic if self.model == "logistic" else Mixture
        return model_class(*arguments, prevalence=self.prevalence)

    def _resolve_proportions(self) -> tuple[float, ...]:
        default_count = DEFAULT_CLASS_COUNT if self.class_shares is None else len(self.class_shares)
        class_count = self.n_classes or default_count
        proportions = self.class_shares
        if proportions is None:
            proportions = [1 / class_count] * class_count
        total, bounds = sum(proportions), CALLS["GaussianPopulation"]["n_classes"].bounds
        if not bounds.low <= class_count <= bounds.high:
            allowed = f"{bounds.low:g} to {bounds.high:g} proportions"
            raise InputError.from_argument("class_shares", allowed, proportions)
        if len(proportions) != class_count or abs(total - 1) > SUM_TOLERANCE:
            allowed = f"{class_count} proportions that sum to 1"
            raise InputError.from_argument("class_shares", allowed, proportions)
        if self.n_informative < class_count:
            allowed = f"at least {class_count}, one feature for each class"
            raise InputError.from_argument("n_informative", allowed, self.n_informative)
        return tuple(proportion / total for proportion in proportions)
