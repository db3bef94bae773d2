from typing import Self

from fastsandwich.kernels.families.glm import LogLink

class Tweedie(LogLink):
    def __new__(cls, power: float) -> Self: ...

class InverseGaussian(LogLink): ...
