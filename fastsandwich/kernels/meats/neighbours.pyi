from fastsandwich._types import Floats

def neighbour_products(
    points: Floats, scores: Floats, reach: float, slope: float, threads: int
) -> Floats: ...
