"""Newton's method for a mean log-likelihood that Python computes: an integral, or SciPy's."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastsandwich._types import Floats
from fastsandwich.distributions.distribution import Chart, Distribution


class Means(NamedTuple):
    """At one point of a chart."""

    loglik: float
    score: Floats
    information: Floats  # minus the Hessian
    rest: Any  # whatever else the caller wants at the maximum

    def finite(self) -> bool:
        return math.isfinite(self.loglik + self.score.sum() + self.information.sum())

    def newton(self, flattest: int = 0) -> tuple[Floats, Floats]:
        """A step that ignores some of the `flattest` directions, and the relative curvatures."""
        scale = np.sqrt(np.abs(self.information.diagonal())) + 1e-150
        curvatures, axes = np.linalg.eigh(self.information / scale / scale[:, None])
        # Taking each curvature as positive makes the step go uphill.
        along = (self.score / scale) @ axes / np.maximum(np.abs(curvatures), 1e-13)
        return axes[:, flattest:] @ along[flattest:] / scale, curvatures


def ascend(
    family: Distribution, chart: Chart, means: Callable[[Floats], Means], eta: Floats, at: Means
) -> tuple[Floats, Means, bool]:
    """Climb from `eta`, where the means are `at`. Says whether it ends at an isolated maximum."""
    previous = math.inf
    for _ in range(60 if at.finite() else 0):
        step, curvatures = at.newton()
        size = np.abs(step).max()
        # The length of the step in one observation's standard errors.
        length = math.sqrt(abs(step @ at.score))
        if length < 30 * family.precision or previous / 2 < length < 1e-6:  # rounding is reached
            # Towards a boundary the likelihood flattens, but the steps stay long.
            least = at.information.diagonal()[chart.logged].min(initial=1)
            if min(curvatures[0], 10 * least) < 100 * family.precision or size > 1e-3:
                break
            return eta + step, at, True
        previous, step = length, step / max(1, size / 3)
        for _ in range(12):
            trial = means(reached := eta + step)
            if trial.finite() and abs(curvatures[0]) < 1e-3 and length > 1e-5:
                # A narrow ridge bends away from any straight step; return to its crest.
                crest = means(across := reached + np.clip(trial.newton(1)[0], -3, 3))
                if crest.finite() and crest.loglik > trial.loglik:
                    reached, trial = across, crest
            if trial.finite() and trial.loglik >= at.loglik - 1e-8 * (1 + abs(at.loglik)):
                break
            step /= 3
        else:
            break
        eta, at = reached, trial
        if np.abs(eta - chart.origin)[chart.logged].max(initial=0) > 40:
            break
    return eta, at, False
