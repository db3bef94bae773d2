from fastsandwich._types import Array, Floats

VECTOR: int

class Pass:
    def __init__(
        self,
        data: Floats,
        first_slot: Array,
        first_batch: Array,
        own: Floats,
        spread: int,
        poisson: bool,
        binary: bool,
        threads: int,
    ) -> None: ...
    def run(
        self,
        params: Floats,
        order: int,
        modes: Floats,
        variances: Floats,
        scores: Floats,
        totals: Floats,
    ) -> None: ...
