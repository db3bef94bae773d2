"""Only for cimport."""

from fastsandwich.kernels.fitting.step import Step

class Search:
    def __init__(self, step: Step) -> None: ...
