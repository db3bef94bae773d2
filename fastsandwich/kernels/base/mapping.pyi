from collections.abc import Callable, Iterable
from typing import TypeVar

_Item = TypeVar("_Item")
_Value = TypeVar("_Value")

def parallel_map(
    function: Callable[[_Item], _Value], items: Iterable[_Item], threads: int
) -> list[_Value]: ...
def in_blocks(
    function: Callable[[slice], _Value], length: int, size: int, threads: int
) -> list[_Value]: ...
