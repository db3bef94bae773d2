from fastsandwich._types import Array, Floats
from fastsandwich.kernels.fitting.model import Model

class UnitMoments:
    def __init__(
        self, model: Model, codes: Array, units: int, repeated: bool, threads: int
    ) -> None: ...
    def __call__(self, counts: Floats) -> Floats: ...
