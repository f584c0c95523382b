"""The goals that a training size must meet."""

from dataclasses import dataclass

import numpy as np

from trainsize.arguments import Numbers, require_number, to_list
from trainsize.diagnostics import format_message
from trainsize.errors import InputError, format_names
from trainsize.metrics import Metric
from trainsize.options import GOALS
from trainsize.outcomes.base import OutcomeSpec
from trainsize.results.records import SampleSize

KINDS = ("tolerance", "target", "doubling", "added_value")  # in order of precedence
SENSITIVITY = "sensitivity"
MAX_TOLERANCE = 0.5  # for a metric from 0 to 1


def create_sensitivity_metric(specificity: float) -> Metric:
    """Return the metric of sensitivity at `specificity`."""
    return Metric(
        name=SENSITIVITY,
        label=format_message("sensitivity_metric_label", percent=100 * specificity),
        explanation=format_message("sensitivity_metric_explanation", percent=100 * specificity),
        chance_level=1 - specificity,
    )


@dataclass(frozen=True)
class Goal:
    """One of a tolerance, a target, a doubling gain and an added value, in one metric.

    With a `specificity`, that metric is the sensitivity there.
    """

    metric: Metric
    tolerance: float | None = None
    target: float | None = None
    doubling: float | None = None
    assurance: float | None = None
    added_value: float | None = None
    specificity: float | None = None

    def __post_init__(self) -> None:
        for kind in KINDS:
            if (value := getattr(self, kind)) is not None:
                require_number(kind, value, 0, self.metric.upper_bound)
        if self.metric.max_value and (self.tolerance or 0) > MAX_TOLERANCE:
            hint = (
                f"It is a distance from the limit. To reach that {self.metric.label}, give "
                f"`target={self.tolerance:g}`."
            )
            allowed = f"at most {MAX_TOLERANCE}"
            raise InputError.from_argument("tolerance", allowed, self.tolerance, hint)

    def __str__(self) -> str:
        kind = next(kind for kind in KINDS if getattr(self, kind) is not None)
        text = format_message(f"goal_{kind}", label=self.metric.label, value=getattr(self, kind))
        return self.append_assurance(text)

    def append_assurance(self, text: str) -> str:
        """Return `text`, which describes the goal, followed by any assurance."""
        if not self.assurance:
            return text
        return format_message("goal_with_assurance", goal=text, percent=100 * self.assurance)

    @property
    def level(self) -> float | None:
        """The value that the goal's curve must reach, if the goal states one."""
        return self.added_value if self.target is None else self.target

    @property
    def measure(self) -> str | None:
        """The measure that a result must hold for this goal, besides its curve."""
        if self.specificity is not None:
            return "sensitivity"
        return None if self.added_value is None else "covariates"

    def create_empty_size(self) -> SampleSize:
        """Return a `SampleSize` that describes this goal, with `n` None."""
        return SampleSize(
            n=None,
            metric=self.metric.name,
            tolerance=self.tolerance,
            target=self.target,
            doubling=self.doubling,
            assurance=self.assurance,
            added_value=self.added_value,
            specificity=self.specificity,
            goal=str(self),
        )


@dataclass(frozen=True)
class GoalOptions:
    """The validated values of `options.GOALS`, other than `case_share`."""

    tolerance: Numbers | None = None
    metric: str | None = None
    target: Numbers | None = None
    doubling: Numbers | None = None
    assurance: float | None = None
    confidence: float | None = None
    added_value: Numbers | None = None
    specificity: float | None = None

    def __post_init__(self) -> None:
        GOALS.validate(vars(self))
        if self.specificity is None:
            if self.metric == SENSITIVITY:
                raise InputError(
                    f"`metric={SENSITIVITY!r}` needs a specificity, such as `specificity=0.9`; "
                    "got none."
                )
        elif self.metric not in (None, SENSITIVITY):
            raise InputError(
                f"`specificity` makes the goal one of sensitivity, so leave out "
                f"`metric={self.metric!r}`."
            )
        elif to_list(self.added_value):
            raise InputError(
                f"`added_value` is not a sensitivity; leave out `specificity={self.specificity}`."
            )

    @property
    def has_lists(self) -> bool:
        """Whether any goal was passed as a sequence, even of one value."""
        return any(np.ndim(getattr(self, kind)) for kind in KINDS)

    def get_metric(self, outcome: OutcomeSpec) -> Metric:
        """Return the metric that the goals are in."""
        if self.specificity is None:
            return outcome.get_metric(self.metric)
        return create_sensitivity_metric(self.specificity)

    def build_requested_goals(self, outcome: OutcomeSpec) -> list[Goal]:
        """Return a goal for each value that was passed, in the order of `KINDS`."""
        metric = self.get_metric(outcome)
        return [
            self._build_goal(metric, kind, value)
            for kind in KINDS
            for value in to_list(getattr(self, kind))
        ]

    def get_primary_goal(self, outcome: OutcomeSpec) -> Goal:
        """Return the first requested goal, or else the metric's default doubling gain."""
        metric = self.get_metric(outcome)
        default = self._build_goal(metric, "doubling", metric.default_doubling_gain)
        return [*self.build_requested_goals(outcome), default][0]

    def build_goals(self, outcome: OutcomeSpec) -> list[Goal]:
        """Return the requested goals, or else the default tolerances and doubling gain."""
        has_metric = self.metric or self.specificity
        metrics = [self.get_metric(outcome)] if has_metric else outcome.ordered_metrics
        return self.build_requested_goals(outcome) or [
            *(
                self._build_goal(metric, "tolerance", tolerance)
                for metric in metrics
                for tolerance in metric.default_tolerances
            ),
            self.get_primary_goal(outcome),
        ]

    def require_one_kind(self) -> None:
        """Raise `InputError` if goals of several kinds were passed."""
        kinds = [kind for kind in KINDS if to_list(getattr(self, kind))]
        if len(kinds) > 1:
            raise InputError(
                "Give either a `tolerance`, a `target`, a `doubling` or an `added_value`; got "
                f"{format_names(kinds)}."
            )

    def _build_goal(self, metric: Metric, kind: str, value: float) -> Goal:
        return Goal(metric, assurance=self.assurance, specificity=self.specificity, **{kind: value})
