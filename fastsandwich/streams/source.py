"""Source: data in parts, and the loop that runs a job over them on several threads."""

import re
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal, TypeVar

from fastsandwich.data.tables import Table, unknown_column
from fastsandwich.errors import InputError, optional

BATCH = 1 << 18  # rows: enough to hide Python's share of the time
BATCH_VALUES = 3 << 20  # ... or fewer, if they are wide
SAMPLED_PARTS = 8
MOST_READERS = 6  # each holds a batch, and Python's share runs on one core whatever their number
CHANGED = "the data have changed since they were first read; every pass must give the same rows"

# A job takes a batch, a number that no other row's index reaches, and its threads. What it returns
# has a `+` that leaves its operands alone, or is None for nothing.
Job = Callable[[Table, int, int], Any]
Extent = Literal["all", "sample", "head"]
T = TypeVar("T")


@dataclass(frozen=True)
class Part:
    """Consecutive rows that one worker reads."""

    read: Callable[[], Iterable[Any]]
    origin: int  # among all rows
    first: int  # in the file or partition, for messages
    where: str = ""


@dataclass(frozen=True)
class Tally:
    """A job's sum, with the number of rows behind it."""

    value: Any = None
    rows: int = 0

    def __add__(self, other: "Tally") -> "Tally":
        a, b = self.value, other.value
        return Tally(b if a is None else a if b is None else a + b, self.rows + other.rows)


def run_part(job: Job, part: Part, threads: int, batches: int | None = None) -> Tally:
    total = Tally()
    for batch in islice(part.read(), batches):
        table = Table(batch)
        try:
            if table.length:
                total += Tally(job(table, part.origin + total.rows, threads), table.length)
        except InputError as error:
            error.args = (_relocate(str(error), part.first + total.rows, part.where),)
            raise
    return total


def _relocate(message: str, first: int, where: str) -> str:
    """A batch's rows are numbered from zero."""
    return re.sub(r"(?<=in row |ut row )\d+", lambda row: f"{first + int(row[0])}{where}", message)


def unreadable(path: str, error: Exception) -> Exception:
    """What to raise for a reader's error."""
    if isinstance(error, MemoryError):
        return MemoryError(f"out of memory while reading {path}")
    return InputError(f"cannot read {path}: {' '.join(str(error).split())[:400]}")


def batch_rows(columns: Sequence[str]) -> int:
    return min(BATCH, max(BATCH_VALUES // max(len(columns), 1), 4096))


def spread_over(parts: Sequence[T]) -> list[T]:
    """A few of the parts, from all over the data, since real data are sorted."""
    count = min(len(parts), SAMPLED_PARTS)
    return [parts[(2 * j + 1) * len(parts) // (2 * count)] for j in range(count)]


class Source(ABC):
    names: list[str]  # of the columns
    length: int | None = None  # in rows, once it is known
    guarded = False  # it would notice by itself if the data changed between passes

    def __init__(self, threads: int, progress: bool) -> None:
        self.threads, self.progress = threads, progress

    def name_of(self, argument: str, values: Any) -> str:
        """The column that holds a per-row argument."""
        if not isinstance(values, str):
            raise InputError(f"with files and batches, {argument} must be the name of a column")
        if values not in self.names:
            raise unknown_column(values, self.names)
        return values

    def prepare(self, columns: list[str]) -> None:  # noqa: B027
        """Learn of all the columns that the coming passes read."""

    @abstractmethod
    def run(
        self,
        job: Job,
        columns: list[str],
        title: str,
        extent: Extent = "all",
        finish: Callable[[Any], Any] | None = None,
    ) -> Any:
        """The job's sum over the batches, in their order. `finish` maps it where it was made."""

    def _check_length(self, rows: int) -> None:
        if self.length not in (None, rows):
            raise InputError(
                f"the data had {self.length:,} rows and then {rows:,}; a fit reads them several "
                "times, so they must give the same rows each time"
            )
        self.length = rows

    @contextmanager
    def bar(
        self, title: str, total: int | None, unit: str = "row"
    ) -> Iterator[Callable[[int], Any]]:
        """Gives the function that advances a progress bar."""
        if not self.progress:
            yield lambda count: None
            return
        tqdm = optional("tqdm", "files").tqdm
        with tqdm(desc=title, total=total, unit=unit, unit_scale=True, leave=False) as bar:
            yield bar.update


class LocalSource(Source):
    """Each thread reads a part and works on it, so reading overlaps with computing."""

    @abstractmethod
    def parts(self, columns: list[str]) -> Iterable[Part]:
        """A list, if any part can be read without those before it."""

    def run(
        self,
        job: Job,
        columns: list[str],
        title: str,
        extent: Extent = "all",
        finish: Callable[[Any], Any] | None = None,
    ) -> Any:
        parts, batches = self.parts(columns), None
        if extent == "head":
            parts, batches = list(islice(parts, 1)), 1
        elif extent == "sample" and isinstance(parts, list) and len(parts) >= SAMPLED_PARTS:
            parts, batches = spread_over(parts), 1
        total = Tally()
        with self.bar(title, self.length) as advance:
            for tally in self._map(job, parts, batches):
                total += tally
                advance(tally.rows)
        if batches is None:
            self._check_length(total.rows)
        return finish(total.value) if finish else total.value

    def _map(self, job: Job, parts: Iterable[Part], batches: int | None) -> Iterator[Tally]:
        readers = min(self.threads, MOST_READERS, len(parts) if isinstance(parts, list) else 1024)
        if readers <= 1:
            yield from (run_part(job, part, self.threads, batches) for part in parts)
            return
        pool = ThreadPoolExecutor(readers)
        pending: deque[Future[Tally]] = deque()
        try:
            for part in parts:
                pending.append(pool.submit(run_part, job, part, self.threads // readers, batches))
                if len(pending) > readers + 1:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)
