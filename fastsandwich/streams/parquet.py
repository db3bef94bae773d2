"""Parquet files as a source, whose parts are runs of row groups."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from fastsandwich.errors import InputError
from fastsandwich.streams.batches import as_parts
from fastsandwich.streams.source import CHANGED, LocalSource, Part, batch_rows, unreadable

LONGEST_PART = 1 << 22  # rows


def _stamp(path: str) -> tuple[int, int] | None:
    if not os.path.exists(path):
        return None
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns


@dataclass(frozen=True)
class _File:
    path: str
    stamp: tuple[int, int] | None
    metadata: Any
    schema: Any
    keys: dict[str, Any]  # columns that folders named key=value stand for

    def read(self, columns: list[str], groups: list[int] | None) -> Iterator[Any]:
        """Some row groups on this thread, or all of them on Arrow's."""
        stored = [name for name in columns if name not in self.keys]
        text = (pa.string(), pa.large_string())
        try:
            with pq.ParquetFile(
                self.path,
                metadata=self.metadata,
                read_dictionary=[
                    f.name for f in self.schema if f.type in text and f.name in stored
                ],
                pre_buffer=False,
                buffer_size=1 << 20,  # otherwise a row group is read whole
            ) as file:
                size = batch_rows(columns)
                for batch in file.iter_batches(size, groups, stored, use_threads=groups is None):
                    for name in self.keys.keys() & columns:
                        batch = batch.append_column(name, pa.repeat(self.keys[name], len(batch)))
                    yield batch
        except (pa.ArrowException, OSError) as error:
            raise unreadable(self.path, error) from error


class Parquet(LocalSource):
    guarded = True

    def __init__(self, paths: list[str], threads: int, progress: bool, keyed: bool) -> None:
        super().__init__(threads, progress)
        self.files = []
        for path, keys in zip(
            paths, _folder_keys(paths) if keyed else [{}] * len(paths), strict=True
        ):
            try:
                metadata = pq.read_metadata(path)
            except (pa.ArrowException, OSError) as error:
                raise unreadable(path, error) from error
            schema = metadata.schema.to_arrow_schema()
            keys = {name: value for name, value in keys.items() if name not in schema.names}
            self.files.append(_File(path, _stamp(path), metadata, schema, keys))
        self.names = [*self.files[0].schema.names, *self.files[0].keys]
        self.length = sum(file.metadata.num_rows for file in self.files)

    def parts(self, columns: list[str]) -> Iterable[Part]:
        parts, origin = [], 0
        for file in self.files:
            if _stamp(file.path) != file.stamp:
                raise InputError(f"{file.path}: {CHANGED}")
            if absent := set(columns) - {*file.schema.names, *file.keys}:
                raise InputError(f"{file.path} has no column {min(absent)!r}")
            groups: list[int] = []
            first = rows = 0
            for group in range(count := file.metadata.num_row_groups):
                groups.append(group)
                rows += file.metadata.row_group(group).num_rows
                if rows > LONGEST_PART:
                    return self._in_sequence(columns)
                if rows >= batch_rows(columns) or group == count - 1:
                    read = partial(file.read, columns, groups)
                    parts.append(Part(read, origin + first, first, self._where(file)))
                    groups, first, rows = [], first + rows, 0
            origin += first
        return parts

    def _in_sequence(self, columns: list[str]) -> Iterator[Part]:
        """One thread to a huge row group would leave the others idle."""
        origin = 0
        for file in self.files:
            yield from as_parts(file.read(columns, None), origin, self._where(file))
            origin += file.metadata.num_rows

    def _where(self, file: _File) -> str:
        return f" of {file.path}" if len(self.files) > 1 else ""


def _folder_keys(paths: list[str]) -> list[dict[str, Any]]:
    if not any("=" in os.path.dirname(path) for path in paths):
        return [{}] * len(paths)
    import pyarrow.dataset as ds

    dataset = ds.dataset(paths, format="parquet", partitioning="hive")
    found = {f.path: ds.get_partition_keys(f.partition_expression) for f in dataset.get_fragments()}
    types = dataset.partitioning.schema
    return [{f.name: pa.scalar(keys.get(f.name), f.type) for f in types} for keys in found.values()]
