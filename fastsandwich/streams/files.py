"""Paths, globs and folders, as a source or as a table in memory."""

import glob
import os
from collections.abc import Sequence
from typing import Any

from fastsandwich.errors import InputError, optional
from fastsandwich.formulas.evaluation import Evaluator
from fastsandwich.formulas.frame import read_formula
from fastsandwich.formulas.parsing import Factor
from fastsandwich.streams.source import LocalSource, unreadable


def _expand(pattern: str) -> list[str]:
    """Files in sorted order, without the bookkeeping that Spark and others leave in a folder."""
    pattern = os.path.abspath(os.path.expanduser(pattern))
    if os.path.isfile(pattern):
        return [pattern]
    folder = os.path.isdir(pattern)
    found = glob.glob(
        os.path.join(glob.escape(pattern), "**") if folder else pattern, recursive=True
    )
    return sorted(p for p in found if os.path.isfile(p) and os.path.basename(p)[0] != "_")


def _is_parquet(path: str) -> bool:
    with open(path, "rb") as file:
        return file.read(4) == b"PAR1" or path.lower().endswith((".parquet", ".pq"))


def open_files(patterns: Sequence[Any], threads: int, progress: bool) -> LocalSource:
    paths = []
    for pattern in map(os.fspath, patterns):
        if not (found := _expand(pattern)):
            raise InputError(f"no file matches {pattern!r}")
        paths += found
    optional("pyarrow", "files")
    parquet = [_is_parquet(path) for path in paths]
    if all(parquet):
        from fastsandwich.streams.parquet import Parquet

        return Parquet(paths, threads, progress, keyed=not os.path.isfile(patterns[0]))
    if any(parquet):
        other = paths[parquet.index(False)]
        raise InputError(
            f"{other} is not Parquet, as other files are; use a glob such as *.parquet"
        )
    from fastsandwich.streams.text import DelimitedText

    return DelimitedText(paths, threads, progress)


def load(pattern: str, formula: str, others: list[str], threads: int, progress: bool) -> Any:
    """An Arrow table of the columns that a formula reads, and the `others`."""
    source = open_files([pattern], threads, progress)
    parsed = read_formula(formula, source.names, True, None)
    named = [Factor(name, False) for name in (*parsed.absorb, *others)]
    read = Evaluator.over([*parsed.expressions, *named], source.names).columns.values()
    wanted = {name for names in read for name in names.values()}
    columns = [name for name in source.names if name in wanted]
    batches = source.run(lambda table, *_: [table.data], columns, "reading")
    if not batches:
        raise InputError("the data are empty: they have no rows")
    import pyarrow as pa

    try:
        return pa.concat_tables(map(pa.table, batches), promote_options="permissive")
    except pa.ArrowException as error:
        raise unreadable(pattern, error) from error
