"""The compiled loops.

Each package here builds its vectorised modules into one folder per instruction set. The best
folder that this CPU can run joins that package's path, so they import and cimport like any other.
"""

import os
from collections.abc import MutableSequence

from fastsandwich.kernels import cpu

_BASE = os.path.join(os.path.dirname(__file__), "base")

AVAILABLE = [name for name in cpu.supported() if os.path.isdir(os.path.join(_BASE, name))]
INSTRUCTION_SET = os.environ.get("FASTSANDWICH_ISA", "").lower() or AVAILABLE[0]
if INSTRUCTION_SET not in AVAILABLE:
    raise ImportError(
        f"FASTSANDWICH_ISA={INSTRUCTION_SET} cannot run here; choose from {', '.join(AVAILABLE)}"
    )


def add_vectorised(path: MutableSequence[str]) -> None:
    """Extend a package's `__path__` by its folder for the chosen instruction set."""
    path.append(os.path.join(path[0], INSTRUCTION_SET))
