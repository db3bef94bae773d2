"""Only for cimport."""

class Factor:
    def __init__(self, ld: int) -> None: ...
