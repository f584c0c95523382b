"""The calls that train models: each validates its options, runs a method and returns a `Fit`."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from importlib import metadata
from typing import Any

import numpy as np

from trainsize.arguments import Numbers, Option, Seed, require_choice, resolve_seed, to_list
from trainsize.errors import InputError, format_names
from trainsize.fit import Comparison, Fit
from trainsize.learners.base import Learner
from trainsize.learners.registry import LEARNERS, choose_learner, get_learner_class
from trainsize.methods.base import Method, Options
from trainsize.methods.confounding import run_with_confounder_check
from trainsize.methods.registry import METHODS
from trainsize.methods.resampling import EstimationContext
from trainsize.options import CALLS, LEARNER, METHOD, SIMULATION
from trainsize.outcomes.base import OutcomeSpec
from trainsize.outcomes.registry import OUTCOMES
from trainsize.parallel.workers import Progress, open_workers
from trainsize.planning.query import QueryOptions
from trainsize.preprocessing.pilot import Pilot
from trainsize.results.records import MethodResult, Result, Source
from trainsize.simulation import truth
from trainsize.simulation.population import Population

METHOD_OPTIONS = METHOD.omit("method")
LEARNER_OPTIONS = LEARNER.omit("learner")


def estimate(
    pilot: Pilot,
    method: str = "disjoint",
    *,
    cv_loss: str | None = None,
    l1_ratio: float | None = None,
    n_repeats: int | None = None,
    n_bootstraps: int | None = None,
    box_cox: str | None = None,
    learner: Any = "lasso",
    confidence: float = 0.9,
    backend: str = "auto",
    exact: bool = False,
    n_jobs: int | None = None,
    rng: Seed = 0,
    progress: bool | Progress | None = None,
) -> Fit:
    """Estimate how a model's performance grows with its training size.

    An option that does not apply to the `method` or the `learner` raises `InputError`.

    Parameters
    ----------
    pilot
        The data, from `Pilot` or `read_pilot`.
    method
        "disjoint" (ours), "learning_curve" (Mukherjee et al. 2003) or, for two classes, "eiv"
        (Safo et al. 2015).
    cv_loss
        For the lasso and ridge: the loss that tunes the penalty, "deviance" (the default) or, among
        classes, "class" for the error rate.
    l1_ratio
        For the lasso: below its default of 1, it becomes an elastic net.
    n_repeats
        The resampling repeats; more reduce the Monte Carlo error. Each method has a default, and
        that of "disjoint" falls from 30 to 3 as the pilot grows.
    n_bootstraps
        For "eiv": the bootstraps at each size; by default 80.
    box_cox
        For "eiv": "supported" (the default) bends the curve only as far as the data support, and
        "free" fits its exponent as the paper does.
    learner
        The model being planned for: "lasso", "ridge", "forest" or any scikit-learn estimator.
        "eiv" takes only the lasso.
    confidence
        The level of the intervals.
    backend
        For the lasso and ridge: which glmnet, "auto", "glmstar" or "r".
    exact
        For the lasso and ridge: use glmnet's full penalty grid and threshold, which is slower.
    n_jobs
        The cores to use, or -1 for all; by default all that are allocated, or those of
        `joblib.parallel_config`. It changes no number.
    rng
        The seed. It may also be a numpy generator, or None for a fresh seed.
    progress
        Whether to show a bar, or a function of (done, total). By default a bar shows on a terminal.

    Returns
    -------
    Fit
        The curve, which answers every query without refitting.

    Examples
    --------
    >>> import trainsize as ts
    >>> pilot = ts.GaussianPopulation(covariance="ar1").draw(150, rng=0)
    >>> fit = ts.estimate(pilot, method="eiv", n_repeats=2, n_bootstraps=5)
    >>> list(fit.table.columns[:5])
    ['n', 'slope', 'error_variance', 'limit_slope', 'tolerance']
    """
    _require_pilot(pilot)
    options = _validate_arguments("estimate", locals())
    return Fit(_run_methods(pilot, [method], [learner], options), pilot.sources)


def compare(
    pilot: Pilot,
    methods: Sequence[str] | None = None,
    learners: Sequence[Any] | None = None,
    **options: Any,
) -> Comparison:
    """Run several methods, or plan for several learners, on one pilot.

    Parameters
    ----------
    pilot
        The data, from `Pilot` or `read_pilot`.
    methods
        Their names. By default it is "disjoint" if `learners` are passed, and otherwise every
        method that takes this outcome and learner.
    learners
        Each as for `estimate`. They are trained on the same splits.
    **options
        As for `estimate`. Each must apply to at least one run, and goes only to those.

    Returns
    -------
    Comparison
        The results side by side. Index it by a method's or a learner's name for that `Fit`.

    Examples
    --------
    >>> import trainsize as ts
    >>> both = ts.compare(pilot, ["disjoint", "learning_curve"], n_repeats=4)
    >>> both.sizes(0.02)["method"].tolist()
    ['disjoint', 'learning_curve']
    """
    _require_pilot(pilot)
    group = CALLS["estimate"].omit("method")
    if learners is not None and "learner" in options:
        raise InputError(
            f"Give either `learners` or `learner`, not both; got `learner={options['learner']!r}`."
        )
    options = group.get_defaults() | group.validate(options)
    if learners is None:
        learners = [options["learner"]]
        if methods is None:
            learner = choose_learner(options["learner"])
            methods = [
                name
                for name, method in METHODS.items()
                if method.supports_outcome(pilot.outcome) and method.supports_learner(learner)
            ]
    elif methods is None:
        methods = [METHOD["method"].default]
    methods = [methods] if isinstance(methods, str) else list(dict.fromkeys(methods))
    learners = learners if isinstance(learners, list | tuple) else [learners]
    for parameter, values in [("methods", methods), ("learners", learners)]:
        if not values:
            raise InputError.from_argument(parameter, "a list of at least one", values)
    return Comparison(_run_methods(pilot, methods, learners, options), pilot.sources)


def monte_carlo(
    population: Population,
    sizes: Numbers = SIMULATION["sizes"].default,
    *,
    n_repeats: int = 100,
    cv_loss: str | None = None,
    l1_ratio: float | None = None,
    learner: Any = "lasso",
    confidence: float = 0.9,
    backend: str = "auto",
    exact: bool = False,
    n_jobs: int | None = None,
    rng: Seed = 0,
    progress: bool | Progress | None = None,
) -> Fit:
    """Find the true curve of a population, by simulating whole studies.

    Parameters
    ----------
    population
        A `GaussianPopulation` or a `CountPopulation`.
    sizes
        The training sizes to simulate. The curve is never extended beyond them.
    n_repeats
        The studies simulated at each size.
    cv_loss, l1_ratio, learner, confidence, backend, exact, n_jobs, rng, progress
        As for `estimate`.

    Returns
    -------
    Fit
        The curve. Its table also has the power to find the informative features.

    Examples
    --------
    >>> import trainsize as ts
    >>> truth = ts.monte_carlo(ts.GaussianPopulation(slope=4), [100, 200], n_repeats=10)
    >>> round(float(truth.limit["accuracy"]), 3)
    0.871
    """
    if not isinstance(population, Population):
        allowed = "a GaussianPopulation or a CountPopulation"
        raise InputError.from_argument("population", allowed, type(population))
    options = _validate_arguments("monte_carlo", locals() | {"sizes": to_list(sizes)})
    (learner,) = _build_learners([learner], options)
    seed, n_repeats, outcome = resolve_seed(rng), options["n_repeats"], population.describe()
    with open_workers(options["n_jobs"], progress, learner, "simulating") as workers:
        generator = np.random.default_rng(seed)
        curves = truth.simulate_curve(
            population, options["sizes"], n_repeats, learner, workers, generator
        )
    settings = {
        **learner.options,
        "n_repeats": n_repeats,
        "seed": seed,
        "population": repr(population),
    }
    text_settings = settings | {"population": population.format_description()}
    result = Result(
        source=Source.SIMULATION,
        method=truth.METHOD.name,
        learner=learner.short_name,
        method_result=curves,
        outcome=outcome,
        method_description=truth.METHOD.describe_run(learner, outcome.name, (), text_settings),
        n_features=population.n_features,
        settings=settings,
        versions=_get_versions(learner),
        confidence=options["confidence"],
    )
    return Fit((result,))


def validate_goals(
    source: Pilot | Population | None = None, methods: Sequence[str] = (), **goals: Any
) -> None:
    """Raise the `InputError` that these goals would raise later, before any model is trained.

    Parameters
    ----------
    source
        The pilot or the population to be analysed. Without it, only the values are checked.
    methods
        The names of the methods to be run.
    **goals
        As for `Fit.summary`.

    Examples
    --------
    >>> import trainsize as ts
    >>> ts.validate_goals(pilot, target=1.2)
    Traceback (most recent call last):
    trainsize.errors.InputError: target must be above 0 and below 1; got 1.2.
    """
    query = QueryOptions.from_options(**goals)
    for name in methods:
        if not _get_method(name).supports_assurance and query.goals.assurance:
            supported = [name for name, method in METHODS.items() if method.supports_assurance]
            raise InputError(
                f"`assurance` does not apply to `method={name!r}`, which describes only the "
                f"average study. It applies to {format_names(supported)}."
            )
    if source is None:
        return
    query.require_applicable((source.outcome if isinstance(source, Pilot) else source).describe())
    has_covariates = isinstance(source, Pilot) and source.covariate_names
    if query.goals.added_value is not None and not has_covariates:
        raise InputError("`added_value` compares the model with a pilot's `covariates`; got none.")


def get_choices(option: Option, outcome: OutcomeSpec | None = None) -> tuple[str, ...]:
    """Return the values of a choice, including those registered. Metrics depend on `outcome`."""
    registries: dict[str | None, Collection[str]] = {
        None: option.choices,
        "methods": METHODS,
        "learners": LEARNERS,
        "outcomes": OUTCOMES,
        "metrics": [metric.name for metric in outcome.metrics] if outcome else (),
    }
    return tuple(registries[option.registry])


def _validate_arguments(call: str, arguments: Options) -> Options:
    """Return those of `arguments` that are options of `call`, validated."""
    return CALLS[call].validate(CALLS[call].pop_from(arguments))


def _run_methods(
    pilot: Pilot, method_names: Sequence[str], learner_specs: Sequence[Any], options: Options
) -> tuple[Result, ...]:
    """Run each method with each learner on one seed, after validating every combination."""
    methods = [_get_method(name) for name in method_names]
    applicable = {name for method in methods for name in method.option_defaults}
    requested = _select_requested(METHOD_OPTIONS.values(), options)
    _require_applicable(requested, applicable, "method", method_names)
    learners = _build_learners(learner_specs, options)
    for method in methods:
        for learner in learners:
            method.require_support(pilot.outcome, learner)
    pilot.require_enough_to_resample()

    options = options | {"rng": resolve_seed(options["rng"])}
    labels = _disambiguate_names([learner.short_name for learner in learners])
    return tuple(
        replace(_run_method(pilot, method, learner, requested, options), learner=label)
        for method in methods
        for learner, label in zip(learners, labels, strict=True)
    )


def _run_method(
    pilot: Pilot, method: Method, learner: Learner, requested: Options, options: Options
) -> Result:
    seed = options["rng"]
    requested = {name: requested[name] for name in method.option_defaults if name in requested}

    def estimate_curve(context: EstimationContext) -> MethodResult:
        return method.estimate(context, **method.resolve_options(requested, context))

    with open_workers(options["n_jobs"], options["progress"], learner, "estimating") as workers:
        context = EstimationContext(pilot, learner, workers, np.random.default_rng(seed))
        context, method_result = run_with_confounder_check(context, estimate_curve)
    pilot = context.pilot  # the check may have added a batch, a covariate or notes
    settings = {**learner.options, **method.resolve_options(requested, context), "seed": seed}
    return Result(
        source=Source.PILOT,
        method=method.name,
        learner=learner.short_name,
        method_result=method_result,
        outcome=context.outcome_spec,
        method_description=method.describe_run(
            learner, pilot.outcome.name, pilot.covariate_names, settings
        ),
        n_features=pilot.x.shape[1],
        settings=settings,
        versions=_get_versions(learner),
        confidence=options["confidence"],
        pilot_size=context.size,
        samples_per_group=context.size / context.metadata.n_groups,
        covariates=pilot.covariate_names,
        batch=pilot.batch_name,
        notes=pilot.diagnostics,
    )


def _build_learners(specs: Sequence[Any], options: Options) -> list[Learner]:
    """Build a learner from each name or estimator, with those of `options` that apply to it."""
    classes = [get_learner_class(spec) for spec in specs]
    applicable = {name for cls in classes for name in cls.default_traits.option_names}
    requested = _select_requested(LEARNER_OPTIONS.values(), options)
    _require_applicable(requested, applicable, "learner", [cls.name for cls in classes])
    return [choose_learner(spec, **requested) for spec in specs]


def _select_requested(declarations: Collection[Option], options: Options) -> Options:
    """Return the entries of `options` that are among `declarations` and are not the default."""
    return {
        option.name: options[option.name]
        for option in declarations
        if options[option.name] != option.default
    }


def _require_applicable(
    requested: Options, applicable: Collection[str], parameter: str, names: Sequence[str]
) -> None:
    for name, value in requested.items():
        if name not in applicable:
            runs = " or ".join(f"`{parameter}={run!r}`" for run in dict.fromkeys(names))
            remedy = f"Leave it out, or choose another {parameter}."
            raise InputError(f"`{name}={value!r}` does not apply to {runs}. {remedy}")


def _disambiguate_names(names: list[str]) -> list[str]:
    """Append its occurrence number to each name that is repeated."""
    return [
        f"{name} {names[: index + 1].count(name)}" if names.count(name) > 1 else name
        for index, name in enumerate(names)
    ]


def _get_method(name: str) -> Method:
    return METHODS[require_choice("method", name, METHODS)]


def _require_pilot(pilot: object) -> None:
    if not isinstance(pilot, Pilot):
        raise InputError.from_argument("pilot", "a Pilot, from Pilot or read_pilot", type(pilot))


def _get_versions(learner: Learner) -> dict[str, str]:
    names = ("trainsize", *learner.libraries, "numpy", "scipy")
    return {name: metadata.version(name) for name in names}
