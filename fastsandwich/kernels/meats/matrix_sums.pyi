from collections.abc import Sequence

from fastsandwich._types import Array, Floats

class MatrixSums:
    totals: dict[str, float]
    fingerprint: int
    outer_products: Floats
    def __init__(
        self, matrix: Floats, outer: bool, groupings: Sequence[tuple[Array, int]], threads: int
    ) -> None: ...
    def group_sums(self, way: int) -> Floats: ...
