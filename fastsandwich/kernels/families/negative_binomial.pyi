from fastsandwich.kernels.families.glm import LogLink

START: float
SCALE: float

class NegativeBinomial(LogLink): ...
