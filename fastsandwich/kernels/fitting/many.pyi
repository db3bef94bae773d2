from typing import Self

import numpy as np

from fastsandwich._types import Array, Floats
from fastsandwich.kernels.data.rows import Rows
from fastsandwich.kernels.fitting.variances import Variances

TOTALS: np.dtype[np.void]
FLAGS: tuple[str, ...]
REPORT: np.dtype[np.void]

class Batch:
    status: Array
    totals: Array
    values: Floats
    reports: Array
    def __init__(
        self,
        rows: Rows,
        workers: list[Variances],
        fits: Array,
        starts: Array | None = None,
        clusters: Array | None = None,
    ) -> None: ...
    def __call__(self) -> Self: ...

def recode_within(
    codes: Array, levels: int, order: Array | None, starts: Array
) -> tuple[Array, Array]: ...
