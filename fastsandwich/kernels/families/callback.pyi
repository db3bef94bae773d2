from typing import Any

from fastsandwich._types import Floats
from fastsandwich.kernels.families.family import Family

class Callback(Family):
    def __init__(self, callback: Any, data: Floats, scale: Floats, predictors: int) -> None: ...
