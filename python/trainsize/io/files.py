"""A file's bytes and lines, plain or gzipped, and the limits on its size."""

import gzip
import io
import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import filterfalse
from pathlib import Path
from typing import IO, Any, override

from trainsize.errors import InputError
from trainsize.limits import check_memory

MAX_BYTES = 8 * 10**9
MAX_EXPANSION = 250
MIN_BYTES_LIMITED = 100 * 10**6  # a smaller file may have any compression ratio
MEMORY_CHECK_GROWTH = 1.25
SIGNATURE_BYTES = 16_384
BLOCK_BYTES = 2**22
GZIP_SIGNATURE = b"\x1f\x8b"
ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # in order of preference
WORKSHEET_PATH = re.compile(r"(.*?\.xls[xm](?:\.gz)?)#(.*)", re.I)


class InputFile:
    """A file that can be read repeatedly. `book.xlsx#Sheet` names a worksheet."""

    def __init__(self, path: Path) -> None:
        match = WORKSHEET_PATH.fullmatch(path.name)
        self.name = str(path)
        self.path = path.with_name(match[1]) if match else path
        self.worksheet = match[2] if match else ""

    @property
    def suffix(self) -> str:
        """The lower-case extension, without `.gz`."""
        return Path(self.path.name.lower().removesuffix(".gz")).suffix

    @cached_property
    def head(self) -> bytes:
        """The first bytes, decompressed."""
        with self._open() as stream:
            return stream.read(SIGNATURE_BYTES)

    def read_lines(self, newline: str | None = None) -> Iterator[str]:
        """Yield the decoded lines. `newline` is as for `open`."""
        encoding = self._encoding
        with self._open() as stream:
            yield from io.TextIOWrapper(stream, encoding, "replace", newline)

    @contextmanager
    def decompress(self) -> Iterator[Path]:
        """Provide the path of the uncompressed content, for libraries that seek."""
        with self._open() as stream:
            is_seekable = isinstance(getattr(stream, "raw", None), io.FileIO)
        if is_seekable:
            yield self.path
            return
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "content")
            with self._open() as stream, path.open("wb") as copy:
                shutil.copyfileobj(stream, copy)
            yield path

    def build_binary_error(self) -> InputError:
        return InputError(
            f"{self.name} is not a text table. Save it as CSV, TSV, xlsx, Parquet or h5ad."
        )

    @cached_property
    def _encoding(self) -> str:
        with self._open() as stream:
            # Each block ends on a whole character: a line end, or an even offset in UTF-16.
            blocks = (
                block if b"\0" in block else block + stream.readline()
                for block in iter(lambda: stream.read(BLOCK_BYTES), b"")
            )
            sample = next(filterfalse(bytes.isascii, blocks), None)
        if sample is None:
            return "ascii"
        from charset_normalizer import from_bytes

        # The library's ranking is by language, and reads the minus sign of HER2- as three letters.
        encodings = [
            match.encoding for match in from_bytes(sample, cp_isolation=ENCODINGS, threshold=1)
        ]
        if not encodings:
            raise self.build_binary_error()
        return min(encodings, key=ENCODINGS.index).replace("utf_8", "utf_8_sig")

    @cached_property
    def _piped_bytes(self) -> bytes | None:
        """The content of a pipe, which can be read only once."""
        return self.path.read_bytes() if self.path.is_fifo() else None

    @contextmanager
    def _open(self) -> Iterator[Any]:
        with (
            translate_errors(self.path, EOFError, zlib.error),
            io.BytesIO(self._piped_bytes)
            if self._piped_bytes is not None
            else self.path.open("rb") as stream,
        ):
            size = stream.seek(0, os.SEEK_END)
            check_file_size(self.path, size)
            stream.seek(0)
            is_compressed = stream.read(2) == GZIP_SIGNATURE
            stream.seek(0)
            yield io.BufferedReader(_BoundedGzip(self.path, stream)) if is_compressed else stream


class _BoundedGzip(io.RawIOBase):
    """A gzip stream that raises `InputError` once it expands past the limit."""

    def __init__(self, path: Path, compressed: IO[bytes]) -> None:
        self._path, self._compressed = path, compressed
        self._content = gzip.GzipFile(fileobj=compressed)

    @override
    def readable(self) -> bool:
        return True

    @override
    def readinto(self, buffer: Any) -> int:
        data = self._content.read(min(len(buffer), BLOCK_BYTES))
        check_file_size(self._path, self._content.tell(), self._compressed.tell())
        buffer[: len(data)] = data
        return len(data)


@contextmanager
def translate_errors(path: Path, *parse_errors: type[Exception]) -> Iterator[None]:
    """Raise `InputError` for a system error or a library's `parse_errors`.

    Wrap only the library's call, so that a bug in this package is never attributed to the file.
    """
    errors: tuple[type[Exception], ...] = (OSError, *parse_errors)
    try:
        yield
    except InputError:
        raise
    except MemoryError as error:
        raise InputError(f"Cannot read {path}: it does not fit in memory.") from error
    except errors as error:
        errno = isinstance(error, OSError) and error.errno
        cause = os.strerror(errno) if errno else f"it is truncated or damaged ({error})"
        raise InputError(f"Cannot read {path}: {cause}.") from error


def check_file_size(path: Path, size: int, compressed_size: int = MAX_BYTES) -> None:
    if size > min(MAX_BYTES, max(MIN_BYTES_LIMITED, MAX_EXPANSION * compressed_size)):
        raise InputError(
            f"{path} is past the limit: a file may hold {MAX_BYTES / 1e9:g} GB and expand to "
            f"{MAX_EXPANSION} times its compressed size. Store so large a table as h5ad."
        )


class TableSizeGuard:
    """Checks a growing table against the limits, taking its shorter side for the samples."""

    def __init__(self, source: str, remedy: str = "") -> None:
        self._source, self._remedy, self._checked_cells = source, remedy, 0

    def check_shape(self, row_count: int, column_count: int) -> None:
        if row_count * column_count <= MEMORY_CHECK_GROWTH * self._checked_cells:
            return  # querying the free memory is too slow to do at every row
        self._checked_cells = row_count * column_count
        try:
            check_memory(*sorted((row_count, column_count)))
        except InputError as error:
            shape = f"{row_count:,} rows by {column_count:,} columns"
            raise InputError(f"{self._source} reaches {shape}. {self._remedy or error}") from error
