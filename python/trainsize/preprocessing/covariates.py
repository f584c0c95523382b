"""Encoding of clinical covariates as a complete numeric matrix of full rank."""

import numpy as np
import pandas as pd

from trainsize.arrays import Array
from trainsize.categories import normalize_categories
from trainsize.diagnostics import Diagnostic
from trainsize.errors import InputError
from trainsize.outcomes.base import Outcome
from trainsize.preprocessing.column_names import is_event_name, is_follow_up_name, split_words
from trainsize.preprocessing.leakage import is_leaked_by
from trainsize.preprocessing.objects import MIN_CONTINUOUS_LEVELS
from trainsize.preprocessing.targets import describe_target
from trainsize.stats import sentinels

MAX_MISSING_FRACTION = 0.5
MIN_RESIDUAL_SD = 1e-6  # of a standardised term, regressed on the earlier terms


def encode_covariates(
    table: pd.DataFrame, outcome: Outcome, outcome_column_name: object, notes: list[Diagnostic]
) -> tuple[Array, tuple[str, ...]]:
    """Return the terms, with shape (n, n_terms), and their names."""
    matrix, term_names = np.ones((len(outcome.y), 1)), []
    for column_name, column in table.items():
        name = f"covariate {column_name + 1}" if isinstance(column_name, int) else str(column_name)
        for term, values in _build_terms(name, column, outcome, notes).items():
            standardised = (values - values.mean()) / (values.std() or 1)
            fitted = matrix @ np.linalg.lstsq(matrix, standardised, rcond=None)[0]
            if np.ptp(values) == 0:
                notes.append(Diagnostic.note("covariate_constant", column=name))
            elif (standardised - fitted).std() >= MIN_RESIDUAL_SD:
                matrix = np.column_stack([matrix, values])
                term_names.append(term)
            elif term == name:
                notes.append(Diagnostic.note("covariate_collinear", column=name))
            else:  # a level may be a patient's id, so it goes in `samples`
                code = "covariate_level_collinear"
                notes.append(Diagnostic.note(code, samples=[term], column=name))
        _require_baseline_covariate(name, outcome, outcome_column_name)
    return matrix[:, 1:], tuple(term_names)


def parse_covariate(name: str, column: pd.Series, notes: list[Diagnostic]) -> pd.Series | None:
    """Return floats or normalised categories, with missing values; None if most are missing."""
    text = pd.Series(normalize_categories(column), dtype=object)
    if text.isna().sum() > MAX_MISSING_FRACTION * len(column):
        notes.append(Diagnostic.note("covariate_mostly_missing", column=name))
        return None
    if isinstance(column.dtype, pd.CategoricalDtype):
        return text
    source = column if column.dtype.kind in "iuf" else text
    numbers = pd.to_numeric(source, errors="coerce").astype(float)
    invalid = text[text.notna().to_numpy() & ~np.isfinite(numbers.to_numpy())]
    if invalid.empty:
        values = numbers.to_numpy(copy=True)
        sentinels.replace_sentinels(values[:, None])
        return pd.Series(values)
    if numbers.nunique() >= MIN_CONTINUOUS_LEVELS or np.isinf(numbers).any():
        raise InputError(
            f"The covariate {name!r} is numeric but holds {invalid.iloc[0]!r} for sample "
            f"{column.index[invalid.index[0]]!r}. Correct that value or leave it blank."
        )
    return text


def impute_covariate(name: str, values: pd.Series, notes: list[Diagnostic]) -> pd.Series:
    """Fill the missing values of a parsed covariate with its median, or its mode if categorical."""
    if not (missing_count := int(values.isna().sum())):
        return values
    if values.dtype.kind == "f":
        code, fill_value = "covariate_imputed_median", values.median()
    else:
        code, fill_value = "covariate_imputed_mode", values.mode().iloc[0]
    notes.append(Diagnostic.note(code, count=missing_count, column=name))
    return values.where(values.notna(), fill_value)


def _build_terms(
    name: str, column: pd.Series, outcome: Outcome, notes: list[Diagnostic]
) -> dict[str, Array]:
    values = parse_covariate(name, column, notes)
    if values is None:
        return {}
    if is_leaked_by(outcome, values):
        raise InputError(
            f"The covariate {name!r} gives away {describe_target(outcome)}: it is the same, a copy "
            "in other units or words, or an id. Remove it from the covariates."
        )
    values = impute_covariate(name, values, notes)
    if values.dtype.kind == "f":
        return {name: values.to_numpy()}
    levels = sorted(set(values) - {values.mode().iloc[0]})
    if not levels:
        return {name: np.zeros(len(column))}
    notes.append(Diagnostic.note("covariate_dummy_coded", column=name, count=len(levels)))
    return {f"{name}={level}": (values == level).to_numpy(float) for level in levels}


def _require_baseline_covariate(name: str, outcome: Outcome, outcome_column_name: object) -> None:
    """Refuse a follow-up time, which predicts the event because the event ends follow-up."""
    outcome_names = [outcome_column_name, *outcome.describe().levels]
    is_event_label = outcome.is_categorical and any(map(is_event_name, outcome_names))
    if is_follow_up_name(name) or (is_event_label and split_words(name) == ["time"]):
        remedy = " To predict survival, give `time=` and `event=` in place of the label."
        raise InputError(
            f"The covariate {name!r} is titled as follow-up, which is not known when a prediction "
            "is made. Remove it from the covariates, or rename it if it is known at the start."
            f"{'' if outcome.is_censored else remedy}"
        )
