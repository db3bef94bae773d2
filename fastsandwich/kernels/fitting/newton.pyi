from enum import IntEnum

from fastsandwich._types import Floats
from fastsandwich.kernels.fitting.model import Model
from fastsandwich.kernels.fitting.sweep import Sweep

class Status(IntEnum):
    INTERRUPTED = -1
    RUNNING = 0
    CONVERGED = 1
    BAD_INPUT = 2
    NO_ROWS = 3
    SEPARATED = 4
    NO_START = 5
    NOT_CONVERGED = 6

class Newton:
    model: Model
    sweep: Sweep
    errors: bool
    iterations: int
    passes: float
    def __init__(self, model: Model, threads: int) -> None: ...
    def __call__(self, warm: bool = False) -> Status: ...
    def begin(self, warm: bool) -> None: ...
    def next(self) -> Status: ...
    def bread(self) -> Floats: ...
