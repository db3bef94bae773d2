from fastsandwich.kernels.absorb.schur import Schur

class ConjugateGradients:
    def __init__(self, schur: Schur, k: int, threads: int) -> None: ...
