from collections.abc import Sequence

from fastsandwich._types import Array, Floats
from fastsandwich.kernels.fitting.model import Model

CHANGED: str

def observe(
    model: Model,
    names: Sequence[str],
    threads: int,
    root: Floats | None = None,
    basis: Floats | None = None,
    fingerprint: int | None = None,
) -> list[Array]: ...
