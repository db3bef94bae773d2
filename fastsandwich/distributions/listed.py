"""What the distributions with a kernel have in common."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastsandwich._types import Array, Floats
from fastsandwich.distributions.distribution import Chart, Distribution
from fastsandwich.distributions.sample import Sample
from fastsandwich.kernels.data.rows import Rows
from fastsandwich.kernels.families.family import Family
from fastsandwich.kernels.fitting.model import Model
from fastsandwich.kernels.fitting.observe import observe


class Listed(Distribution):
    """A distribution with a kernel. `moments` and `match` are inverses of each other."""

    kernel: Callable[..., Family]
    scipy_name: str
    exact = True  # `start` is the maximum
    trials: int | None = None

    def family(self, centre: float = 0, spread: float = 1) -> Family:
        return self.kernel(centre, spread)

    def arguments(self, *params: float) -> tuple[float, ...]:
        """SciPy's shapes, loc and scale."""
        return params

    def frozen(self, params: Floats) -> Any:
        from scipy import stats

        return getattr(stats, self.scipy_name)(*self.arguments(*params))

    def admissible(self, method: str) -> tuple[tuple[float, float], str]:
        kernel = self.family()
        if method == "mle" and kernel.low > 0:  # the log density is infinite at an end
            return (kernel.low, kernel.high), "be positive" + " and below 1" * (kernel.high < 1)
        return super().admissible(method)

    def moments(self, *params: Any) -> tuple[Any, ...]:
        """The mean and, for two parameters, the variance. Parameters may be complex."""
        raise NotImplementedError

    def match(self, mean: float, variance: float) -> tuple[float, ...]:
        """The parameters with this mean and, if there are two, this variance."""
        raise NotImplementedError

    def start(self, sample: Sample) -> Floats:
        if len(self.names) > 1:
            self.check_spread(sample.values)
        return np.array(self.match(*sample.values[:2]))

    def at_limit(self, params: Floats) -> Array:
        """Which parameters, along the last axis, stand for an infinite one."""
        return np.zeros(params.shape[:-1], bool)

    def better_start(self, sample: Sample, mean_loglik: float) -> Floats | None:
        """Parameters known to beat a local maximum with this log-likelihood, if there are any."""
        return None

    def _observe(self, chart: Chart, eta: Floats, x: Floats, names: list[str]) -> list[Floats]:
        vectors = {"y": np.ascontiguousarray(x)}
        if self.trials:
            vectors["trials"] = np.full(len(x), float(self.trials))
        model = Model(Rows([], vectors, len(x)), self.family(chart.centre, chart.spread), True)
        model.array("params")[:] = eta
        return observe(model, names, 1)[1:]

    def terms(self, chart: Chart, eta: Floats, x: Floats) -> tuple[Floats, Floats, Floats]:
        loglik, u, h = self._observe(chart, eta, x, ["loglik", "u", "h"])
        return loglik, u, _unpack(h, len(eta))

    def information(self, chart: Chart) -> Floats:
        """Fisher's information in the coordinates, at their origin."""
        (expected,) = self._observe(chart, chart.origin, np.array([0.5]), ["expected"])
        return _unpack(expected, len(self.names))[0, :, :]


def _unpack(triangles: Floats, k: int) -> Floats:
    """(n, k, k) symmetric matrices from the kernels' lower triangles."""
    a, b = np.indices((k, k))
    return triangles[:, np.maximum(a, b) * (np.maximum(a, b) + 1) // 2 + np.minimum(a, b)]
