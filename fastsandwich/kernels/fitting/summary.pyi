from fastsandwich._types import Floats
from fastsandwich.kernels.fitting.model import Model

class Summary:
    model: Model
    least: float
    greatest: float
    fingerprint: int
    totals: dict[str, float]
    outer_products: Floats | None
    def __init__(self, model: Model, threads: int) -> None: ...
    def cross_multiply(self) -> None: ...
