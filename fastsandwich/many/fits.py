"""Fits: what `fit_many` returns."""

import math
from collections import Counter
from typing import Any

import numpy as np

from fastsandwich._types import Array, Floats
from fastsandwich.errors import optional
from fastsandwich.families import Family
from fastsandwich.kernels.fitting.many import TOTALS
from fastsandwich.results.publishing import coefficient_table
from fastsandwich.results.student import critical_value, two_sided_p

_SHOWN = 20  # fits in a summary


class Fits:
    """Many regressions. Each array has a row per fit, in the order of `keys`.

    Attributes
    ----------
    keys, names
        The fits' labels or positions, and the coefficients' names.
    params, se, model_se, df
        Shape (fits, k); NaN for what does not exist.
    status
        "ok", or why the fit failed or lacks some estimate.
    nobs
        The observations in use; 0 for a fit that failed.
    estimator
        The covariance estimator's name.
    """

    def __init__(self, family: Family, estimator: str, keys: Array, names: list[str]) -> None:
        self.family, self.estimator, self.keys, self.names = family, estimator, keys, names
        self.params, self.se, self.model_se, self.df = np.full((4, len(keys), len(names)), np.nan)
        self.status = np.full(len(keys), "ok", dtype=object)
        self.nobs = np.zeros(len(keys), np.int64)
        self.totals = np.zeros(len(keys), TOTALS)
        self.extras: dict[str, Floats] = {}

    def __len__(self) -> int:
        return len(self.keys)

    def __getattr__(self, name: str) -> Any:
        """What only some families have, such as a negative binomial's `theta`."""
        if "extras" in vars(self) and name in (extras := self.extras | self.family.extras()):
            return extras[name]
        raise AttributeError(f"these fits have no attribute {name!r}")

    @property
    def loglik(self) -> Floats:
        """Each fit's log-likelihood with every constant; NaN where there is none."""
        fields = self.totals.dtype.names or ()
        return np.array(
            [
                self.family.loglik(dict(zip(fields, totals, strict=True))) if n else math.nan
                for totals, n in zip(self.totals.tolist(), self.nobs, strict=True)
            ]
        )

    @property
    def statistics(self) -> Floats:
        """Estimates over their errors."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray(self.params / self.se)

    @property
    def pvalues(self) -> Floats:
        """Two-sided p-values for a true value of zero."""
        return two_sided_p(self.statistics, self.df)

    def conf_int(self, level: float = 0.95) -> Floats:
        """Confidence intervals, shape (fits, k, 2)."""
        degrees, position = np.unique(self.df[:, 0], return_inverse=True)
        half = critical_value(level, degrees)[position, None] * self.se
        return np.stack([self.params - half, self.params + half], axis=-1)

    def to_frame(self, level: float = 0.95) -> Any:
        """A tidy pandas frame, with a row for each fit and term."""
        k, columns = len(self.names), coefficient_table(self, level)
        by_fit = {**self.extras, "nobs": self.nobs, "status": self.status}
        return optional("pandas", "tables").DataFrame(
            {
                "key": self.keys.repeat(k),
                "term": self.names * len(self),
                **{name: values.ravel() for name, values in columns.items()},
                **{name: values.repeat(k) for name, values in by_fit.items()},
            }
        )

    def to_dict(self, level: float = 0.95) -> dict[str, Any]:
        """The fits as plain lists, numbers and strings."""
        by_fit = {"nobs": self.nobs, "loglik": self.loglik, **self.extras}
        by_fit |= coefficient_table(self, level)
        columns = {name: values.tolist() for name, values in by_fit.items()}
        keys = self.keys.astype(str) if self.keys.dtype.kind in "mM" else self.keys
        return {
            "model": self.family.title,
            "estimator": self.estimator,
            "keys": [key if isinstance(key, int | float) else str(key) for key in keys.tolist()],
            "status": self.status.tolist(),
            "names": list(self.names),
            "params": columns.pop("estimate"),
            "pvalues": columns.pop("pvalue"),
            **columns,
            "level": level,
        }

    def summary(self, most: int | None = None) -> str:
        """A line for each fit, or for the first `most`, with its estimates and their errors."""
        table = [["key", "n", *self.names, "status"]]
        for i in range(len(self))[:most]:
            pairs = zip(self.params[i], self.se[i], strict=True)
            cells = [f"{value:.4g} ({se:.3g})" if value == value else "NaN" for value, se in pairs]
            table.append([str(self.keys[i]), f"{self.nobs[i]:,}", *cells, self.status[i]])
        first, *widths, _ = (max(map(len, column)) for column in zip(*table, strict=True))
        lines = [
            "  ".join([key.ljust(first), *map(str.rjust, cells, widths), status])
            for key, *cells, status in table
        ]
        counts = ", ".join(f"{n:,} {status}" for status, n in Counter(self.status).most_common())
        heading = [self.family.title, f"{len(self):,} fits: {counts}"]
        rest = [f"... and {left:,} more"] if (left := len(self) - len(lines) + 1) else []
        errors = f"Estimates, with {self.estimator} standard errors in brackets"
        return "\n".join([*heading, errors, "", lines[0], "-" * len(lines[0]), *lines[1:], *rest])

    def __repr__(self) -> str:
        return self.summary(_SHOWN)
