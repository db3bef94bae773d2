"""Draws from the Ising model by Swendsen and Wang's cluster algorithm."""

import math
from typing import Any

import numpy as np

from fastsandwich._types import Array
from fastsandwich.arguments import generator, real, whole
from fastsandwich.config import thread_count
from fastsandwich.errors import InputError
from fastsandwich.ising.lattice import BETA_C, decay_rate, is_periodic, side
from fastsandwich.kernels.ising import swendsen_wang

MAX_SPINS = 10**8
MAX_LOCAL_UPDATES = 10**10  # about three minutes
STREAMS = 64  # that a stack's lattices share, whatever the number of threads


def sample(
    rows: int,
    cols: int,
    beta: float,
    field: float = 0,
    boundary: str = "periodic",
    seed: Any = None,
    *,
    size: int | None = None,
    sweeps: int | None = None,
    threads: int | None = None,
) -> Array:
    """Draw a lattice of ±1 spins.

    Args:
        rows, cols, beta, field, boundary: the model, as in `log_z`.
        seed: anything that `numpy.random.default_rng` takes; a generator is advanced.
        size: a number of independent lattices, for a (size, rows, cols) stack.
        sweeps: the cluster sweeps from an ordered start. The default reaches equilibrium.
        threads: the most threads to use for a stack. The draws do not depend on it.
    """
    rows, cols, periodic = side("rows", rows), side("cols", cols), is_periodic(boundary)
    beta, field, workers = real("beta", beta), real("field", field), thread_count(threads)
    count = 1 if size is None else whole("size", size, 1, MAX_SPINS)
    if count * rows * cols > MAX_SPINS:
        raise InputError(f"one call draws at most {MAX_SPINS:,} spins; got {count * rows * cols:,}")
    # Clusters follow the order of a ferromagnet, and of an antiferromagnet that nothing opposes.
    frustrated = periodic and (rows % 2 == 1 or cols % 2 == 1)
    local = beta < 0 and (field != 0 or frustrated)
    if sweeps is None:
        sweeps = _cluster_sweeps(max(rows, cols), beta)
        sweeps += _local_sweeps(rows, cols, beta, field, frustrated) if local else 0
    sweeps = whole("sweeps", sweeps, 1, 10**12)

    rng = generator(seed)
    streams = [rng.bit_generator]
    if count > 1:
        kind: Any = type(rng.bit_generator)
        streams = [kind(words) for words in rng.integers(2**63, size=(min(count, STREAMS), 2))]

    spins = np.full((count, rows, cols), -1 if field < 0 else 1, np.int8)
    if beta < 0 and abs(field) < -4 * beta:
        spins[:, 1::2] *= -1
        spins[:, :, 1::2] *= -1
    with streams[0].lock:
        swendsen_wang.sweep(spins, beta, field, periodic, sweeps, local, streams, workers)
    if local and periodic:
        # A domain wall takes long to wander round the torus, and every position is equally likely.
        for lattice, shift in zip(spins, rng.integers((rows, cols), size=(count, 2)), strict=True):
            lattice[:] = np.roll(lattice, shift, (0, 1))
    return (spins[0] if size is None else spins).astype(np.int64)


def _length(span: int, rate: float) -> float:
    """The distance over which spins must settle: a few correlation lengths, or the whole side."""
    return span if rate * span < 4 else max(4 / rate, 1)


def _cluster_sweeps(span: int, beta: float) -> int:
    """At the critical point the start's bias falls by e in about log2(side) sweeps."""
    length = _length(span, float(decay_rate(beta)))
    return math.ceil(20 + 2 * math.log2(span) + 2 * math.log2(length) ** 2)


def _local_sweeps(rows: int, cols: int, beta: float, field: float, frustrated: bool) -> int:
    """Single-site updates spread by diffusion, so they need the square of the length."""
    # The distance from Müller-Hartmann and Zittartz's critical line, cosh(field) = sinh(2 beta)**2.
    order = math.log(math.sinh(min(-2 * beta, 700)))
    distance = order - (float(np.logaddexp(field, -field)) - math.log(2)) / 2
    rate = abs(distance) - (0.03 if -beta > BETA_C else 0)  # the line is not exact
    length = _length(max(rows, cols), 0 if frustrated and distance > 0 else rate)
    sweeps = 50 + math.ceil(length**2)
    if sweeps * rows * cols > MAX_LOCAL_UPDATES:
        raise InputError(
            f"with a field or an odd torus, beta = {beta:g} needs about {sweeps:,} sweeps to reach "
            f"equilibrium, beyond the limit of {MAX_LOCAL_UPDATES:.0e} spin updates. Use a smaller "
            "lattice, or choose a number with sweeps=."
        )
    return sweeps
