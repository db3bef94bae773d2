from collections.abc import Sequence

from fastsandwich._types import Array

def prune(
    codes: list[Array], sizes: Sequence[int], used: Array, flags: Array
) -> tuple[int, list[Array]]: ...
def nested(inner: Array, levels: int, outer: Array, used: Array) -> bool: ...
