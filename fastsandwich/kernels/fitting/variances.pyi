from collections.abc import Sequence

from fastsandwich.kernels.fitting.newton import Newton

class Variances:
    newton: Newton
    def __init__(
        self,
        newton: Newton,
        expected: bool,
        inverse: bool,
        discount: Sequence[float] | None,
        stretch: float,
        unseen_share: float,
    ) -> None: ...
