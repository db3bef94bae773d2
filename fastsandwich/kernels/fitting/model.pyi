from fastsandwich._types import Array
from fastsandwich.kernels.data.rows import Rows
from fastsandwich.kernels.families.family import Family

class Model:
    rows: Rows
    family: Family
    intercept: bool
    k: int
    m: int
    size: int
    typical: float
    separations: int
    def __init__(self, rows: Rows, family: Family, intercept: bool) -> None: ...
    def array(self, name: str) -> Array: ...
    def over(self, rows: Rows) -> Model: ...
