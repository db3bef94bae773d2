"""Only for cimport."""

from fastsandwich.kernels.base.factor import Factor
from fastsandwich.kernels.fitting.model import Model

class Rank:
    def __init__(self, model: Model, factor: Factor) -> None: ...
