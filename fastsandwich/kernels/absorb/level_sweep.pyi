from fastsandwich.kernels.absorb.effects import Effects
from fastsandwich.kernels.absorb.schur import Schur
from fastsandwich.kernels.fitting.model import Model
from fastsandwich.kernels.fitting.sweep import Sweep

class LevelSweep(Sweep):
    effects: Effects
    lightest: float
    def __init__(
        self, model: Model, effects: Effects, schur: Schur | None, threads: int
    ) -> None: ...
