"""A user's vectorised functions as weighted estimating equations with derivatives."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastsandwich import derivatives
from fastsandwich._types import Array, Floats
from fastsandwich.errors import InputError

Function = Callable[[Floats], Any]
CHEAP = 100_000  # cells, below which the most accurate derivatives are always affordable


@dataclass(frozen=True)
class Equations:
    """A `basis` is a matrix whose columns are steps of about one standard error."""

    psi: Function | None
    loglik: Function | None
    jacobian: Function | None
    weights: Floats  # of the rows in use
    used: Array | slice
    length: int

    def _call(self, function: Function, theta: Floats, shape: tuple[int, ...]) -> Floats:
        """The rows in use; NaN where the function refuses theta."""
        try:
            with np.errstate(all="ignore"):
                values = np.asarray(function(theta.copy()), dtype=float)
        except (ValueError, ArithmeticError):
            values = np.full((self.length, *shape), np.nan)
        return values.reshape(self.length, *shape)[self.used]

    def terms(self, theta: Floats) -> Floats:
        assert self.loglik is not None
        return self._call(self.loglik, theta, ())

    def total(self, rows: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return self.weights @ rows

    def _per_row(self, basis: Floats) -> Floats:
        """Steps of one observation's spread, which is the scale on which its terms bend."""
        return basis * math.sqrt(self.weights.sum())

    def rows(self, theta: Floats, basis: Floats | None, exact: bool = False) -> Floats:
        if self.psi is not None:
            return self._call(self.psi, theta, theta.shape)
        if basis is None:
            return derivatives.scores(self.terms, theta)
        steps = self._per_row(basis)
        if not exact and self.length * len(theta) > CHEAP:
            near = 1e-5 * steps
            gaps = [self.terms(theta + step) - self.terms(theta - step) for step in near.T]
            if np.isfinite(rows := np.array(gaps).T @ np.linalg.inv(2 * near)).all():
                return np.asarray(rows)
        along = derivatives.scores(lambda d: self.terms(theta + steps @ d), np.zeros(len(theta)))
        return np.asarray(along @ np.linalg.inv(steps))

    def slopes(self, theta: Floats, basis: Floats | None) -> Floats:
        """Minus the derivative of the summed equations along each column of the basis."""
        k = len(theta)
        if self.jacobian is not None:
            matrix = np.asarray(self.jacobian(theta.copy()), dtype=float)
            if matrix.size != k * k:
                raise InputError(f"the summed derivative must be ({k}, {k}); got {matrix.shape}")
            return np.asarray(-matrix.reshape(k, k) @ (np.eye(k) if basis is None else basis))
        if basis is None:
            if self.psi is None:
                return -derivatives.hessian(self.terms, theta, self.weights)
            return -derivatives.summed_jacobian(lambda t: self.rows(t, None), theta, self.weights)
        steps, origin = self._per_row(basis), np.zeros(k)
        if self.psi is None:
            bends = derivatives.hessian(
                lambda d: self.terms(theta + steps @ (8 * d)), origin, self.weights
            )  # the first step that it tries is then long enough for a second difference
            return np.asarray(-np.linalg.solve(basis.T, bends) / (64 * self.weights.sum()))
        if self.length * k > CHEAP and (quick := self._central(theta, basis)) is not None:
            return quick
        along = derivatives.summed_jacobian(
            lambda d: self.rows(theta + steps @ d, None), origin, self.weights
        )
        return -along / math.sqrt(self.weights.sum())

    def _central(self, theta: Floats, basis: Floats) -> Floats | None:
        """Central differences, if a longer step bears them out: a third of the calls."""
        steps = 4e-6 * self._per_row(basis)
        steps = np.column_stack([steps, 4 * steps.sum(axis=1)]).T
        ahead, behind = theta + steps, theta - steps
        drops = np.column_stack(
            [
                self.total(self.rows(back, None)) - self.total(self.rows(forth, None))
                for back, forth in zip(behind, ahead, strict=True)
            ]
        )
        try:
            taken = np.linalg.solve(basis, (ahead - behind).T)  # as rounding left them
            slopes = np.linalg.solve(taken[:, :-1].T, drops[:, :-1].T).T
            miss = np.linalg.solve(slopes, drops[:, -1]) - taken[:, -1]
        except np.linalg.LinAlgError:
            return None
        return slopes if np.abs(miss).max() < 5e-8 * np.linalg.norm(taken[:, -1]) else None

    def check(self, theta: Floats, basis: Floats) -> None:
        """Refuse derivatives that disagree with their function, as they would spoil the errors."""
        k = len(theta)
        steps = self._per_row(basis)
        line = steps @ np.sqrt(np.arange(1, k + 1) / k)

        def disagree(given: Floats, function: Callable[[Floats], Floats]) -> bool:
            found = derivatives.scores(lambda t: function(theta + t[0] * line), [0.0])[:, 0]
            return bool(np.abs(given - found).sum() > 1e-4 * np.abs(found).sum())

        if self.loglik and self.psi and disagree(self.rows(theta, None) @ line, self.terms):
            raise InputError("score does not agree with the numerical derivative of loglik")
        if self.jacobian:
            slopes = self.slopes(theta, np.eye(k))
            inverse = np.linalg.pinv(slopes @ steps)
            if disagree(
                -inverse @ slopes @ line,
                lambda point: inverse @ self.total(self.rows(point, basis)),
            ):
                raise InputError("the summed derivative does not agree with the numerical one")
