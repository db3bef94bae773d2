from fastsandwich._types import Array, Floats

def cumulants(
    width: int,
    length: int,
    beta: Floats,
    field: float,
    pinned: Array,
    periodic: bool,
    planes: int,
    threads: int,
) -> Floats: ...
