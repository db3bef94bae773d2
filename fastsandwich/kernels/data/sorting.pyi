from fastsandwich._types import Array

def sort_rows(
    codes: Array, levels: int, rows: Array | None = None, threads: int = 1
) -> tuple[Array | None, Array]: ...
