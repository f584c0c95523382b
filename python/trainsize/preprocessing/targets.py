"""Resolution of the outcome's type from the arguments, and its encoding for the pilot's samples."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from trainsize.arguments import require_choice
from trainsize.arrays import Array
from trainsize.diagnostics import Diagnostic
from trainsize.errors import InputError
from trainsize.io.sample_ids import check_unique_ids
from trainsize.outcomes.base import Outcome
from trainsize.outcomes.registry import DEFAULT, OUTCOMES, SURVIVAL
from trainsize.preprocessing import column_names, labels
from trainsize.preprocessing.objects import AnnotatedMatrix, align_to_samples
from trainsize.preprocessing.survival import Survival, encode_follow_up, find_normal_tissue

OUTCOME_REQUIRED = (
    "Name the outcome's column with `label`, or for survival with `time` and `event`."
)


@dataclass(frozen=True)
class LabelledSamples:
    """The `outcome` of the samples that have one, and their `rows` among all the `samples`."""

    outcome: Outcome
    column_name: object
    rows: Array
    samples: Array
    joins_by_id: bool
    notes: list[Diagnostic]

    @classmethod
    def from_annotated(
        cls,
        data: AnnotatedMatrix,
        y: Any,
        outcome_name: str,
        positive: object,
        negative: object,
        notes: list[Diagnostic],
    ) -> Self:
        """Join `y` to the samples of `data` and encode it. Append to `notes` what is left out."""
        samples, outcome_type = data.expression.samples, OUTCOMES[outcome_name]
        if not len(samples) or not len(data.expression.features):
            raise InputError("x is empty: it needs samples in rows and features in columns.")
        check_unique_ids(list(samples), "the expression values")
        columns = [
            align_to_samples("y", values, samples, data.joins_by_id, notes).iloc[:, 0]
            for values in ([y.time, y.event] if isinstance(y, Survival) else [y])
        ]
        rows = np.arange(len(samples))
        if outcome_type.is_censored:
            is_normal = find_normal_tissue(samples, data.sheet)
            rows = rows[~is_normal]
            notes += _build_exclusion_notes("normal_tissue_dropped", samples[is_normal])
            time, event = (column.iloc[rows] for column in columns)
            follow_up, is_labelled = encode_follow_up(time, event, positive, negative, notes)
            outcome = outcome_type(follow_up[is_labelled])
            is_selection = positive is not None and negative is not None
            code = "follow_up_missing_or_unselected" if is_selection else "follow_up_missing"
        else:
            outcome, is_labelled = _encode_label(
                outcome_type, columns[0], positive, negative, notes
            )
            code = "label_missing" if negative is None else "label_missing_or_unselected"
        notes += _build_exclusion_notes(code, samples[rows[~is_labelled]])
        joins_by_id = data.joins_by_id or data.has_ids_from_y
        return cls(outcome, columns[0].name, rows[is_labelled], samples, joins_by_id, notes)

    def align_table(self, parameter: str, values: Any) -> pd.DataFrame:
        """Align `values`, one row for each sample, with the labelled samples."""
        return align_to_samples(parameter, values, self.samples, self.joins_by_id, self.notes).iloc[
            self.rows
        ]

    def align_column(self, parameter: str, values: Any) -> pd.Series | Literal[False]:
        """Align one column with the labelled samples. False, which disables it, is returned."""
        return False if values is False else self.align_table(parameter, values).iloc[:, 0]


def resolve_target(y: Any, outcome: str | None) -> tuple[Any, str]:
    """Return `y`, as a `Survival` if it holds follow-up in any form, and the outcome's name."""
    if isinstance(y, np.ndarray) and y.dtype.names:
        y = _convert_structured_array(y)
    elif isinstance(y, np.ndarray | pd.DataFrame) and y.shape[1:] == (2,):
        if outcome is None or not _get_outcome_type(outcome).is_censored:
            raise InputError(
                "y must be one column, not 2. Give times and events as Survival(time, event)."
            )
        y = Survival(*([column for _, column in y.items()] if isinstance(y, pd.DataFrame) else y.T))
    return y, _resolve_outcome_name(outcome, is_censored=isinstance(y, Survival))


def resolve_target_columns(
    label: str | None, time: str | None, event: str | None, outcome: str | None
) -> tuple[list[str], str]:
    """Return the names of the outcome's columns, and the outcome's name."""
    require_one_outcome(label, time, event)
    names = [name for name in (label, time, event) if name is not None]
    return names, _resolve_outcome_name(outcome, is_censored=label is None)


def require_one_outcome(label: object, time: object, event: object) -> None:
    """Raise `InputError` unless there is either a `label`, or a `time` and an `event`."""
    if time is None and event is None:
        if label is None:
            raise InputError(OUTCOME_REQUIRED)
    elif label is not None or time is None or event is None:
        raise InputError(
            "Survival needs both `time`, the time to the event or to last contact, and `event`, "
            "which says whether it occurred. It takes no `label`."
        )


def describe_target(outcome: Outcome) -> str:
    """Return what an error message calls the outcome."""
    return "the follow-up time or the event" if outcome.is_censored else "the label"


def _encode_label(
    outcome_type: type[Outcome],
    column: pd.Series,
    positive: object,
    negative: object,
    notes: list[Diagnostic],
) -> tuple[Outcome, Array]:
    """Parse `column` as the outcome's traits direct. Return it, and a mask of labelled samples."""
    construct: Callable[..., Outcome] = outcome_type
    if outcome_type.has_case_class:
        y, classes, is_case_class_known = labels.encode_binary(column, positive, negative, notes)
        is_labelled = y != labels.UNLABELLED
        return construct(y[is_labelled], classes, is_case_class_known), is_labelled
    for parameter, value in (("positive", positive), ("negative", negative)):
        if value is not None:
            raise InputError(
                f"`{parameter}` names one of two classes or an event, which a {outcome_type.name} "
                f"outcome does not have; got {value!r}. Leave out either it or `outcome`."
            )
    if outcome_type.is_categorical:
        y, class_names = labels.encode_multiclass(column, notes)
        is_labelled = y != labels.UNLABELLED
        return construct(y[is_labelled], class_names), is_labelled
    y = labels.encode_continuous(column, notes)
    if column_names.is_follow_up_name(column.name):
        notes.append(Diagnostic.note("censoring_ignored", column=str(column.name)))
    return construct(y[~np.isnan(y)]), ~np.isnan(y)


def _build_exclusion_notes(code: str, samples: Array) -> list[Diagnostic]:
    return (
        [Diagnostic.note(code, samples=list(samples), count=len(samples))] if len(samples) else []
    )


def _get_outcome_type(name: str) -> type[Outcome]:
    require_choice("outcome", name, OUTCOMES)
    return OUTCOMES[name]


def _resolve_outcome_name(name: str | None, is_censored: bool) -> str:
    if name is None:
        return SURVIVAL if is_censored else DEFAULT
    if _get_outcome_type(name).is_censored == is_censored:
        return name
    if is_censored:
        raise InputError(f"Times and events are survival, not {name!r}. Leave `outcome` out.")
    raise InputError(
        "Survival needs `time` and `event` in place of the label. Pilot takes them as "
        "Survival(time, event)."
    )


def _convert_structured_array(y: Any) -> Survival:
    """Convert scikit-survival's layout: a boolean field for the event, and a numeric time."""
    boolean_fields = [name for name in y.dtype.names if y.dtype[name].kind == "b"]
    other_fields = [name for name in y.dtype.names if name not in boolean_fields]
    if len(boolean_fields) != 1 or len(other_fields) != 1:
        raise InputError(
            f"y is a structured array, but not of one boolean event and one time; got {y.dtype}. "
            "Name its fields in Survival(time, event)."
        )
    return Survival(y[other_fields[0]], y[boolean_fields[0]])
