"""Anything that gives the same batches each time it is iterated."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from fastsandwich.data.arrays import library
from fastsandwich.data.tables import Table, is_table
from fastsandwich.errors import InputError
from fastsandwich.streams.source import LocalSource, Part, batch_rows


def as_parts(batches: Iterable[Any], origin: int = 0, where: str = "") -> Iterator[Part]:
    """Each batch as a part of its own, for a reader that can only go forwards."""
    first = 0
    for batch in batches:
        yield Part(partial(iter, [batch]), origin + first, first, where)
        first += Table(batch).length


def joined(batches: Iterable[Any]) -> Iterator[Any]:
    """Runs of small Arrow batches as one, since each batch costs a fixed time."""
    run: list[Any] = []
    rows = 0
    for batch in batches:
        if not is_table(batch):
            raise InputError(f"each batch must be a table; got {type(batch).__name__}")
        size = batch_rows(batch.column_names) if library(batch) == "pyarrow" else 0
        small = len(batch) < size // 4
        if run and not (small and rows < size and batch.schema == run[0].schema):
            yield _concatenate(run)
            run, rows = [], 0
        if small:
            run.append(batch)
            rows += len(batch)
        else:
            yield batch
    if run:
        yield _concatenate(run)


def _concatenate(run: list[Any]) -> Any:
    import pyarrow as pa

    return pa.concat_tables(map(pa.table, run))


class Batches(LocalSource):
    """A re-iterable of tables, an Arrow dataset or a lazy Polars frame."""

    def __init__(self, data: Any, threads: int, progress: bool) -> None:
        super().__init__(threads, progress)
        self.data = data
        if isinstance(data, Iterator) or hasattr(data, "read_next_batch"):
            raise InputError(
                "a one-shot iterator can be read only once, but a fit takes several passes; give a "
                "list of batches, or an object whose __iter__ starts again"
            )
        if hasattr(data, "collect_batches"):
            self.names = data.collect_schema().names()
        elif hasattr(data, "scanner"):
            self.names = data.schema.names
        elif isinstance(data, Iterable) and not library(data):
            if (first := next(joined(data), None)) is None:
                raise InputError("the data are empty: there are no batches")
            self.names = Table(first).names
        else:
            raise InputError(
                "a formula needs a table, a path, a re-iterable of Arrow batches or a Dask frame; "
                f"got {type(data).__name__}"
            )

    def parts(self, columns: list[str]) -> Iterable[Part]:
        batches = self.data
        if hasattr(batches, "collect_batches"):
            import polars as pl

            positions = [pl.nth(self.names.index(name)) for name in columns]
            batches = batches.select(positions).collect_batches(chunk_size=batch_rows(columns))
        elif hasattr(batches, "scanner"):
            batches = batches.to_batches(
                columns=columns, batch_size=batch_rows(columns), fragment_readahead=1
            )
        return as_parts(joined(batches))
