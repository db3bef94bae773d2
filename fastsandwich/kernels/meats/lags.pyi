from fastsandwich._types import Array, Floats
from fastsandwich.kernels.fitting.model import Model

def lagged_products(
    model: Model,
    ticks: Array | None,
    reach: int,
    weights: Floats | None,
    slope: float,
    threads: int,
) -> tuple[Floats, Floats, Floats, Floats]: ...
