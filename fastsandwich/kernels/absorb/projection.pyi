from enum import IntEnum

from fastsandwich._types import Array, Floats
from fastsandwich.kernels.absorb.effects import Effects
from fastsandwich.kernels.absorb.level_sweep import LevelSweep
from fastsandwich.kernels.fitting.model import Model

class Tails(IntEnum):
    QUADRATIC = 0
    EXPONENTIAL = 1
    BINOMIAL = 2

class Projection:
    sweep: LevelSweep
    reach: float
    extent: float
    def __init__(
        self, model: Model, effects: Effects, used: Array, weighted: bool, threads: int, tables: int
    ) -> None: ...
    def __call__(self, scale: Floats, forcing: float = 0, tails: Tails = ...) -> Floats: ...
    def move(self, fraction: float) -> None: ...
