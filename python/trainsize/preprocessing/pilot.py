"""The validated, preprocessed pilot. Nothing downstream validates data again."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from trainsize.arrays import Array, set_read_only
from trainsize.diagnostics import Diagnostic
from trainsize.errors import InputError, format_names
from trainsize.io.expression import Expression, fold_names, get_column, to_name_array, to_name_list
from trainsize.limits import SAMPLES_PER_COVARIATE, check_memory
from trainsize.options import CALLS
from trainsize.outcomes.base import Outcome
from trainsize.preprocessing import covariates as covariate_coding
from trainsize.preprocessing import selection, values
from trainsize.preprocessing.cells import detect_donors
from trainsize.preprocessing.objects import (
    AnnotatedMatrix,
    read_anndata_expression,
    restore_numeric_categories,
    to_annotated_matrix,
)
from trainsize.preprocessing.sample_statistics import (
    REMOVED_BY_THINNING,
    STATISTIC_NAMES,
    compute_sample_statistics,
)
from trainsize.preprocessing.sheet import (
    SheetColumn,
    UnusedColumn,
    build_unused_columns,
    detect_batch,
    encode_batches,
    parse_sheet,
)
from trainsize.preprocessing.subjects import assign_groups, detect_subjects
from trainsize.preprocessing.survival import Survival
from trainsize.preprocessing.targets import LabelledSamples, resolve_target, resolve_target_columns
from trainsize.preprocessing.values import Matrix

Names = str | Sequence[str]
Column = str | Literal[False] | None


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Pilot:
    """Expression profiles and their outcome, as they will be analysed.

    pandas objects are joined by their index, never by position.

    Parameters
    ----------
    x
        Samples by features: an array, a sparse matrix or a DataFrame. It is copied, never changed.
        A DataFrame's columns that are not expression values, such as ages or row numbers,
        are left out and named.
    y
        Each sample's class or continuous outcome, or a `Survival`. A sample with a blank or a
        placeholder is left out. A structured array of scikit-survival is taken as a `Survival`.
    covariates
        Clinical variables, which are never penalised: a DataFrame, a dict of columns or an array.
    groups
        Each sample's subject, whose samples stay on one side of every split. By default it is
        detected from the columns left out of `x`, the ids and the values. With False, only samples
        that are all but identical are grouped. Single cells are summed by donor.
    batches
        Each sample's batch, within which performance is measured. By default it is detected;
        False turns the check for confounders off.
    outcome
        The kind of outcome: "binary" (two classes), "multiclass", "continuous" or "survival". By
        default it is survival where there are times and events, and otherwise binary.
    positive
        The label of the cases (class 1), or the status that means an event. By default it is told
        from the labels' meaning.
    negative
        The label of the controls (class 0), or the status that means censored. By default, all
        the rest. With both named, samples with any other label are left out.
    scale
        The kind of values, or "auto" to judge from them. "counts", "relative_abundances" and
        "intensities" are normalised and logged; "ct", "proportions", "percentages", "genotypes"
        and "logged" are not. "linear" only logs, and "none" leaves the values as they are. "paper"
        floors at 1.5, logs, and keeps the 500 most variable features.
    missing
        What to do with NaN in `x`: "refuse" or "impute".
    exclude
        The name of a feature or column to leave out. In Python, it may be a list.
    include
        The name of a column to keep as a feature, though it looks clinical. In Python, it may be
        a list.
    ignore
        The name of a sheet column that is neither a confounder nor the subject, though it is
        associated with the outcome. In Python, it may be a list.

    Attributes
    ----------
    x
        The prepared values, samples by features. Over 10 million values are kept in single
        precision, unless that would round any by over 0.001 of its feature's standard deviation.
    outcome
        `y`, with the arithmetic of its kind.
    covariates
        The covariates as numbers, with a column for each term.
    groups
        Each sample's group, numbered from 0.
    batches
        Each sample's batch, numbered from 0. `x` is not adjusted for it.
    batch_name
        The name of the batch column, or None where there is one batch.
    is_batch_detected
        Whether that column was detected, and not named by the caller.
    unused_columns
        The sheet's other columns and summaries of each sample, which `estimate` checks for
        confounding.
    sources
        The files and directories that were read.
    samples
        The ids of the rows of `x`.
    features
        The names of the columns of `x`.
    covariate_names
        The names of the columns of `covariates`.
    diagnostics
        What was dropped, imputed, transformed or chosen, each as a `code` and `values`.

    Raises
    ------
    InputError
        If the data cannot be analysed, or a feature or covariate leaks the outcome.

    Examples
    --------
    >>> import numpy as np, trainsize as ts
    >>> x = np.random.default_rng(0).normal(size=(40, 100))
    >>> ts.Pilot(x, ["Tumour", "normal"] * 20)
    Pilot of 40 samples (20 normal, 20 Tumour) and 100 features
    Took 'Tumour' as the case class and 'normal' as the control, by their names.
    >>> ts.Pilot(x, x[:, :5].sum(axis=1), outcome="continuous").y.shape
    (40,)
    """

    x: Array
    outcome: Outcome
    covariates: Array
    groups: Array
    batches: Array
    batch_name: str | None
    is_batch_detected: bool
    unused_columns: tuple[UnusedColumn, ...]
    sources: tuple[Path, ...]
    samples: Array
    features: Array
    covariate_names: tuple[str, ...]
    diagnostics: tuple[Diagnostic, ...]

    def __init__(
        self,
        x: Any,
        y: Any,
        covariates: Any = None,
        groups: Any = None,
        *,
        batches: Any = None,
        outcome: str | None = None,
        positive: object = None,
        negative: object = None,
        scale: str = "auto",
        missing: str = "refuse",
        exclude: Names = (),
        include: Names = (),
        ignore: Names = (),
    ) -> None:
        y, outcome = resolve_target(y, outcome)
        CALLS["Pilot"].validate({"scale": scale, "missing": missing})
        exclude, include, ignore = map(to_name_list, (exclude, include, ignore))
        data = to_annotated_matrix(x, _split_target(y)[0], [*exclude, *ignore])
        exclude = [*exclude, *_find_ignored_features(data, ignore)]
        inputs = _sum_cells_by_donor(_Inputs(data, y, covariates, groups, batches), ignore)
        data, source = inputs.data, inputs.data.expression
        if not source.owns_values:  # it has yet to be copied
            check_memory(*source.values.shape)

        diagnostics = list(source.notes)
        labelled = LabelledSamples.from_annotated(
            data, inputs.y, outcome, positive, negative, diagnostics
        )
        clinical = pd.DataFrame()
        if inputs.covariates is not None:
            clinical = labelled.align_table("covariates", inputs.covariates)
        covariates, covariate_names = covariate_coding.encode_covariates(
            clinical, labelled.outcome, labelled.column_name, diagnostics
        )

        matrix = Matrix.from_expression(source, labelled.rows, diagnostics)
        is_verbatim = scale == "none" and data.is_unnamed
        sheet = selection.select_features(
            matrix, data, labelled, exclude, include, is_verbatim, missing == "refuse"
        )
        statistics = _prepare_matrix(
            matrix, data, labelled, scale, with_statistics=batches is not False and not is_verbatim
        )

        columns = parse_sheet(sheet, ignore)
        groups, subject_name = _resolve_groups(inputs.groups, columns, matrix, labelled)
        unused: list[UnusedColumn] = []
        if batches is not False:
            used_names = {*map(str, clinical.columns), subject_name}
            columns = [column for column in columns if column.name not in used_names]
            unused = _collect_unused_columns(
                columns, statistics, data, labelled, ignore, diagnostics
            )
        batches, batch_name, is_batch_detected = _resolve_batches(
            inputs, unused, groups, matrix, labelled
        )
        matrix.reduce_precision()

        set_read_only(labelled.outcome.y)
        vars(self).update(
            x=set_read_only(matrix.x),
            outcome=labelled.outcome,
            covariates=set_read_only(covariates),
            groups=set_read_only(groups),
            batches=set_read_only(batches),
            batch_name=batch_name,
            is_batch_detected=is_batch_detected,
            unused_columns=tuple(unused),
            sources=source.sources,
            samples=set_read_only(matrix.samples),
            features=set_read_only(matrix.features),
            covariate_names=covariate_names,
            diagnostics=tuple(diagnostics),
        )

    @classmethod
    def from_anndata(
        cls,
        adata: Any,
        label: str | None = None,
        *,
        time: str | None = None,
        event: str | None = None,
        covariates: Names = (),
        group: Column = None,
        batch: Column = None,
        layer: str | None = None,
        **options: Any,
    ) -> Pilot:
        """Take the values from `adata.X` or a `layer`, and the named columns from `adata.obs`.

        Parameters
        ----------
        adata
            An AnnData.
        label
            The column of `adata.obs` that holds the classes, or a continuous outcome.
        time, event
            For survival, in place of a label: the columns of follow-up times and of statuses.
        covariates
            The columns that enter the model unpenalised.
        group, batch
            The columns that name each sample's subject and batch. By default they are detected;
            False turns that off.
        layer
            The layer that holds the values, if they are not in `adata.X`; "raw" for `adata.raw`.
        **options
            `outcome`, `positive`, `negative`, `scale`, `exclude`, `include` and `ignore`, as for
            `Pilot`.

        Returns
        -------
        Pilot
            Its `notes` say what was left out, imputed or transformed.

        Examples
        --------
        >>> import anndata, numpy as np, pandas as pd, trainsize as ts
        >>> obs = pd.DataFrame({"status": ["case", "control"] * 20}, index=map(str, range(40)))
        >>> adata = anndata.AnnData(np.random.default_rng(0).normal(size=(40, 9)), obs)
        >>> ts.Pilot.from_anndata(adata, label="status").classes
        ('control', 'case')
        """
        source = read_anndata_expression(adata, layer)
        outcome_names, options["outcome"] = resolve_target_columns(
            label, time, event, options.get("outcome")
        )
        return build_pilot_from_sheet(
            source, adata.obs, "obs", outcome_names, covariates, group, batch=batch, **options
        )

    @property
    def y(self) -> Array:
        """Classes numbered from 0, continuous values, or times beside a column of event flags."""
        return self.outcome.y

    @property
    def classes(self) -> tuple[str, ...]:
        """The classes' names, in the order of their numbers. Of two, the second is the case."""
        return self.outcome.describe().levels

    @property
    def notes(self) -> tuple[str, ...]:
        """What was dropped, imputed, transformed or chosen, as sentences."""
        return tuple(dict.fromkeys(map(str, self.diagnostics)))

    @property
    def notes_without_ids(self) -> tuple[str, ...]:
        """The `notes` without the samples' ids, as reports and saved results have them."""
        return tuple(dict.fromkeys(diagnostic.sentence for diagnostic in self.diagnostics))

    def replace_batches(self, batches: Array, batch_name: str | None) -> Self:
        """Return a pilot that shares these values, and has other batches."""
        pilot = copy(self)
        vars(pilot).update(batches=batches, batch_name=batch_name)
        return pilot

    def require_enough_to_resample(self) -> None:
        """Raise `InputError` unless nested cross-validation is possible."""
        self.outcome.require_min_size(self.groups)
        if len(self.covariate_names) > len(self.y) / SAMPLES_PER_COVARIATE:
            raise InputError(
                f"The covariates make {len(self.covariate_names)} unpenalised terms, and each "
                f"needs {SAMPLES_PER_COVARIATE} samples. Drop some covariates, or merge their "
                "categories."
            )
        if not np.ptp(self.x, axis=0).any():
            raise InputError("Every feature is constant, so there is nothing to learn from.")

    def __repr__(self) -> str:
        spec = self.outcome.describe()
        counts = ", ".join(spec.format_level_counts(len(self.y))) or spec.label
        size = f"{len(self.y):,} samples ({counts})"
        return "\n".join([f"Pilot of {size} and {self.x.shape[1]:,} features", *self.notes])


def build_pilot_from_sheet(
    source: Expression,
    sheet: pd.DataFrame,
    sheet_name: str,
    outcome_names: list[str],
    covariates: Names,
    group: Column,
    *,
    batch: Column = None,
    **options: Any,
) -> Pilot:
    """Build a pilot from the named columns of a sheet whose rows are in the samples' order."""
    sheet = sheet.set_axis(list(source.samples))

    def look_up_column(name: Column) -> pd.Series | Literal[False] | None:
        return name if name is None or name is False else get_column(sheet, name, sheet_name)

    y = [get_column(sheet, name, sheet_name) for name in outcome_names]
    clinical = [
        restore_numeric_categories(get_column(sheet, name, sheet_name))
        for name in to_name_list(covariates)
    ]
    return Pilot(
        AnnotatedMatrix(source, sheet.drop(columns=[values.name for values in y])),
        y[0] if len(y) == 1 else Survival(*y),
        pd.concat(clinical, axis=1) if clinical else None,
        look_up_column(group),
        batches=look_up_column(batch),
        **{"missing": "impute", **options},
    )


class _Inputs(NamedTuple):
    """The arguments of `Pilot` that have a value for each row of `data`."""

    data: AnnotatedMatrix
    y: Any
    covariates: Any
    groups: Any
    batches: Any


def _split_target(y: Any) -> list[Any]:
    return [y.time, y.event] if isinstance(y, Survival) else [y]


def _sum_cells_by_donor(inputs: _Inputs, ignore: list[str]) -> _Inputs:
    """Return `inputs` with a row for each donor, or unchanged if their rows are not cells."""
    y_columns = _split_target(inputs.y)
    donors = detect_donors(inputs.data, y_columns, inputs.groups, ignore)
    if donors is None:
        return inputs
    y_columns = [donors.aggregate("y", values).iloc[:, 0] for values in y_columns]
    return _Inputs(
        donors.aggregate_matrix(),
        Survival(*y_columns) if isinstance(inputs.y, Survival) else y_columns[0],
        donors.aggregate("covariates", inputs.covariates),
        donors.aggregate("groups", inputs.groups),
        donors.aggregate("batches", inputs.batches),
    )


def _prepare_matrix(
    matrix: Matrix,
    data: AnnotatedMatrix,
    labelled: LabelledSamples,
    scale: str,
    *,
    with_statistics: bool,
) -> list[UnusedColumn]:
    """Prepare the values of `matrix` in place, and return the statistics of its raw samples."""
    values.drop_empty_features(matrix)
    kind = values.choose_kind(matrix, scale, data.expression.kind, labelled.outcome)
    statistics = []
    if with_statistics:
        statistics = compute_sample_statistics(matrix.x, kind, labelled.outcome)
    sizes = None if data.library_sizes is None else data.library_sizes[labelled.rows]
    values.prepare_values(matrix, kind, scale, sizes, labelled.outcome)
    if any(note.code == "counts_thinned" for note in matrix.notes):
        return [each for each in statistics if each.name not in REMOVED_BY_THINNING]
    return statistics


def _resolve_groups(
    groups: Any, columns: list[SheetColumn], matrix: Matrix, labelled: LabelledSamples
) -> tuple[Array, str | None]:
    """Return each sample's group, and the name of the subject column if there is one."""
    x, samples, outcome, subjects = matrix.x, matrix.samples, labelled.outcome, None
    if groups is None:
        subjects = detect_subjects(columns, samples, x, outcome, matrix.notes)
    elif groups is not False:
        subjects = SheetColumn.from_series(labelled.align_column("groups", groups))
    codes = assign_groups(
        x, outcome, subjects, samples, matrix.notes, detect_replicates=groups is None
    )
    return codes, None if subjects is None else subjects.name


def _collect_unused_columns(
    columns: list[SheetColumn],
    statistics: list[UnusedColumn],
    data: AnnotatedMatrix,
    labelled: LabelledSamples,
    ignore: list[str],
    diagnostics: list[Diagnostic],
) -> list[UnusedColumn]:
    """Return the sheet's `columns`, the `statistics` and the columns of an earlier preparation."""
    unused = build_unused_columns(columns, labelled.outcome, labelled.column_name, diagnostics)
    others = [*statistics, *(column.take(labelled.rows) for column in data.unused_columns)]
    ignored_names = fold_names(ignore)
    return unused + [column for column in others if column.name.casefold() not in ignored_names]


def _resolve_batches(
    inputs: _Inputs,
    unused: list[UnusedColumn],
    groups: Array,
    matrix: Matrix,
    labelled: LabelledSamples,
) -> tuple[Array, str | None, bool]:
    """Return each sample's batch, the batch column's name, and whether it was detected."""
    column, is_detected = None, inputs.data.is_batch_detected
    if inputs.batches is None:
        column = detect_batch(unused, matrix.x, labelled.outcome, groups, matrix.notes)
        is_detected = column is not None
    elif inputs.batches is not False:
        column = labelled.align_column("batches", inputs.batches)
    return *encode_batches(column, matrix.x, matrix.notes), is_detected


def _find_ignored_features(data: AnnotatedMatrix, ignore: list[str]) -> list[str]:
    """Check the names in `ignore`, and return those that are columns of the expression table."""
    if not ignore:
        return []
    known = [
        *to_name_array(data.sheet.columns),
        *(column.name for column in data.unused_columns),
        *STATISTIC_NAMES,
    ]
    folded_names = {name.casefold() for name in known}
    folded_features = {name.casefold() for name in data.expression.features}
    for name in ignore:
        if name.casefold() not in folded_names | folded_features:
            raise InputError.from_argument("ignore", f"among {format_names(known, 20)}", name)
    return [name for name in ignore if name.casefold() not in folded_names]
