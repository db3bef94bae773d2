from typing import Any, Self

from fastsandwich._types import Array
from fastsandwich.kernels.absorb.effects import Effects

class Rows:
    n: int
    length: int
    origin: int
    k: int
    design: Any
    vectors: dict[str, Any]
    effects: Effects | None
    def __init__(
        self, design: Any, vectors: dict[str, Any], length: int, order: Array | None = None
    ) -> None: ...
    def take(self, order: Array | None) -> Self: ...
    def replace(self, **vectors: object) -> Self: ...
