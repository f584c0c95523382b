"""Build a `Pilot` from the files that a pipeline wrote."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Literal

from trainsize.errors import InputError, format_names
from trainsize.io import readers
from trainsize.io.annotated_tables import is_numeric_cls
from trainsize.io.binary import read_h5ad
from trainsize.io.expression import MAX_COLUMNS_LISTED, ReadOptions, to_name_list
from trainsize.io.files import InputFile
from trainsize.io.sheets import Dataset, join_matrix
from trainsize.options import FILE_LAYOUT
from trainsize.outcomes.registry import OUTCOMES
from trainsize.preprocessing.objects import read_anndata_expression
from trainsize.preprocessing.pilot import Pilot, build_pilot_from_sheet
from trainsize.preprocessing.targets import OUTCOME_REQUIRED, resolve_target_columns


def read_pilot(
    expression: str | PathLike[str],
    samples: str | PathLike[str] | None = None,
    *,
    label: str | None = None,
    time: str | None = None,
    event: str | None = None,
    outcome: str | None = None,
    positive: object = None,
    negative: object = None,
    covariates: str | Sequence[str] = (),
    group: str | Literal[False] | None = None,
    batch: str | Literal[False] | None = None,
    exclude: str | Sequence[str] = (),
    include: str | Sequence[str] = (),
    ignore: str | Sequence[str] = (),
    scale: str = "auto",
    sample_id: str | None = None,
    samples_in: str | None = None,
    decimal: str | None = None,
    layer: str | None = None,
) -> Pilot:
    """Read an `expression` file, or a directory of count files, and join its `samples` by id.

    Parameters
    ----------
    expression
        A table (text, xlsx, Parquet, GCT, ADAT or a GEO file), an h5ad file, or a directory with a
        count file for each sample. Name a worksheet as `book.xlsx#Sheet`.
    samples
        The sample sheet, a GEO series matrix or a CLS file. It is not needed where `expression`
        holds the outcome.
    label
        The column that holds the classes, or a continuous outcome.
    time
        For survival, in place of a label: the column of times to the event or to last contact.
    event
        For survival: the column that says whether the event occurred, such as 1 or 0, or Dead or
        Alive.
    outcome
        As for `Pilot`.
    positive
        As for `Pilot`.
    negative
        As for `Pilot`.
    covariates
        A column that enters the model unpenalised. In Python, it may be a list.
    group
        The column that names each sample's patient, whose samples stay on one side of every split.
        By default it is looked for. In Python, False turns that off.
    batch
        The column that names each sample's batch, within which performance is measured. By default
        one is used if it is associated with the outcome. In Python, False turns that off.
    exclude
        As for `Pilot`.
    include
        As for `Pilot`.
    ignore
        As for `Pilot`.
    scale
        As for `Pilot`.
    sample_id
        The column that holds the ids, where two could.
    samples_in
        Where the table has its samples, "rows" or "columns", if the ids match both.
    decimal
        The decimal mark, "." or ",", where 1,234 could be a decimal or a thousand.
    layer
        The layer of an h5ad file to read, or "raw" for its `.raw`.

    Returns
    -------
    Pilot
        Its `notes` say what was left out, imputed or transformed.

    Raises
    ------
    InputError
        If a file is unreadable or ambiguous, or its data cannot be analysed.

    Examples
    --------
    >>> import pathlib, trainsize as ts
    >>> _ = pathlib.Path("x.csv").write_text("gene,a,b,c\\nTP53,7.1,8.4,6.9\\nMYC,9.5,9.1,8.8\\n")
    >>> _ = pathlib.Path("sheet.csv").write_text("id,status\\nc,normal\\nb,tumour\\na,normal\\n")
    >>> ts.read_pilot("x.csv", "sheet.csv", label="status").y
    array([0, 1, 0])
    """
    FILE_LAYOUT.validate(
        {"sample_id": sample_id, "samples_in": samples_in, "decimal": decimal, "layer": layer}
    )
    file = InputFile(Path(expression).expanduser())
    sheet_file = InputFile(Path(samples).expanduser()) if samples else None
    if sheet_file and sheet_file.suffix == ".cls":
        label = label or "class"
        outcome = outcome or ("continuous" if is_numeric_cls(sheet_file) else None)
    if sheet_file and label is None and time is None and event is None:
        column_names = readers.read_sheet(sheet_file, ReadOptions(decimal=decimal)).frame.columns
        raise InputError(
            f"{OUTCOME_REQUIRED} The columns of {sheet_file.name} are "
            f"{format_names(filter(None, column_names), MAX_COLUMNS_LISTED)}."
        )
    outcome_columns, outcome = resolve_target_columns(label, time, event, outcome)
    covariates, exclude, include, ignore = map(to_name_list, (covariates, exclude, include, ignore))
    options = ReadOptions(
        outcome_columns,
        covariates,
        [name for name in (group, batch) if name],
        [*exclude, *ignore],
        include,
        sample_id,
        samples_in,
        decimal,
        OUTCOMES[outcome].is_categorical,
    )
    if not file.path.is_dir() and readers.detect_container(file) is readers.HDF5:
        source, sheet = _read_anndata(file, sheet_file, options, layer)
    elif layer is not None:
        raise InputError.from_argument("layer", "None unless `expression` is an h5ad file", layer)
    else:
        source, sheet = readers.read_dataset(file, sheet_file, options)
    paths = [item.path for item in (file, sheet_file) if item]
    return build_pilot_from_sheet(
        replace(source, sources=tuple(path.resolve() for path in (*paths, *source.sources))),
        sheet,
        (sheet_file or file).name,
        outcome_columns,
        covariates,
        group,
        batch=batch,
        exclude=exclude,
        include=include,
        ignore=ignore,
        outcome=outcome,
        positive=positive,
        negative=negative,
        scale=scale,
    )


def _read_anndata(
    file: InputFile, sheet_file: InputFile | None, options: ReadOptions, layer: str | None
) -> Dataset:
    if options.samples_in == "columns":
        raise InputError.from_argument("samples_in", "'rows' for an h5ad file", "columns")
    adata = read_h5ad(file)
    source = read_anndata_expression(adata, layer)
    if sheet_file is None:
        return source, adata.obs
    sheet = readers.read_sheet(sheet_file, options)
    return join_matrix(source, adata.obs, file.name, sheet, options)
