from fastsandwich._types import Array, Floats
from fastsandwich.kernels.fitting.model import Model

def run_outer(
    model: Model, starts: Array, bounds: Array, threads: int, by_row: bool
) -> tuple[Floats, int]: ...
