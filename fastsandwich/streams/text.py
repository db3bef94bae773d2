"""CSV files as a source. The text is parsed once, and later passes read a typed, binary copy."""

import math
import os
import shutil
import tempfile
import unicodedata
import weakref
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from fastsandwich.errors import InputError
from fastsandwich.streams.delimited import MISSING, DelimitedFile
from fastsandwich.streams.source import LocalSource, Part

HELD_BYTES = 1 << 27  # of the copy stay in memory; the rest go to a temporary folder

# DuckDB would type a column by its first rows. Here each type is followed by those that the column
# may turn out to need.
WIDER = {
    pa.null(): (pa.int64(), pa.float64(), pa.bool_(), pa.date32(), pa.timestamp("us")),
    pa.int64(): (pa.int64(), pa.float64()),
    pa.float64(): (pa.float64(),),
    pa.bool_(): (pa.bool_(),),
    pa.date32(): (pa.date32(), pa.timestamp("us")),
    pa.timestamp("us"): (pa.timestamp("us"),),
    pa.string(): (),
}


def _are_identifiers(text: Any, values: Any) -> bool:
    """Whether the cells are whole numbers, so long that they would merge as floats."""
    digits = (pc.ascii_is_decimal(pc.ascii_ltrim(part, "+-")) for part in (text[:64], text))
    whole = all(pc.all(part, min_count=0).as_py() for part in digits)
    return whole and pc.max(pc.abs(values)).as_py() > 2.0**53


def _cast(text: Any, known: Any, decimal_comma: bool) -> Any:
    """In the narrowest type that holds the text and the batches before, of type `known`."""
    if text.null_count == len(text):
        return pa.nulls(len(text), known)
    for kind in WIDER[known]:
        cells = text
        if decimal_comma and kind == pa.float64():  # a point may then mark thousands
            cells = pc.replace_substring(pc.replace_substring(text, ".", "?"), ",", ".")
        try:
            cells[:64].cast(kind)  # a cast that fails is slow
            values = cells.cast(kind).combine_chunks()
        except pa.ArrowInvalid:
            continue
        if kind == known or kind != pa.float64() or not _are_identifiers(text, values):
            return values
    return None


def _typed(text: Any, known: Any, decimal_comma: bool) -> Any:
    """A column as numbers or dates, or else as text without spaces around it."""
    if (values := _cast(text, known, decimal_comma)) is not None:
        return values
    trimmed = pc.utf8_trim_whitespace(text)
    if not trimmed.equals(text):
        blank = pc.is_in(trimmed, pa.array(MISSING))
        return _typed(pc.if_else(blank, None, trimmed), known, decimal_comma)
    if pc.all(pc.string_is_ascii(text := text.combine_chunks())).as_py():
        return text
    coded = text.dictionary_encode()  # utf8_normalize does not compose accents in every release
    words = [unicodedata.normalize("NFC", word) for word in coded.dictionary.to_pylist()]
    spaced = pc.replace_substring(pa.array(words, pa.string()), "\N{NO-BREAK SPACE}", " ")
    return spaced.take(coded.indices)


def _numbers(batch: Any) -> list[str]:
    return [f.name for f in batch.schema if f.type in (pa.int64(), pa.float64())]


def _ends_in_totals(batch: Any, sums: dict[str, float], rows: int) -> bool:
    """Whether the last row is the sum of the others, in too many values for that to be chance."""
    last = {
        name: value for name in _numbers(batch) if (value := batch[name][-1].as_py()) is not None
    }
    if rows * len(last) <= 20 or not all(
        math.isclose(2.0 * last[name], sums[name], rel_tol=1e-4) for name in last
    ):
        return False
    return any(abs(last[name]) > (pc.max(pc.abs(batch[name][:-1])).as_py() or 1) for name in last)


class _Again(Exception):
    """A column proved to be text after numbers were kept, so the files must be parsed again."""


class DelimitedText(LocalSource):
    guarded = True

    def __init__(self, paths: list[str], threads: int, progress: bool) -> None:
        super().__init__(threads, progress)
        self.paths = paths
        self._first: DelimitedFile | None = DelimitedFile(paths[0], threads)
        self.names = [name for name in self._first.names if name]  # not row numbers
        self.types: dict[str, Any] = {}
        self.copy: list[tuple[Any, int, int, str]] = []  # a batch or its path, and as for `Part`
        self._folder: str | None = None

    def prepare(self, columns: list[str]) -> None:
        if set(columns) <= self.types.keys():
            return
        types = dict.fromkeys([*self.types, *columns], pa.null())
        self.types = {}
        while not self.types:
            with suppress(_Again), ThreadPoolExecutor(self.threads) as pool:
                self._copy(types, pool)
                self.types = types

    def _copy(self, types: dict[str, Any], pool: Executor) -> None:
        self.copy, origin, held = [], 0, 0
        with self.bar("parsing", None) as advance:
            for path in self.paths:
                first, where = 0, f" of {path}" if len(self.paths) > 1 else ""
                sums: dict[str, float] = defaultdict(float)
                file, self._first = self._first or DelimitedFile(path, self.threads), None
                for batch in self._parse(file, types, pool):
                    held += batch.nbytes
                    kept = batch if held <= HELD_BYTES else self._spill(batch)
                    self.copy.append((kept, origin + first, first, where))
                    for name in _numbers(batch):
                        sums[name] += pc.sum(batch[name], min_count=0).as_py()
                    first += len(batch)
                    advance(len(batch))
                if first > 3 and _ends_in_totals(batch, sums, first):
                    raise InputError(
                        f"the last row of {path} holds the totals of the others; remove it"
                    )
                origin += first
        self._check_length(origin)

    def _parse(self, file: DelimitedFile, types: dict[str, Any], pool: Executor) -> Iterator[Any]:
        """Typed batches, which widen `types`. The pool types one while the next is read."""
        typed = partial(_typed, decimal_comma=file.has_decimal_commas(list(types)))
        texts = map(pa.table, file.read(list(types)))
        text = next(texts, None)
        while text is not None:
            before = list(types.values())
            results = pool.map(typed, text.columns, before)
            text = next(texts, None)
            batch = pa.table(list(results), names=list(types))
            types |= zip(types, batch.schema.types, strict=True)
            for old, new in zip(before, types.values(), strict=True):
                if new == pa.string() and old not in (pa.null(), new):
                    raise _Again
            yield batch

    def _spill(self, batch: Any) -> str:
        if self._folder is None:
            self._folder = tempfile.mkdtemp(prefix="fastsandwich-")
            weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        path = os.path.join(self._folder, f"{len(self.copy)}.arrow")
        with pa.ipc.new_file(path, batch.schema) as file:
            file.write(batch)
        return path

    def _load(self, kept: Any, columns: list[str]) -> list[Any]:
        if isinstance(kept, str):
            with pa.memory_map(kept) as file:
                kept = pa.ipc.open_file(file).read_all()
        return [pa.table({c: kept[c].cast(self.types[c], safe=False) for c in columns})]

    def parts(self, columns: list[str]) -> Iterable[Part]:
        self.prepare(columns)
        return [Part(partial(self._load, entry[0], columns), *entry[1:]) for entry in self.copy]
