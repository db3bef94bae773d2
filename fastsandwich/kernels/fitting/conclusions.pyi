from fastsandwich._types import Floats
from fastsandwich.kernels.fitting.model import Model

def user_basis(model: Model) -> tuple[Floats, Floats]: ...
def singular_below(
    model: Model, meat: Floats, information: Floats, bread: Floats, squares: float, threads: int
) -> float | None: ...
