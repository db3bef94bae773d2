from fastsandwich._types import Array, Floats
from fastsandwich.kernels.fitting.model import Model

def reduce_runs(
    model: Model,
    starts: Array,
    bounds: Array,
    root: Floats,
    contrasts: Floats,
    power: float,
    workers: int,
) -> tuple[Floats, Floats, Floats, Array, Floats]: ...
