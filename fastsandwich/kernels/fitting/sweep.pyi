from collections.abc import Sequence
from enum import IntFlag
from typing import Self

from fastsandwich._types import Array, Floats
from fastsandwich.kernels.fitting.model import Model

class Want(IntFlag):
    SCORE = 1
    HESSIAN = 2
    EXPECTED = 4
    GRAM = 8
    INITIAL = 16
    FLAT = 32
    SPREAD = 64
    FINAL = 128
    FINGERPRINT = 256
    TAG = 512
    TAG_SQUARED = 1024

class Sweep:
    model: Model
    threads: int
    want: int
    stride: int
    totals: dict[str, float]
    fingerprint: int
    largest_leverage: float
    spread: Floats
    additive_sums: Floats
    maxima: Floats
    score: Floats
    hessian: Floats
    outer_products: Floats
    def __init__(self, model: Model, threads: int) -> None: ...
    def order_outer(self, root: Floats | None = None, discount: Sequence[float] = ...) -> None: ...
    def order_groups(self, groupings: list[tuple[Array, int]]) -> None: ...
    def __call__(self, want: int) -> Self: ...
    def group_sums(self, way: int) -> Floats: ...
