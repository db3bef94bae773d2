"""One file of delimited text, in whatever dialect DuckDB finds, as Arrow's strings."""

import glob
import os
import re
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from fastsandwich.errors import InputError, optional
from fastsandwich.streams.source import batch_rows, unreadable

MISSING = ["", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>", "."]
HEAD = 200  # rows

# A number that shows its decimal mark, as 1,234 and 1.234 do not.
_MARKED = re.compile(r"[-+]?(?![1-9]\d{0,2}[.,]\d{3}$)\d+([.,])\d+")


def _uneven(path: str) -> InputError:
    return InputError(
        f"the rows of {path} differ in their number of cells or their line ends. Look for a line "
        "that is cut short or holds only spaces, a quote that is never closed, or a stray "
        "delimiter such as a decimal comma"
    )


class DelimitedFile:
    """Queries name columns by position, so the file's text never enters one."""

    def __init__(self, path: str, threads: int) -> None:
        self.path, duckdb = path, optional("duckdb", "files")
        self._errors = duckdb.Error, pa.ArrowException, OSError
        if not os.path.getsize(path):
            raise InputError(f"{path} is empty")
        connection = duckdb.connect(
            config={"threads": threads, "autoinstall_known_extensions": False}
        )
        connection.execute("SET enable_progress_bar = false")
        try:
            cells = connection.read_csv(
                glob.escape(path),
                header=False,
                all_varchar=True,
                na_values=MISSING,
                quotechar='"',
                comment="",
            )
            filled = (f"#{j + 1} IS NOT NULL" for j in range(len(cells.columns)))
            self._rows = cells.filter(" OR ".join(filled))
            head = self._rows.limit(HEAD).fetchall()
        except self._errors as error:
            raise _uneven(path) if "sniffing" in str(error) else unreadable(path, error) from error
        if not head:
            raise InputError(f"{path} is empty")
        if len(head[0]) == 1 and set(head[0][0]) & set(",;\t"):  # no delimiter suited every row
            raise _uneven(path)
        # A spreadsheet pads a title with empty cells, which DuckDB would take for the header.
        counts = [len(row) - row.count(None) for row in head]
        header = next(j for j, count in enumerate(counts) if 2 * count > max(counts))
        self.names = [(name or "").strip() for name in head[header]]
        self._skip, self._head = header + 1, head[header + 1 :]

    def position(self, name: str) -> int:
        if self.names.count(name) != 1:
            how = "more than one" if name in self.names else "no"
            raise InputError(f"{self.path} has {how} column {name!r}")
        return self.names.index(name)

    def has_decimal_commas(self, columns: list[str]) -> bool:
        cells = (row[j] or "" for j in map(self.position, columns) for row in self._head)
        return {found[1] for found in map(_MARKED.fullmatch, cells) if found} == {","}

    def read(self, columns: list[str]) -> Iterator[Any]:
        """Batches of these columns' text, from the rows that are not empty."""
        wanted, skip = ", ".join(f"#{self.position(name) + 1}" for name in columns), self._skip
        try:
            for batch in self._rows.project(wanted).to_arrow_reader(batch_rows(columns)):
                if len(batch) > skip:
                    yield batch[skip:]
                skip = max(skip - len(batch), 0)
        except self._errors as error:
            raise unreadable(self.path, error) from error
