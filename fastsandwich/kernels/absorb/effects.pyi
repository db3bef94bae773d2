from collections.abc import Sequence

from fastsandwich._types import Array, Floats

class Effects:
    table: Floats
    codes: list[Array]
    starts: Array
    blank: bool
    def __init__(self, codes: list[Array], sizes: Sequence[int], k: int) -> None: ...
    def set_leverage(self, hat: Floats) -> None: ...
