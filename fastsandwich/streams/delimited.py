"""One file of delimited text: where its table starts, and its cells as Arrow's strings."""

import csv
import io
import os
import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from statistics import mode
from typing import Any

import pyarrow as pa
import pyarrow.csv

from fastsandwich.data.text import is_decimal
from fastsandwich.errors import InputError
from fastsandwich.streams.source import unreadable

MISSING = ["", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>", "."]
DELIMITERS = "\t;,|"  # commas come late, since they may be decimal marks
CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
HEAD = 200  # lines
BLOCK_BYTES = 1 << 20
WHOLE_BYTES = 1 << 27  # Arrow parses on all its threads only what it may hold whole

# A number that shows its decimal mark, as 1,234 and 1.234 do not.
_MARKED = re.compile(r"[-+]?(?![1-9]\d{0,2}[.,]\d{3}$)\d+([.,])\d+")


def _delimiter(lines: list[str]) -> str:
    """The sniffer gets no title and no quoted text, on which it is slow and easily misled."""
    text = re.sub(r"\"[^\"]*\"|'", "", "".join(lines))
    bare = [line for line in text.splitlines() if not set(line).isdisjoint(DELIMITERS)]
    sniffer = csv.Sniffer()
    sniffer.preferred = sorted(DELIMITERS, key=lambda mark: -sum(mark in line for line in bare))
    try:
        return sniffer.sniff("\n".join(bare[len(bare) // 2 :]), DELIMITERS).delimiter
    except csv.Error:  # one column, or uneven rows, which the reader will name
        return ","


def _escape(text: str, delimiter: str) -> str | None:
    """A backslash, if more rows are well formed with Spark's \\" for a quote than with ""."""

    def rows(escape: str | None) -> int:
        count, lines = 0, io.StringIO(text, newline="")
        with suppress(csv.Error):
            for _ in csv.reader(lines, delimiter=delimiter, escapechar=escape, strict=True):
                count += 1
        return count

    return "\\" if '\\"' in text and rows("\\") > rows(None) else None


def _header(rows: list[list[str]]) -> int:
    """The first row that is as wide as most, and is not a title padded with empty cells."""
    width, filled = mode(map(len, reversed(rows))), [sum(map(bool, row)) for row in rows]
    full = [j for j, count in enumerate(filled) if 2 * count > max(filled)]
    j = next((j for j in full if len(rows[j]) >= width or filled[j] == max(filled)), full[0])
    # Fractions under words are data, with more cells than their header has. Years may be names.
    numeric = [any(is_decimal(c) and not c.isdigit() for c in rows[i]) for i in (j - 1, j)]
    return j - 1 if j - 1 in full and numeric == [False, True] else j


class DelimitedFile:
    def __init__(self, path: str) -> None:
        self.path, self.codec = path, CODECS.get(os.path.splitext(path)[1].lower())
        try:
            with self._text() as file:
                lines = list(islice(file, HEAD))
                sample = "".join(lines) + file.read(BLOCK_BYTES)
            self._longest = max(map(len, lines), default=0)
            if self._longest > csv.field_size_limit():  # no reader has a limit of its own
                csv.field_size_limit(len(sample))
            self.delimiter = _delimiter(lines)
            self.escape = _escape(sample, self.delimiter)
            reader = self._reader(lines)
            read = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
            # To Arrow, a quote after a space is a plain character.
            self._padded = any(' "' in line for line in lines) and any(
                row != [cell.strip() for cell in plain]
                for (_, row), plain in zip(read, self._reader(lines, False), strict=False)
            )
        except UnicodeDecodeError:
            raise InputError(
                f"{path} is neither Parquet nor UTF-8 text; save it as CSV in UTF-8"
            ) from None
        except (csv.Error, OSError) as error:
            raise unreadable(path, error) from error
        if not (head := {line: row for line, row in read if any(row)}):
            raise InputError(f"{path} is empty")
        rows = list(head.values())
        header = _header(rows)
        self.skip, self.names, rows = list(head)[header], rows[header], rows[header + 1 :]
        self.empty = not rows and len(lines) < HEAD
        # A delimiter may end the header alone, or every row but the header.
        if rows and not any(self.names[len(rows[0]) :] + rows[0][len(self.names) :]):
            self.names = (self.names + [""] * len(rows[0]))[: len(rows[0])]
        self._head = rows

    def _text(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(pa.input_stream(self.path, self.codec), "utf-8-sig", newline="")

    def _reader(self, lines: Iterable[str], padded: bool = True) -> Any:
        return csv.reader(
            lines, delimiter=self.delimiter, escapechar=self.escape, skipinitialspace=padded
        )

    def _streams(self) -> Iterator[tuple[Any, int]]:
        """What Arrow is to read, and how many lines to skip. Padded quotes are written anew."""
        if not self._padded:
            yield pa.input_stream(self.path, self.codec), self.skip
            return
        with self._text() as file:
            rows = filter(any, self._reader(islice(file, self.skip, None)))
            while some := list(islice(rows, 10_000)):
                text = io.StringIO()
                csv.writer(text, delimiter=self.delimiter, escapechar=self.escape).writerows(some)
                yield pa.BufferReader(text.getvalue().encode()), 0

    def _ends_in_a_quote(self) -> bool:
        with self._text() as file:
            return deque(filter(None, map(str.strip, file)), 1)[0] == '"'

    def has_decimal_commas(self, columns: list[str]) -> bool:
        places = set(map(self.position, columns))
        cells = (cell for row in self._head for j, cell in enumerate(row) if j in places)
        marks = {found[1] for found in map(_MARKED.fullmatch, cells) if found}
        return marks == {","} and self.delimiter != ","

    def position(self, name: str) -> int:
        if self.names.count(name) != 1:
            how = "more than one" if name in self.names else "no"
            raise InputError(f"{self.path} has {how} column {name!r}")
        return self.names.index(name)

    def read(self, columns: list[str], others: bool, threads: int) -> Iterator[Any]:
        """Batches of these columns' text, followed by the bytes of the last or all `others`."""
        wanted, width = [self.position(name) for name in columns], len(self.names)
        rest = [j for j in range(0 if others else width - 1, width) if j not in wanted]
        types = {str(j): pa.string() if j in wanted else pa.binary() for j in wanted + rest}
        uneven = []

        def judge(row: Any) -> str:
            if not row.text.strip(DELIMITERS + " "):
                return "skip"
            uneven.append(row)
            return "error"

        whole = threads >= 4 and not self.codec and os.path.getsize(self.path) <= WHOLE_BYTES
        reading = pa.csv.ReadOptions(
            use_threads=whole,
            block_size=max(BLOCK_BYTES, 8 * self._longest),  # a row must fit in one
            column_names=[*map(str, range(width))],
        )
        options = (
            reading,
            pa.csv.ParseOptions(
                delimiter=self.delimiter,
                escape_char=self.escape or False,
                newlines_in_values=True,
                invalid_row_handler=judge,
            ),
            pa.csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=MISSING,
                strings_can_be_null=True,
            ),
        )
        last = None
        try:
            for stream, skip in () if self.empty else self._streams():
                reading.skip_rows = skip
                reader = (pa.csv.read_csv if whole else pa.csv.open_csv)(stream, *options)
                for batch in filter(len, reader.to_batches() if whole else reader):
                    last = batch[str(width - 1)][-1].cast(pa.binary()).as_py()
                    yield batch
        except (pa.ArrowException, csv.Error, UnicodeDecodeError, OSError) as error:
            raise self._uneven(uneven[0]) if uneven else unreadable(self.path, error) from error
        # Arrow lets the end of the file close a quote.
        if (
            last
            and last.endswith((b"\n", b"\r"))
            and last.count(self.delimiter.encode()) >= width - 1
            and not self._ends_in_a_quote()
        ):
            raise InputError(f"{self.path} has a quote that is never closed, at {last[:40]!r}")

    def _uneven(self, row: Any) -> InputError:
        return InputError(
            f"the rows of {self.path} differ in their number of cells: the header has "
            f"{row.expected_columns}, but {row.text[:100]!r} has {row.actual_columns}; look for a "
            "line that is cut short, or a value with an unquoted delimiter such as a decimal comma"
        )
