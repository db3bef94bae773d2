"""One file of delimited text: where its table starts, and its cells as Arrow's strings."""

import csv
import io
import os
import re
from collections.abc import Iterator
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


def _header(rows: list[list[str]]) -> int:
    """The first row that is as wide as most, and is not a title padded with empty cells."""
    width, filled = mode(map(len, reversed(rows))), [sum(map(bool, row)) for row in rows]
    full = [j for j, count in enumerate(filled) if 2 * count > max(filled)]
    j = next((j for j in full if len(rows[j]) >= width or filled[j] == max(filled)), full[0])
    # Numbers under words are data, with more cells than their header has.
    numeric = [any(map(is_decimal, rows[i])) for i in (j - 1, j)]
    return j - 1 if j - 1 in full and numeric == [False, True] else j


class DelimitedFile:
    def __init__(self, path: str) -> None:
        self.path = path
        try:
            with io.TextIOWrapper(pa.input_stream(path), "utf-8-sig", newline="") as file:
                lines = list(islice(file, HEAD))
            self.delimiter = _delimiter(lines)
            reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True)
            read = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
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

        plain = not self.path.endswith((".gz", ".bz2", ".zst", ".lz4"))
        whole = threads >= 4 and plain and os.path.getsize(self.path) <= WHOLE_BYTES
        options = (
            pa.csv.ReadOptions(
                use_threads=whole,
                block_size=BLOCK_BYTES,
                skip_rows=self.skip,
                column_names=[*map(str, range(width))],
            ),
            pa.csv.ParseOptions(
                delimiter=self.delimiter, newlines_in_values=True, invalid_row_handler=judge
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
            if not self.empty:
                reader = (pa.csv.read_csv if whole else pa.csv.open_csv)(self.path, *options)
                for batch in filter(len, reader.to_batches() if whole else reader):
                    last = batch[str(width - 1)][-1].cast(pa.binary()).as_py()
                    yield batch
        except (pa.ArrowException, OSError) as error:
            raise self._uneven(uneven[0]) if uneven else unreadable(self.path, error) from error
        # Arrow lets the end of the file close a quote.
        if (
            last
            and last.endswith((b"\n", b"\r"))
            and last.count(self.delimiter.encode()) >= width - 1
        ):
            raise InputError(f"{self.path} has a quote that is never closed, at {last[:40]!r}")

    def _uneven(self, row: Any) -> InputError:
        return InputError(
            f"the rows of {self.path} differ in their number of cells: the header has "
            f"{row.expected_columns}, but {row.text[:100]!r} has {row.actual_columns}; look for a "
            "line that is cut short, or a value with an unquoted delimiter such as a decimal comma"
        )
