from fastsandwich._types import Array
from fastsandwich.kernels.absorb.effects import Effects

def sort_by_first(
    effects: Effects, used: Array, with_slots: bool, threads: int
) -> tuple[Array, Array, Array | None]: ...
