"""Write an output file atomically, and never over an input."""

import os
import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from trainsize.errors import InputError

PathName = str | os.PathLike[str]

FIGURE_FORMATS = ("svg", "pdf", "png")
NON_HTML_SUFFIXES = (".pdf", ".doc", ".docx", ".pptx", ".png", ".jpg", ".svg")
OUTPUT_SIGNATURES = (b'{"format": "trainsize"', b"<title>Training size: ")
SIGNATURE_SEARCH_BYTES = 300


def write_file(path: PathName, content: str | bytes, inputs: Sequence[Path] = ()) -> None:
    with _create_temporary_file(path, inputs) as (temporary, target):
        with temporary.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)


def check_writable(path: PathName, inputs: Sequence[Path] = ()) -> None:
    with _create_temporary_file(path, inputs):
        pass


def check_html_path(path: PathName) -> None:
    """Raise `InputError` for the suffix of another format, with which the page would not open."""
    if Path(path).suffix.lower() in NON_HTML_SUFFIXES:
        raise InputError(
            f"The report is a web page, so its path must end in .html; got {path}. A browser can "
            "print it to PDF."
        )


def get_figure_format(path: PathName) -> str:
    file_format = Path(path).suffix.lower().removeprefix(".")
    if file_format not in FIGURE_FORMATS:
        raise InputError(f"A figure's path must end in .svg, .pdf or .png; got {path}.")
    return file_format


def resolve_path(path: PathName) -> Path:
    return Path(path).expanduser().resolve()


@contextmanager
def _create_temporary_file(path: PathName, inputs: Sequence[Path]) -> Iterator[tuple[Path, Path]]:
    """Yield an empty file in the directory of `path`, and `path` resolved."""
    target = resolve_path(path)
    temporary = target.parent / f".{uuid.uuid4().hex}.tmp"
    try:
        if target.exists():
            if not (target.is_file() and os.access(target, os.W_OK)):
                raise InputError(f"Cannot write {path}: it is read-only, or not a plain file.")
            if any(_is_part_of_input(target, source) for source in inputs):
                raise InputError(f"Writing {path} would overwrite an input. Choose another name.")
        temporary.touch(exist_ok=False)
        try:
            if target.exists():
                shutil.copymode(target, temporary)
            yield temporary, target
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


def _is_part_of_input(file: Path, source: Path) -> bool:
    """Return whether `file` is `source`, or is in that directory and is not an earlier output."""
    if not source.exists():
        return False
    if not source.is_dir():
        return file.samefile(source)
    if not any(directory.samefile(source) for directory in file.parents):
        return False
    with file.open("rb") as stream:
        header = stream.read(SIGNATURE_SEARCH_BYTES)
    return not any(signature in header for signature in OUTPUT_SIGNATURES)
