from typing import Self

from fastsandwich.kernels.families.family import Family

class Multinomial(Family):
    def __new__(cls, classes: int) -> Self: ...
