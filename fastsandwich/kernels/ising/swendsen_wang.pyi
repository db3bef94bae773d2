from numpy.random import BitGenerator

from fastsandwich._types import Array

def sweep(
    spins: Array,
    beta: float,
    field: float,
    periodic: bool,
    sweeps: int,
    local: bool,
    generators: list[BitGenerator],
    threads: int,
) -> None: ...
