"""How many threads a call may use, and a report of the build."""

import math
import os
from functools import cache
from pathlib import Path

from fastsandwich import kernels
from fastsandwich.arguments import whole
from fastsandwich.kernels.base import parallel

__version__ = "0.2.0"


@cache
def _container_quota() -> int | None:
    """The CPUs that a cgroup (v2, then v1) allows. OpenMP runtimes do not look."""
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        try:
            words = " ".join(Path("/sys/fs/cgroup", name).read_text() for name in files).split()
            quota, period = map(int, words)
        except (OSError, ValueError):
            continue
        if quota > 0:
            return math.ceil(quota / period)
    return None


def thread_count(threads: int | None = None) -> int:
    """The threads for one call: `threads`, or what OpenMP, affinity and the container allow."""
    threads = None if threads is None else whole("threads", threads, 1)
    if not parallel.can_use_threads():
        return 1
    if threads is not None:
        return min(threads, 1024)
    allowed = parallel.max_threads()
    if "OMP_NUM_THREADS" in os.environ:
        return allowed
    return min(allowed, parallel.processors(), _container_quota() or allowed)


def get_include() -> str:
    """The folder to put on Cython's include path, for `from fastsandwich cimport ...`."""
    return str(Path(__file__).parent.parent)


def show_config() -> None:
    """Print which build of the kernels runs, and on how many threads."""
    from importlib.metadata import version

    print(f"fastsandwich {__version__}, NumPy {version('numpy')}, SciPy {version('scipy')}")
    print(f"instruction set: {kernels.INSTRUCTION_SET} (available: {', '.join(kernels.AVAILABLE)})")
    print(f"OpenMP: {'yes' if parallel.HAS_OPENMP else 'NO, built without it'}")
    print(f"threads: {thread_count()}")
