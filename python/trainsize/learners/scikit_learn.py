"""Any scikit-learn estimator. Its input is one matrix: the features, then the covariates."""

import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from joblib import parallel_config

from trainsize.arrays import Array
from trainsize.diagnostics import format_message
from trainsize.errors import InputError
from trainsize.learners.base import Learner, Prediction, Split, select_max_coefficients
from trainsize.outcomes.base import Outcome

WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
# The attributes that hold the fitted estimator to which a meta-estimator passes its input.
DELEGATE_ATTRIBUTES = ("best_estimator_", "estimator_", "regressor_")
# A smaller training set shows only the start of a curve, where a constant model does no harm.
MIN_CHECKED_FRACTION = 1 / 3
PROBE_EFFECT_SIZE = 10  # in SDs of each column
PROBE_SIZE_FACTOR = 10


@dataclass(frozen=True)
class ScikitLearn(Learner):
    estimator: Any

    name: ClassVar[str] = "scikit-learn"

    def prepare(self, x: Array, outcome: Outcome, covariates: Array) -> EstimatorTrainer:
        inputs = np.hstack([x, covariates], dtype=float)
        return EstimatorTrainer(inputs, x.shape[1], outcome, self.estimator)

    def format_description(self, covariates: tuple[str, ...], outcome: str) -> str:
        steps = [step for _, step in getattr(self.estimator, "steps", [("", self.estimator)])]
        words = [WORD_START.sub(" ", type(step).__name__).lower() for step in steps]
        return format_message("scikit_learn_learner", steps=", then ".join(words))

    def supports_outcome(self, outcome: Outcome) -> bool:
        from sklearn.base import is_classifier

        if not hasattr(self.estimator, "__sklearn_tags__"):
            raise InputError.from_argument(
                "learner", "a subclass of sklearn.base.BaseEstimator", self.estimator
            )
        if not outcome.is_categorical:
            return not is_classifier(self.estimator)
        # A meta-estimator may gain its scoring methods only once it is fitted.
        can_score = is_classifier(self.estimator) or bool(_list_score_methods(self.estimator))
        return can_score or len(outcome.describe().levels) == 2

    @property
    def short_name(self) -> str:
        final_step = self.estimator[-1] if hasattr(self.estimator, "steps") else self.estimator
        return type(final_step).__name__

    @property
    def options(self) -> dict[str, Any]:
        return {"learner": _format_estimator(self.estimator)}

    @property
    def libraries(self) -> tuple[str, ...]:
        return ("scikit-learn",)


@dataclass(frozen=True)
class EstimatorTrainer:
    """`x` has shape (n_samples, `feature_count` + n_covariates)."""

    x: Array
    feature_count: int
    outcome: Outcome
    estimator: Any

    def centre_by_batch(self, centre: Callable[[Array], Array]) -> Self:
        x = centre(self.x)
        x[:, self.feature_count :] = self.x[:, self.feature_count :]  # covariates are not centred
        return replace(self, x=x, outcome=self.outcome.centre_by_batch(centre))

    def train(self, split: Split) -> Prediction:
        seed = int(split.rows @ split.folds) % 2**32
        target = _encode_target(
            self.estimator, split.permute_outcome(self.outcome).take(split.rows)
        )
        # The splits already run in parallel, and an estimator's threads could reorder its sums.
        with parallel_config("sequential"):
            try:
                model = _clone_with_seed(self.estimator, seed)
                model.fit(self.x[split.rows], target.copy())
                prediction = self.predict(model, split.rows)
            except Exception as error:  # an estimator can raise anything
                raise InputError(
                    f"The learner {_format_estimator(self.estimator)} failed on a training set "
                    f"of {len(split.rows):,} samples, with {type(error).__name__}: "
                    f"{' '.join(str(error).split()).rstrip('.')}. It is trained on as little as a "
                    "fifth of the pilot, so any inner cross-validation (cv) must suit that size."
                ) from error
            is_checked = len(split.rows) > MIN_CHECKED_FRACTION * len(self.x)
            if is_checked and not prediction.count_features():
                self._check_training_size(split.rows, target, seed)
        return prediction

    def predict(self, model: Any, rows: Array) -> Prediction:
        """Score every sample with a `model` that was fitted to `rows`."""
        scores, thresholded = _compute_scores(model, self.x, self.outcome)
        if not np.isfinite(scores).all():
            raise ValueError("its predictions include NaN or infinity")
        if _is_constant(scores):
            return Prediction(scores, thresholded)
        selected = _find_selected_columns(model, self.x.shape[1])
        features = {index: value for index, value in selected.items() if index < self.feature_count}
        if len(features) < self.feature_count:
            # A model that drops only constant features has made no selection.
            is_dropped = np.ones(self.x.shape[1], dtype=bool)
            is_dropped[[*features, *range(self.feature_count, len(is_dropped))]] = False
            if not _is_constant(self.x[np.ix_(rows, is_dropped)].T):
                return Prediction(scores, thresholded, features)
        return Prediction(scores, thresholded, feature_count=self.feature_count)

    def _check_training_size(self, rows: Array, target: Array, seed: int) -> None:
        """Raise InputError if the estimator needs more than `rows` to learn even a perfect signal.

        Its constant predictions would otherwise be reported as an absence of signal.
        """
        signal = target["time"] if target.dtype.names else target
        signal = (signal - signal.min()) / (signal.std() or 1)
        x = self.x[rows] + PROBE_EFFECT_SIZE * np.outer(signal, self.x[rows].std(axis=0))

        def can_learn(copy_count: int) -> bool:
            indices = np.tile(np.arange(len(x)), copy_count)
            model = _clone_with_seed(self.estimator, seed)
            model.fit(x[indices], target[indices])
            return not _is_constant(_compute_scores(model, x, self.outcome)[0])

        is_too_small = False
        with suppress(Exception):  # an estimator that rejects the synthetic data proves nothing
            is_too_small = not can_learn(1) and can_learn(PROBE_SIZE_FACTOR)
        if is_too_small:
            raise InputError(
                f"The learner {_format_estimator(self.estimator)} predicts a constant when it is "
                f"trained on {len(rows):,} samples, even if the features determine the outcome. "
                "Lower its minimum leaf size (such as min_samples_leaf) or its penalty, or use a "
                "larger pilot."
            )


def compute_log_odds(probabilities: Array) -> Array:
    """Convert probabilities of shape (n_samples, n_classes) to finite scores."""
    floor = probabilities[probabilities > 0].min() / 2
    return _contrast_classes(np.log(np.maximum(probabilities.T, floor)))


def _contrast_classes(scores: Array) -> Array:
    """Return shape (n_samples,) for two classes, and otherwise centred (n_classes, n_samples)."""
    if scores.ndim == 1:
        return scores
    return scores[1] - scores[0] if len(scores) == 2 else scores - scores.mean(axis=0)


def _compute_scores(model: Any, x: Array, outcome: Outcome) -> tuple[Array, Array]:
    """Return the scores that rank the samples, and those whose sign or maximum classifies them.

    Each call gets a copy of `x`, which a step with `copy=False` overwrites.
    """
    if not outcome.is_categorical:
        predicted = np.reshape(model.predict(x.copy()), len(x))
        return predicted, predicted
    _request_class_columns(model)
    candidates = (
        compute_log_odds(model.predict_proba(x.copy()))
        if method == "predict_proba"
        else _contrast_classes(model.decision_function(x.copy()).T)
        for method in _list_score_methods(model)
    )
    if (class_count := len(outcome.describe().levels)) > 2:
        for scores in candidates:
            if scores.shape == (class_count, len(x)):
                return scores, scores
        raise ValueError("it has no decision_function or predict_proba with a column per class")
    if not hasattr(model, "predict") and (first := next(candidates, None)) is not None:
        return first, first
    return _match_threshold(candidates, np.reshape(model.predict(x.copy()), len(x)) - 0.5)


def _match_threshold(candidates: Iterator[Array], predicted: Array) -> tuple[Array, Array]:
    """Choose two-class scores, and shift them to be positive exactly where `predicted` is.

    The threshold is inferred from the model's predictions, so it is found inside any wrapper.
    """
    is_positive, rejected = predicted > 0, []
    for scores in candidates:
        lower = scores.max(where=~is_positive, initial=min(scores.min(), 0) - 1)
        upper = scores.min(where=is_positive, initial=max(scores.max(), 0) + 1)
        if lower < upper:
            return scores, scores if lower <= 0 < upper else scores - (lower + upper) / 2
        rejected.append(scores)
    return (rejected[0] if rejected else predicted), predicted


def _list_score_methods(model: Any) -> list[str]:
    return [name for name in ("decision_function", "predict_proba") if hasattr(model, name)]


def _request_class_columns(model: Any) -> None:
    """Make each fitted SVM that supplies the output score classes, rather than pairs of them."""
    *_, model = _flatten_steps(model)
    if getattr(model, "decision_function_shape", None) == "ovo":
        model.decision_function_shape = "ovr"
    if hasattr(model, "final_estimator_"):  # a stack was fitted to its members' output as it is
        _request_class_columns(model.final_estimator_)
    elif isinstance(members := getattr(model, "estimators_", None), list):
        for member in members:
            _request_class_columns(member)


def _flatten_steps(model: Any, is_last: bool = True) -> Iterator[Any]:
    """Yield the fitted estimators that an input passes through, within pipelines and wrappers."""
    if hasattr(model, "steps"):
        steps = [step for _, step in model.steps if step not in (None, "passthrough")]
        for index, step in enumerate(steps, start=1):
            yield from _flatten_steps(step, is_last and index == len(steps))
        return
    delegates = [getattr(model, name) for name in DELEGATE_ATTRIBUTES if hasattr(model, name)]
    # A selector's delegate only ranks the features, and an ensemble's is only a template.
    if not delegates or not is_last or hasattr(model, "estimators_"):
        yield model
        return
    if hasattr(model, "get_support"):  # such as RFE, which selects and then predicts
        yield model
    yield from _flatten_steps(delegates[0])


def _find_selected_columns(model: Any, column_count: int) -> dict[int, float]:
    """Map each input column that `model` uses to its coefficient, or NaN if that is unknown.

    Columns are traced through the steps until one combines them. Large coefficients come first.
    """
    columns = np.arange(column_count)
    *transformers, predictor = _flatten_steps(model)
    for step in transformers:
        if (traced := _trace_columns(step, columns)) is None:
            return dict.fromkeys(columns.tolist(), np.nan)
        columns = traced
    coefficients = getattr(predictor, "coef_", None)
    if not isinstance(coefficients, np.ndarray) or coefficients.shape[-1:] != columns.shape:
        return dict.fromkeys(columns.tolist(), np.nan)
    maxima = select_max_coefficients(coefficients)
    order = np.argsort(-np.abs(maxima), kind="stable")[: np.count_nonzero(maxima)]
    return dict(zip(columns[order].tolist(), maxima[order].tolist(), strict=True))


def _trace_columns(step: Any, columns: Array) -> Array | None:
    """Return the source of each of a transformer's output columns, or None if it combines them."""
    from sklearn.base import OneToOneFeatureMixin
    from sklearn.preprocessing import FunctionTransformer

    if getattr(step, "n_features_in_", len(columns)) != len(columns):
        return None
    if hasattr(step, "get_support"):
        return columns[step.get_support()]
    if isinstance(step, OneToOneFeatureMixin):
        return columns
    if isinstance(step, FunctionTransformer):  # its function is opaque unless it is elementwise
        return columns if step.func is None or isinstance(step.func, np.ufunc) else None
    try:
        names = step.get_feature_names_out([f"x{index}" for index in range(len(columns))])
        # A ColumnTransformer or a FeatureUnion prefixes each name with that of its part.
        return columns[[int(name.rsplit("__", 1)[-1].removeprefix("x")) for name in names]]
    except AttributeError, ValueError:
        return None


def _encode_target(estimator: Any, outcome: Outcome) -> Array:
    """Return the `y` to fit.

    A regressor learns survival from the martingale residuals (Therneau et al. 1990). Any other
    estimator gets the events and times, as scikit-survival expects them.
    """
    from sklearn.base import is_regressor

    if not outcome.is_censored:
        return outcome.y
    if is_regressor(estimator):
        residuals, _ = outcome.compute_null_residuals(np.empty((len(outcome.y), 0)))
        return residuals
    time, event = outcome.y.T
    return np.rec.fromarrays([event, time], [("event", bool), ("time", float)])


def _clone_with_seed(estimator: Any, seed: int) -> Any:
    from sklearn.base import clone

    return _set_seeds(clone(deepcopy(estimator)), seed)  # a FrozenEstimator is its own clone


def _set_seeds(value: Any, seed: int) -> Any:
    """Set every `random_state` within `value` that is None, and return the seeded value.

    That covers estimators, splitters, score functions, and the candidates in a search's grid.
    """
    if type(value) in (list, tuple):
        return type(value)(_set_seeds(item, seed) for item in value)
    if type(value) is dict:
        return {key: _set_seeds(item, seed) for key, item in value.items()}
    if inspect.isfunction(value) or isinstance(value, partial):
        parameter = None
        with suppress(ValueError):  # a built-in function has no signature
            parameter = inspect.signature(value).parameters.get("random_state")
        is_unseeded = parameter is not None and parameter.default is None
        return partial(value, random_state=seed) if is_unseeded else value
    if isinstance(value, type):
        return value
    if hasattr(value, "get_params"):
        changes = {}
        for name, item in value.get_params(deep=False).items():
            is_unseeded = name.endswith("random_state") and item is None
            if (seeded := seed if is_unseeded else _set_seeds(item, seed)) is not item:
                changes[name] = seeded
        value.set_params(**changes)
    elif getattr(value, "random_state", seed) is None:
        value.random_state = seed
    return value


def _is_constant(values: Array) -> bool:
    """Return whether `values` are constant along their last axis."""
    return bool((values == values[..., :1]).all())


def _format_estimator(estimator: Any) -> str:
    return " ".join(repr(estimator).split())
