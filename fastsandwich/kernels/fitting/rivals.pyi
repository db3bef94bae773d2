"""Only for cimport."""

from fastsandwich.kernels.base.factor import Factor
from fastsandwich.kernels.fitting.sweep import Sweep

class Rivals:
    def __init__(self, sweep: Sweep, factor: Factor) -> None: ...
