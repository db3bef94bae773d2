from collections.abc import Sequence
from enum import IntEnum

from fastsandwich._types import Array

class Flag(IntEnum):
    RISING = 1
    FALLING = 2
    REPEATED = 4

def prune(
    codes: list[Array], sizes: Sequence[int], used: Array, flags: Array, threads: int
) -> Array: ...
def nested(inner: Array, levels: int, outer: Array, used: Array, threads: int) -> bool: ...
def draw(codes: Array, chosen: Array, chance: float, used: Array, threads: int) -> Array: ...
