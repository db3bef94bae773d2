from fastsandwich._types import Array
from fastsandwich.kernels.absorb.effects import Effects

class Schur:
    def __init__(self, effects: Effects, used: Array, weighted: bool, threads: int) -> None: ...
