"""Only for cimport."""

from fastsandwich.kernels.fitting.step import Step

class Stopping:
    def __init__(self, step: Step) -> None: ...
