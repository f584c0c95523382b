"""A population of negative-binomial RNA-seq counts, with a large fixed test set."""

from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from trainsize.arguments import Seed, create_generator, require_count
from trainsize.arrays import Array, iter_blocks
from trainsize.learners.base import LinearModel
from trainsize.options import CALLS
from trainsize.outcomes import binary
from trainsize.outcomes.base import OutcomeSpec
from trainsize.preprocessing.counts import convert_to_log_cpm, find_expressed_features
from trainsize.simulation.binary_models import assess_scores, assess_weighted_points
from trainsize.simulation.population import Population, Sample, compute_effect_sizes
from trainsize.stats.regression import fit_logistic

if TYPE_CHECKING:
    from trainsize.preprocessing.pilot import Pilot

LOG_ABUNDANCE_SD = 1.8  # between genes
TEST_SAMPLE_COUNT = 20_000
MAX_CACHED_GENES = 500  # of the test set
MOMENT_SAMPLE_COUNT = 1000
RIDGE_PENALTY = 0.01  # the informative genes may separate the classes
SAMPLE_STREAM, GENE_STREAM, MOMENT_STREAM, NOISE_STREAM = 1, 2, 3, 4  # independent random streams


@dataclass(frozen=True, kw_only=True)
class CountPopulation(Population):
    """RNA-seq counts of two classes, from a negative binomial.

    The genes are independent, and the first `n_informative` differ between the classes. These are
    expressed above the median, and are alternately up- and down-regulated.

    Parameters
    ----------
    n_features
        The number of genes.
    n_informative
        How many of them, from the first, carry the signal.
    fold_change
        The ratio of the classes' mean counts for the first informative gene. It is above 1.
    effect_decay
        The k-th log fold change is k to minus this power, times the first.
    prevalence
        The proportion of class 1.
    library_size
        The median reads in a sample.
    library_spread
        The SD of the log library size.
    dispersion
        Of abundant genes: a count of mean mu has the variance mu + dispersion x mu².
    dispersion_trend
        A gene of mean count mu has this much more dispersion, over mu.
    seed
        Fixes the genes' abundances.

    Examples
    --------
    >>> import trainsize as ts
    >>> population = ts.CountPopulation(n_features=1000, fold_change=1.5)
    >>> counts, y = population.draw_counts(60, rng=0)
    >>> counts.shape
    (60, 1000)
    """

    n_features: int = 2000
    n_informative: int = 20
    fold_change: float = 1.3
    effect_decay: float = 0.0
    prevalence: float = 0.5
    library_size: float = 2e6
    library_spread: float = 0.3
    dispersion: float = 0.2
    dispersion_trend: float = 2.0
    seed: int = 0

    def __post_init__(self) -> None:
        self._validate_fields(CALLS["CountPopulation"])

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
            The samples, filtered, normalised and logged like any counts.

        Examples
        --------
        >>> import trainsize as ts
        >>> ts.CountPopulation().draw(50, rng=0).notes[-1]
        'Took the values as raw counts: TMM-normalised, log2 counts per million.'
        """
        from trainsize.preprocessing.pilot import Pilot  # it loads pandas, which no worker needs

        return Pilot(*self.draw_counts(n, rng), scale="counts")

    def draw_counts(self, n: int, rng: Seed = None) -> tuple[Array, Array]:
        """Draw raw counts.

        Parameters
        ----------
        n
            The number of samples.
        rng
            A seed or a numpy generator; by default a fresh seed.

        Returns
        -------
        tuple of arrays
            The counts, samples by genes, and the labels.

        Examples
        --------
        >>> import trainsize as ts
        >>> ts.CountPopulation().draw_counts(50, rng=0)[0].dtype.kind
        'i'
        """
        rng = create_generator(rng)
        y, library_sizes = _draw_labels_and_library_sizes(self, require_count("n", n, 2), rng)
        return _draw_counts(self, y, library_sizes, slice(None), rng).astype(int), y

    def format_description(self) -> str:
        return (
            f"a population with negative-binomial read counts of {self.n_features:,} genes "
            f"({self.n_informative:,} of them differing between two classes, by a fold change of "
            f"up to {self.fold_change:g}) and a prevalence of {100 * self.prevalence:.3g}%"
        )

    def describe(self) -> OutcomeSpec:
        return binary.build_spec(binary.UNNAMED_CLASSES, self.prevalence)

    def sample(self, n: int, rng: np.random.Generator) -> Sample:
        y, library_sizes = _draw_labels_and_library_sizes(self, n, rng)
        counts = _draw_counts(self, y, library_sizes, slice(None), rng)
        expressed_indices = find_expressed_features(counts).nonzero()[0]
        # True library sizes put training and test samples on one scale.
        x = convert_to_log_cpm(counts[:, expressed_indices], library_sizes, self.library_size)
        return Sample(x, binary.Binary(y), np.empty((n, 0)), expressed_indices)

    def build_best_model(self) -> LinearModel:
        return _fit_best_model(self)

    def assess(self, linear_model: LinearModel) -> dict[str, float]:
        return _assess_on_test_set(self, linear_model)

    def assess_predictions(self, test: Sample, predictions: Array) -> dict[str, float]:
        return assess_scores(predictions, test.covariates, test.y)


def _draw_labels_and_library_sizes(
    population: CountPopulation, n: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    y = (rng.random(n) < population.prevalence).astype(int)
    return y, population.library_size * rng.lognormal(0, population.library_spread, n)


def _draw_counts(
    population: CountPopulation,
    y: Array,
    library_sizes: Array,
    genes: slice,
    rng: np.random.Generator,
) -> Array:
    abundance, log_fold = (values[genes] for values in _draw_gene_parameters(population))
    by_class = abundance * np.exp(np.outer([-0.5, 0.5], log_fold))
    means = library_sizes[:, None] * by_class[y]
    typical_means = population.library_size * abundance
    dispersions = population.dispersion + population.dispersion_trend / typical_means
    return rng.poisson(rng.gamma(1 / dispersions, means * dispersions)).astype(float)


def _draw_log_cpm(
    population: CountPopulation,
    y: Array,
    library_sizes: Array,
    genes: slice,
    rng: np.random.Generator,
) -> Array:
    """Draw log2 counts per million, with shape (n_samples, n_genes)."""
    counts = _draw_counts(population, y, library_sizes, genes, rng)
    return convert_to_log_cpm(counts, library_sizes, population.library_size)


@lru_cache(maxsize=1)
def _draw_gene_parameters(population: CountPopulation) -> tuple[Array, Array]:
    """Return each gene's fraction of the reads, and its log fold change."""
    informative = slice(population.n_informative)
    normals = np.random.default_rng(population.seed).standard_normal(population.n_features)
    normals[informative] = np.abs(normals[informative])
    abundance, log_fold = np.exp(LOG_ABUNDANCE_SD * normals), np.zeros(population.n_features)
    effect_sizes = compute_effect_sizes(population.n_informative, population.effect_decay)
    log_fold[informative] = np.log(population.fold_change) * effect_sizes
    log_fold[1::2] *= -1
    return abundance / abundance.sum(), log_fold


def _fit_best_model(population: CountPopulation) -> LinearModel:
    """Fit a logistic regression of the test set on the informative genes."""
    y, _ = _draw_test_samples(population)
    genes, ones = np.arange(population.n_informative), np.ones(len(y))
    x = np.array([_draw_test_gene(population, gene) for gene in genes])
    means = x.mean(axis=1)
    centred = x - means[:, None]
    coefficients = fit_logistic(np.vstack([ones, centred]), y, ones, RIDGE_PENALTY)
    return LinearModel(
        coefficients[0] - coefficients[1:] @ means, np.empty(0), genes, coefficients[1:]
    )


def _assess_on_test_set(population: CountPopulation, linear_model: LinearModel) -> dict[str, float]:
    y, _ = _draw_test_samples(population)
    scores = np.zeros(len(y))
    genes, coefficients = linear_model.features, linear_model.coefficients
    if len(genes) > MAX_CACHED_GENES:
        is_noise = genes >= population.n_informative
        scores += _draw_noise_scores(population, genes[is_noise], coefficients[is_noise])
        genes, coefficients = genes[~is_noise], coefficients[~is_noise]
    for gene, coefficient in zip(genes, coefficients, strict=True):
        scores += coefficient * _draw_test_gene(population, gene)
    return assess_weighted_points(linear_model, scores, np.empty((len(y), 0)), y, 1 - y)


@lru_cache(maxsize=1)
def _draw_test_samples(population: CountPopulation) -> tuple[Array, Array]:
    """Return the test set's labels, in exactly the population's proportions, and library sizes."""
    rng = np.random.default_rng([population.seed, SAMPLE_STREAM])
    _, library_sizes = _draw_labels_and_library_sizes(population, TEST_SAMPLE_COUNT, rng)
    is_case = np.arange(TEST_SAMPLE_COUNT) < population.prevalence * TEST_SAMPLE_COUNT
    return is_case.astype(int), library_sizes


@lru_cache(maxsize=MAX_CACHED_GENES)
def _draw_test_gene(population: CountPopulation, gene: int) -> Array:
    """Return one gene's log2 CPM in the test set. A gene is drawn only when a model uses it."""
    rng = np.random.default_rng([population.seed, GENE_STREAM, gene])
    y, library_sizes = _draw_test_samples(population)
    return _draw_log_cpm(population, y, library_sizes, slice(gene, gene + 1), rng)[:, 0]


def _draw_noise_scores(population: CountPopulation, genes: Array, coefficients: Array) -> Array:
    """Draw the score of many uninformative genes, which is normal given the library size."""
    _, library_sizes = _draw_test_samples(population)
    trends, variances = _estimate_moments(population)
    rng = np.random.default_rng([population.seed, NOISE_STREAM])
    normal = rng.standard_normal(len(library_sizes))
    expected = _build_library_terms(population, library_sizes) @ (trends[:, genes] @ coefficients)
    return expected + np.sqrt(variances[genes] @ coefficients**2) * normal


@lru_cache(maxsize=1)
def _estimate_moments(population: CountPopulation) -> tuple[Array, Array]:
    """Return each gene's regression on the library terms, and its residual variance."""
    rng = np.random.default_rng([population.seed, MOMENT_STREAM])
    y, library_sizes = _draw_labels_and_library_sizes(population, MOMENT_SAMPLE_COUNT, rng)
    terms = _build_library_terms(population, library_sizes)
    trends = np.empty((terms.shape[1], population.n_features))
    variances = np.empty(population.n_features)
    for genes in iter_blocks(population.n_features, MOMENT_SAMPLE_COUNT):
        values = _draw_log_cpm(population, y, library_sizes, genes, rng)
        trends[:, genes] = np.linalg.pinv(terms) @ values
        variances[genes] = np.var(values - terms @ trends[:, genes], axis=0)
    return trends, variances


def _build_library_terms(population: CountPopulation, library_sizes: Array) -> Array:
    """Return the terms of a quadratic in the log library size, with shape (n_samples, 3)."""
    return np.vander(np.log(library_sizes / population.library_size), 3)
