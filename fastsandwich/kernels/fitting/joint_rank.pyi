"""Only for cimport."""

from fastsandwich.kernels.fitting.separation import Rank

class JointRank(Rank): ...
