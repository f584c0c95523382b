"""The size of a validation set: its precision criteria, its minimum and its events."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from trainsize.arguments import to_list
from trainsize.arrays import Array
from trainsize.diagnostics import WIDTH, Diagnostic, format_message
from trainsize.errors import InputError, format_names
from trainsize.limits import MAX_CLASSES
from trainsize.options import PLAN, VALIDATION
from trainsize.outcomes.base import OutcomeSpec, ValidationModel
from trainsize.outcomes.registry import get_validation_model
from trainsize.stats.variance import Variance

DEFAULT_WIDTHS = {
    name: VALIDATION[f"{name}_width"].default for name in ("auc", "concordance", "slope", "oe")
}
DEFAULT_PRIMARY_WIDTH = DEFAULT_WIDTHS["auc"]  # for a metric that has no width option
CALIBRATION_CRITERIA = ("slope", "oe")
# Performance is clipped to these ranges, in which the variances are finite.
PERFORMANCE_RANGES = dict.fromkeys(["auc", "concordance"], (0.501, 0.999))

RECOMMENDED_EVENTS = PLAN["validation_events"].default
# Below these counts the normal approximation of a confidence interval is unreliable.
MIN_PATIENTS = 30
MIN_PER_LEVEL = 10

MIN_CLASSES = 3
PROPORTION_ROUNDING = 0.005  # the error of a proportion with two decimals
VALID_COMBINATIONS = (
    "Give `auc` with `prevalence` for two classes, `auc` with `class_shares` for more, "
    "`concordance` with `event_share` for survival, or `concordance` with "
    '`outcome="continuous"`.'
)

Widths = Mapping[str, float | None]


@dataclass(frozen=True)
class Criterion:
    """A precision criterion: `n` samples give the 95% interval of `label` that `width`.

    Only a `required` criterion sets the size. `width_reached` is the width at the size chosen.
    """

    name: str
    label: str
    width: float
    n: int
    required: bool
    width_reached: float

    def __str__(self) -> str:
        code = "required_criterion_line" if self.required else "optional_criterion_line"
        return format_message(code, **vars(self))


@dataclass(frozen=True)
class ValidationDesign:
    """An outcome's validation model, at the `proportions` of its classes or events.

    `reference_class` names the class that "oe" counts, where that need not be the case class.
    """

    model: ValidationModel
    proportions: tuple[float, ...]
    metric_label: str
    reference_class: str | None = None

    @classmethod
    def from_outcome(cls, outcome: OutcomeSpec) -> Self:
        model = get_validation_model(outcome.name)
        assert model is not None
        outcome = outcome.orient()
        reference_class = None if outcome.is_case_class_known else outcome.levels[1]
        return cls(model, outcome.proportions, outcome.get_metric().label, reference_class)

    @property
    def event_fraction(self) -> float | None:
        """The fraction of samples that count as events, if the outcome has any."""
        get_fraction = self.model.get_event_fraction
        return get_fraction(self.proportions) if get_fraction else None

    @property
    def min_size(self) -> int:
        """The smallest validation set, whatever the widths."""
        rarest = self.event_fraction or min(self.proportions, default=1)
        return max(MIN_PATIENTS, _compute_size_for_count(MIN_PER_LEVEL, rarest))

    def compute_size_for_events(self, event_count: int) -> int | None:
        """Return the size with `event_count` events, or None if no events are counted."""
        if self.event_fraction is None or not event_count:
            return None
        return _compute_size_for_count(event_count, self.event_fraction)

    def compute_primary_variance(self, performance: Array | float) -> Variance:
        return self.model.compute_variance(self._clip_performance(performance), self.proportions)

    def choose_size(
        self, performance: float, widths: Widths, event_count: int = 0
    ) -> tuple[int, Diagnostic]:
        """Return the smallest size that meets every requirement, and the one that binds."""
        requirements = []
        for name, variance in self._compute_variances(performance).items():
            if width := widths.get(name, DEFAULT_PRIMARY_WIDTH):
                values = {"criterion": name, "label": self._format_label(name), "width": width}
                basis = Diagnostic.passed("validation_sized_for_width", **values)
                requirements.append((variance.compute_size(width), basis))
        requirements.append((self.min_size, Diagnostic.passed("validation_sized_for_minimum")))
        if size := self.compute_size_for_events(event_count):
            values = {"count": event_count, "events": self.model.event_label}
            requirements.append((size, Diagnostic.passed("validation_sized_for_events", **values)))
        return max(requirements, key=lambda requirement: requirement[0])

    def evaluate_criteria(
        self, performance: float, widths: Widths, n: int
    ) -> tuple[Criterion, ...]:
        """Evaluate each criterion with `n` patients, at its default width if it has none."""
        criteria = []
        for name, variance in self._compute_variances(performance).items():
            required_width = widths.get(name, DEFAULT_PRIMARY_WIDTH)
            width = required_width or DEFAULT_WIDTHS[name]
            criterion = Criterion(
                name=name,
                label=self._format_label(name),
                width=width,
                n=variance.compute_size(width),
                required=required_width is not None,
                width_reached=float(variance.compute_width(n)),
            )
            criteria.append(criterion)
        return tuple(criteria)

    def check_event_count(self, n: int) -> list[Diagnostic]:
        """Return a warning if `n` patients have fewer than `RECOMMENDED_EVENTS` events."""
        if self.event_fraction is None:
            return []
        count = round(n * self.event_fraction)
        if count >= RECOMMENDED_EVENTS:
            return []
        values = {
            "count": count,
            "events": self.model.event_label,
            "recommended": RECOMMENDED_EVENTS,
        }
        return [Diagnostic.warn("few_validation_events", **values)]

    def _clip_performance(self, performance: Array | float) -> Array:
        return np.clip(performance, *PERFORMANCE_RANGES.get(self.model.metric, (-np.inf, np.inf)))

    def _compute_variances(self, performance: float) -> dict[str, Variance]:
        variances = {self.model.metric: self.compute_primary_variance(performance)}
        if self.model.compute_calibration_variances:
            clipped = float(self._clip_performance(performance))
            variances |= self.model.compute_calibration_variances(clipped, self.proportions)
        return variances

    def _format_label(self, criterion: str) -> str:
        if criterion == self.model.metric:
            return self.metric_label
        label = format_message(f"criterion_{criterion}")
        if criterion == "oe" and self.reference_class:
            return format_message(
                "criterion_of_class", label=label, class_name=self.reference_class
            )
        return label


@dataclass(frozen=True, repr=False)
class ValidationSize:
    """What `validation_size` returns.

    Attributes
    ----------
    n
        The patients needed to meet every criterion that has a width. It is never below 30, nor
        too few to hold 10 events or 10 of each class.
    by_criterion
        What each criterion needs alone: "auc", "slope" and "oe", or "concordance".
    criteria
        The same with each one's `label`, `width`, and `width_reached` with `n` patients.
    assumptions
        What was assumed, in words.
    note
        What qualifies the answer, or None.
    diagnostics
        The same for programs: each has a `code` and `values`.

    Examples
    --------
    >>> import trainsize as ts
    >>> ts.validation_size(auc=0.75, prevalence=0.3).by_criterion["oe"]
    900
    """

    n: int
    by_criterion: dict[str, int]
    criteria: tuple[Criterion, ...]
    assumptions: str
    note: str | None = field(init=False)
    diagnostics: tuple[Diagnostic, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "note", " ".join(map(str, self.diagnostics)) or None)

    def __repr__(self) -> str:
        lines = [format_message("validation_line", n=self.n, assumptions=self.assumptions)]
        lines += [f"  {criterion}" for criterion in self.criteria]
        return "\n".join([*lines, *textwrap.wrap(self.note or "", WIDTH)])


def validation_size(
    auc: float | None = None,
    prevalence: float | None = None,
    auc_width: float = 0.1,
    slope_width: float | None = 0.2,
    oe_width: float | None = 0.2,
    *,
    class_shares: Sequence[float] | None = None,
    concordance: float | None = None,
    event_share: float | None = None,
    concordance_width: float = 0.1,
    outcome: str | None = None,
) -> ValidationSize:
    """Compute the new patients needed to measure a finished model's performance precisely.

    For two classes these are the three criteria of Riley et al. (2021), for a well-calibrated model
    with normal log odds. The other outcomes are sized by the precision of their main metric. Each
    width is that of the whole 95% confidence interval, so 0.1 is a margin of 0.05.

    Parameters
    ----------
    auc
        The anticipated AUC; for several classes, the mean of each against the rest.
    prevalence
        For two classes, the fraction of cases in the validation set.
    auc_width
        The required width for the AUC.
    slope_width
        For two classes, the required width for the calibration slope; None to require none.
    oe_width
        For two classes, the required width for the ratio of observed to expected cases; None to
        require none.
    class_shares
        For three or more classes, their proportions or counts.
    concordance
        The anticipated concordance, for survival or a continuous outcome.
    event_share
        For survival, the fraction of patients whose event will be observed.
    concordance_width
        The required width for the concordance.
    outcome
        Say "continuous" for a continuous outcome. The others follow from the proportions.

    Returns
    -------
    ValidationSize
        The size, and what each criterion needs. One that is not required is shown at its default
        width.

    Raises
    ------
    InputError
        If the arguments do not describe exactly one kind of outcome, or one is out of range.

    References
    ----------
    Riley RD, Debray TPA, Collins GS, et al. (2021). Minimum sample size for external validation of
    a clinical prediction model with a binary outcome. Statistics in Medicine, doi:10.1002/sim.9025.

    Examples
    --------
    >>> import trainsize as ts
    >>> ts.validation_size(auc=0.75, prevalence=0.3).by_criterion["auc"]
    433
    >>> list(ts.validation_size(concordance=0.7, event_share=0.4).by_criterion)
    ['concordance']
    """
    values = VALIDATION.validate(locals())  # only the arguments exist yet
    name, proportions = _infer_outcome(values)
    model = get_validation_model(name)
    assert model is not None
    metrics = [metric for metric in ("auc", "concordance") if values[metric] is not None]
    if metrics != [model.metric]:
        raise InputError(
            f"A {name} outcome takes `{model.metric}`; got {format_names(metrics) or 'no metric'}. "
            f"{VALID_COMBINATIONS}"
        )
    performance = values[model.metric]
    widths = {criterion: values[f"{criterion}_width"] for criterion in DEFAULT_WIDTHS}
    check_widths_apply(widths, model)

    design = ValidationDesign(model, proportions, format_message(f"criterion_{model.metric}"))
    n, basis = design.choose_size(performance, widths)
    criteria = design.evaluate_criteria(performance, widths, n)
    diagnostics = design.check_event_count(n)
    if basis.code == "validation_sized_for_minimum":
        diagnostics.insert(0, Diagnostic.note("validation_raised_to_minimum", n=n))
    composition = format_message(
        f"validation_{name}",
        proportions=proportions,
        count=len(proportions),
        percentages=", ".join(f"{proportion:.0%}" for proportion in proportions),
    )
    return ValidationSize(
        n=n,
        by_criterion={criterion.name: criterion.n for criterion in criteria},
        criteria=criteria,
        assumptions=format_message(
            "validation_assumptions",
            outcome=composition,
            label=criteria[0].label,
            value=performance,
        ),
        diagnostics=tuple(diagnostics),
    )


def check_widths_apply(widths: Widths, model: ValidationModel) -> None:
    """Raise `InputError` for a non-default width of a criterion that `model` does not have."""
    applicable = [
        model.metric,
        *(CALIBRATION_CRITERIA if model.compute_calibration_variances else ()),
    ]
    for name, width in widths.items():
        if name not in applicable and width not in (None, DEFAULT_WIDTHS[name]):
            hint = f" Use `{model.metric}_width`." if model.metric in widths else ""
            raise InputError(
                f"`{name}_width` does not apply to {model.label}; got {width:g}.{hint}"
            )


def _compute_size_for_count(count: int, fraction: float) -> int:
    return math.ceil(round(count / fraction, 6))  # floating-point error must not add a patient


def _infer_outcome(values: Mapping[str, Any]) -> tuple[str, tuple[float, ...]]:
    """Return the name and the proportions of the one outcome that the arguments describe."""
    outcome = values["outcome"]
    candidates: dict[str, tuple[float, ...]] = {
        name: (1 - values[parameter], values[parameter])
        for name, parameter in [("binary", "prevalence"), ("survival", "event_share")]
        if values[parameter] is not None
    }
    if values["class_shares"] is not None:
        candidates["multiclass"] = _normalize_class_shares(to_list(values["class_shares"]))
    if outcome == "continuous":
        candidates[outcome] = ()
    if len(candidates) != 1 or outcome not in (None, *candidates):
        described = format_names(dict.fromkeys(filter(None, [*candidates, outcome]))) or "none"
        raise InputError(
            f"The arguments must describe one outcome in full; got {described}. "
            f"{VALID_COMBINATIONS}"
        )
    return candidates.popitem()


def _normalize_class_shares(values: list[float]) -> tuple[float, ...]:
    if not MIN_CLASSES <= len(values) <= MAX_CLASSES:
        allowed = f"one value for each of {MIN_CLASSES} to {MAX_CLASSES} classes"
        hint = "For two, give `prevalence`."
        raise InputError.from_argument("class_shares", allowed, values, hint)
    total = sum(values)
    if max(values) < 1 and abs(total - 1) > len(values) * PROPORTION_ROUNDING:
        allowed = "counts, or proportions that sum to 1"
        raise InputError.from_argument("class_shares", allowed, values, f"They sum to {total:g}.")
    return tuple(value / total for value in values)
