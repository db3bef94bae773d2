from fastsandwich._types import Array
from fastsandwich.kernels.data.rows import Rows

def rows_beyond(rows: Rows, threads: int, limit: float = ...) -> Array: ...
