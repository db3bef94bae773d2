from enum import IntEnum
from typing import Any, Self

from fastsandwich.kernels.families.family import Family

class Kind(IntEnum):
    POWERS = 0
    LOGS = 1
    GAMMA = 2
    BETA = 3

def remainders(x: float) -> tuple[float, float, float]: ...

class Statistics(Family):
    centre: float
    spread: float
    tilt: float
    base: Family | None
    def __new__(cls, kind: Kind, count: int, low: float, high: float) -> Self: ...
    @property
    def means(self) -> list[float]: ...
    def copy(self) -> Self: ...
    def add_to_means(self, changes: Any) -> None: ...
    def standardise(self) -> None: ...
    def set_covariance(self, rows: Any) -> None: ...
