from fastsandwich._types import Floats

def draw_sums(
    parts: Floats,
    moves: Floats,
    slopes: Floats,
    points: Floats,
    key: int | None,
    first: int,
    draws: int,
    threads: int,
) -> Floats: ...
