from typing import Self

from fastsandwich.kernels.families.family import Family
from fastsandwich.kernels.fitting.model import Model

class Within(Family):
    def __new__(cls, low: float, high: float) -> Self: ...

def summarise(model: Model, logs: bool, threads: int) -> tuple[float, float, float, float, int]: ...
