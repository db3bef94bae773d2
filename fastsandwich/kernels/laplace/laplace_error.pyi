from fastsandwich._types import Floats

HIGHEST_ORDER: int

def evaluate(
    inputs: Floats, outputs: Floats, n: int, top_sd: float, order: int, workers: int
) -> None: ...
