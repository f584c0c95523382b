"""The true learning curve of a population, by simulating whole studies."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from trainsize.arguments import require_count
from trainsize.diagnostics import Diagnostic, Diagnostics, format_message
from trainsize.errors import InputError
from trainsize.learners.base import Learner
from trainsize.limits import check_memory
from trainsize.methods.base import Method
from trainsize.methods.resampling import MIN_TRAINING_GROUPS, Splitter
from trainsize.parallel.workers import Workers
from trainsize.results.curve import Curve, UncertaintyType
from trainsize.results.records import Columns, MethodResult
from trainsize.simulation.population import MIN_STUDY_SIZE, Population, Sample

CONDITION_2_POWER = 0.85
DRAW_COUNT = 200
MIN_TOLERANCE = 1e-9
TEST_SAMPLE_COUNT = 2000


def simulate_curve(
    population: Population,
    requested_sizes: Sequence[float],
    n_repeats: int,
    learner: Learner,
    workers: Workers,
    rng: np.random.Generator,
) -> MethodResult:
    """Simulate `n_repeats` studies at each size, and bootstrap their mean performance."""
    min_size = population.min_study_size
    sizes = sorted({require_count("sizes", n, min_size) for n in requested_sizes})
    if not sizes:
        raise InputError.from_argument("sizes", "a list of at least one size", requested_sizes)
    check_memory(sizes[-1] + _get_test_size(learner), population.n_features)
    example = population.sample(MIN_STUDY_SIZE, np.random.default_rng(0))
    METHOD.require_support(example.outcome, learner)
    tasks = [(n, int(rng.integers(2**62))) for n in sizes for _ in range(n_repeats)]
    simulated = workers.map(simulate_study, (population, learner), tasks)
    # Each measure has shape (n_repeats, n_sizes).
    measures = {
        name: np.reshape([study[name] for study in simulated], (len(sizes), n_repeats)).T
        for name in simulated[0]
    }

    resampled = rng.multinomial(n_repeats, np.full(n_repeats, 1 / n_repeats), DRAW_COUNT)
    weights = np.vstack([np.ones(n_repeats), resampled]) / n_repeats
    metrics = [metric.name for metric in population.describe().metrics]
    table: Columns = {"n": list(map(float, sizes))}
    values, tolerance_ratios = {}, {}
    for name, asymptote in population.assess(population.build_best_model()).items():
        studies = measures[name]
        values[name] = np.column_stack([weights @ studies, np.full(len(weights), asymptote)])
        table[name] = studies.mean(axis=0).tolist()
        if name in metrics:
            table[f"{name}_se"] = (studies.std(axis=0, ddof=1) / np.sqrt(n_repeats)).tolist()
            tolerances = np.maximum(asymptote - studies, MIN_TOLERANCE)
            tolerance_ratios[name] = np.sort(tolerances / tolerances.mean(axis=0), axis=0)
    diagnostics = Diagnostics()
    if learner.traits.selects_features:
        table["power"] = measures["power"].mean(axis=0).tolist()
        diagnostics = _check_condition_2(sizes, table["power"])

    interval = format_message("simulation_interval")
    curve = Curve(
        np.array(sizes, dtype=float),
        values,
        interval,
        UncertaintyType.MONTE_CARLO,
        tolerance_ratios,
    )
    points = {name: table[name] for name in metrics}
    return MethodResult(curve, table, points, diagnostics)


def _check_condition_2(sizes: list[int], powers: list[float]) -> Diagnostics:
    """Report the first size with enough power, or else the largest."""
    passing_indices = [index for index, power in enumerate(powers) if power >= CONDITION_2_POWER]
    index = passing_indices[0] if passing_indices else -1
    values = {"n": sizes[index], "power": powers[index], "assumed": CONDITION_2_POWER}
    diagnostics = Diagnostics()
    if passing_indices:
        diagnostics.add(Diagnostic.passed("condition_2_met", **values))
    else:
        diagnostics.add(Diagnostic.warn("condition_2_unmet", **values))
    return diagnostics


METHOD = Method(
    name="monte_carlo",
    estimate=simulate_curve,
    references=(format_message("safo_reference"),),
    supports_assurance=True,
)


def simulate_study(context: tuple[Population, Learner], task: tuple[int, int]) -> dict[str, float]:
    """Draw a training set of size `n`, train on it, and return the model's true performance.

    For a learner that selects features, `power` is the fraction of the informative ones selected.
    """
    (population, learner), (n, seed) = context, task
    rng = np.random.default_rng(seed)
    train_indices, test_indices = np.split(np.arange(n + _get_test_size(learner)), [n])
    sample = _draw_trainable_sample(population, n, len(test_indices), rng)
    splitter = Splitter(sample.outcome.take(train_indices), train_indices, rng)
    split = replace(splitter.build_split(train_indices), test_rows=test_indices, returns_model=True)
    prediction = learner.prepare(sample.x, sample.outcome, sample.covariates).train(split)

    if linear_model := prediction.model:
        measures = population.assess(
            replace(linear_model, features=sample.features[linear_model.features])
        )
    else:
        measures = population.assess_predictions(
            sample.take(test_indices), prediction.linear_predictor[..., test_indices]
        )
    if learner.traits.selects_features:
        selected = sample.features[list(prediction.coefficients)]
        measures["power"] = np.sum(selected < population.n_informative) / population.n_informative
    return measures


def _get_test_size(learner: Learner) -> int:
    """Return the test samples needed: only a linear model is assessed without any."""
    return 0 if learner.traits.is_linear else TEST_SAMPLE_COUNT


def _draw_trainable_sample(
    population: Population, n: int, test_size: int, rng: np.random.Generator
) -> Sample:
    train_indices = np.arange(n)
    while True:
        sample = population.sample(n + test_size, rng)
        outcome = sample.outcome.take(train_indices)
        if outcome.can_train(outcome.compute_strata(train_indices), MIN_TRAINING_GROUPS):
            return sample
