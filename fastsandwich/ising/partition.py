"""log Z and its derivatives: Kaufman's formula where it holds, and transfer matrices elsewhere."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastsandwich._types import Array, Floats
from fastsandwich.arguments import real, reals, whole
from fastsandwich.config import thread_count
from fastsandwich.errors import InputError
from fastsandwich.ising.lattice import edge_count, is_periodic, side
from fastsandwich.kernels.ising import kaufman, transfer

MAX_WIDTH = {False: 24, True: 16}  # of a transfer matrix, by whether it is periodic
MAX_CONFLICT = 75  # (width + 1) |beta| beyond which the weights of competing states underflow


def log_z(
    rows: int,
    cols: int,
    beta: ArrayLike,
    field: float = 0,
    boundary: str = "periodic",
    derivative: int = 0,
    strip: int | None = None,
    *,
    threads: int | None = None,
) -> Any:
    """The log normalising constant of a lattice, or its first or second derivative in beta.

    Args:
        rows, cols: the sides, from 1 to 10⁶. With a field or a free boundary the shorter side, or
            `strip`, is limited to 24 (free) or 16 (periodic).
        beta: the coupling between neighbours; a number, or an array whose shape the result takes.
        field: the weight of the sum of the spins.
        boundary: "periodic" for a torus, or "free".
        derivative: 1 gives the mean of the edge sum, and 2 its variance.
        strip: k for the reduced-dependence approximation from strips of k and k - 1 rows.
        threads: the most threads to use.
    """
    rows, cols = side("rows", rows), side("cols", cols)
    field, periodic = real("field", field), is_periodic(boundary)
    derivative = whole("derivative", derivative, 0, 2)
    strip = rows if strip is None else whole("strip", strip, 2, rows)
    if isinstance(beta, float) and periodic and not field and strip == rows and threads is None:
        return kaufman.log_z_at(rows, cols, real("beta", beta))[derivative]

    betas, workers = reals("beta", beta), thread_count(threads)

    def exact(height: int) -> Floats:
        return jets(height, cols, betas.ravel(), field, periodic, derivative + 1, workers)

    return by_strips(exact, rows, strip)[:, derivative].reshape(betas.shape)[()]


def by_strips(exact: Callable[[int], Floats], rows: int, strip: int) -> Floats:
    """The reduced-dependence approximation (Friel et al. 2009), from a function of the height."""
    wide = exact(strip)
    return wide if strip == rows else wide + (rows - strip) * (wide - exact(strip - 1))


def jets(
    rows: int, cols: int, beta: Floats, field: float, periodic: bool, count: int, threads: int
) -> Floats:
    """For each beta, at least `count` of: log Z and its derivatives in β, ββ, α, αβ and αα.

    α is the field. `count` is 1, 2, 3 or 6.
    """
    if periodic and not field and count <= 3:
        out = np.empty((beta.size, 3))
        kaufman.log_z(rows, cols, beta, out, threads)
        return out

    width, length = sorted((rows, cols))
    _check_limits(width, beta, field, periodic)
    pinned, repeats = _column_classes(width) if periodic else (np.zeros(1, np.intp), np.ones(1))
    out = np.empty((beta.size, 6))
    chunk = 1 + 10**6 // pinned.size
    for start in range(0, beta.size, chunk):
        part = slice(start, start + chunk)
        each = transfer.cumulants(
            width, length, beta[part], field, pinned, periodic, count, threads
        )
        out[part] = _mixture(each, repeats) if periodic else each[:, 0]

    # The kernel counts broken edges and opposed spins, and each lowers its sum by two.
    edges, sites = edge_count(rows, cols, periodic), rows * cols
    along, up = np.where(beta < 0, -1, 1), -1 if field < 0 else 1
    out[:, 0] += np.abs(beta) * edges + abs(field) * sites
    out[:, 1] = along * (edges - 2 * out[:, 1])
    out[:, 2] = 4 * np.maximum(out[:, 2], 0)
    out[:, 3] = up * (sites - 2 * out[:, 3])
    out[:, 4] *= 4 * along * up
    out[:, 5] *= 4
    return out


def _check_limits(width: int, beta: Floats, field: float, periodic: bool) -> None:
    if width > MAX_WIDTH[periodic]:
        kind = "a torus with a field" if periodic else "a free boundary"
        raise InputError(
            f"{kind} needs a transfer matrix, whose width is limited to {MAX_WIDTH[periodic]}; got "
            f"{width}. Approximate by narrower strips (strip=k in log_z, method=k in fit), or fit "
            'with method="pseudo". Only a torus without a field is exact at every size.'
        )
    opposing = -beta.min(initial=0)
    if (width + 1) * (opposing if periodic else min(opposing, abs(field))) > MAX_CONFLICT:
        raise InputError(
            f"with this field, a transfer matrix of width {width} underflows below beta = "
            f"{-MAX_CONFLICT / (width + 1):.4g}; got {-opposing:g}. Only ground states matter "
            "there, so scale beta and the field down together."
        )


@cache
def _column_classes(width: int) -> tuple[Array, Array]:
    """One state from each class under rotation and reflection, and the size of each class."""
    states = np.arange(1 << width)
    mirrored = sum((states >> bit & 1) << (width - 1 - bit) for bit in range(width))
    least = states
    for ring in (states, mirrored):
        for turn in range(width):
            least = np.minimum(least, (ring >> turn | ring << (width - turn)) & ((1 << width) - 1))
    pinned, repeats = np.unique(least, return_counts=True)
    return pinned.astype(np.intp), repeats


def _mixture(parts: Floats, repeats: Array) -> Floats:
    """Cumulants of a mixture over axis 1, by the law of total covariance."""
    peak = parts[..., 0].max(axis=1)
    weights = repeats * np.exp(parts[..., 0] - peak[:, None])
    total = weights.sum(axis=1)
    weights /= total[:, None]
    out: Floats = np.einsum("bp,bpc->bc", weights, parts[..., 1:])
    out = np.column_stack([peak + np.log(total), out])
    edges, spins = parts[..., 1] - out[:, [1]], parts[..., 3] - out[:, [3]]
    for column, product in ((2, edges * edges), (4, edges * spins), (5, spins * spins)):
        out[:, column] += (weights * product).sum(axis=1)
    return out
