"""A root of estimating equations, or the maximum of their log-likelihood.

Calls of the user's function are the cost, so steps use Broyden's update and derivatives are
recomputed only when a step fails, and at the end. Everything is measured in a basis of standard
errors, so the parameters' units and correlations do not matter.
"""

from dataclasses import replace
from typing import NoReturn

import numpy as np

from fastsandwich._types import Floats
from fastsandwich.custom.equations import Equations
from fastsandwich.errors import ConvergenceError


def _root(matrix: Floats, power: float) -> Floats:
    """R with R R' the power (1 or -1) of a symmetric matrix, its eigenvalues made positive."""
    scale = np.sqrt(np.abs(matrix.diagonal()))
    scale[scale == 0] = 1
    values, vectors = np.linalg.eigh(matrix / scale / scale[:, None])
    root: Floats = (
        scale[:, None] ** power * vectors * np.maximum(np.abs(values), 1e-12) ** (power / 2)
    )
    return root


def _invert(matrix: Floats) -> Floats:
    """A pseudo-inverse that the units of the equations cannot make singular."""
    scale = np.abs(matrix).max(axis=1)
    scale[scale == 0] = 1
    rows = matrix / scale[:, None]
    columns = np.abs(rows).max(axis=0)
    columns[columns == 0] = 1
    inverse: Floats = np.linalg.pinv(rows / columns, 1e-13) / scale / columns[:, None]
    return inverse


class Solver:
    """After `solve`, `slopes` is minus the Jacobian times `basis`, and `rows` are the equations."""

    def __init__(self, equations: Equations, start: Floats, names: list[str]) -> None:
        self.equations, self.theta, self.names = equations, start, names
        self.maximising = equations.loglik is not None
        self.rows = equations.rows(start, None)
        self.total = equations.total(self.rows)
        self.loglik, self.slack = self._objective(start)
        self.scaled = self.fresh = False
        self.basis = self.slopes = np.eye(len(start))
        # For a likelihood the scores' outer product is near the information, and costs no calls.
        outer = self._outer(self.rows)
        if equations.jacobian is None and np.isfinite(outer).all() and outer.diagonal().all():
            self.basis, self.scaled = _root(outer, -1), self.maximising
            self.slopes = outer @ self.basis
        else:
            self.refresh()

    def _outer(self, rows: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return np.asarray(rows.T @ (self.equations.weights[:, None] * rows))

    def _objective(self, theta: Floats) -> tuple[float, float]:
        """The log-likelihood, and how much of it rounding may change."""
        if not self.maximising:
            return 0, 0
        terms = self.equations.terms(theta)
        return float(self.equations.total(terms)), 1e-12 * float(
            self.equations.total(np.abs(terms))
        )

    def _rebase(self) -> Floats:
        """Bring the basis up to date, and return the change."""
        if self.maximising:
            change = _root(self.basis.T @ self.slopes, -1)
        else:
            spread = self._outer(self.rows @ _invert(self.slopes).T)
            # An equation with no noise leaves the spread singular; the basis must not be.
            variances = (self.basis @ spread * self.basis).sum(axis=1)
            floor = _invert(self.basis) * np.sqrt(1e-8 * np.abs(variances) + 1e-16 * self.theta**2)
            change = _root(spread + floor @ floor.T, 1)
        self.basis, self.slopes = self.basis @ change, self.slopes @ change
        return change

    def refresh(self) -> None:
        """Compute the derivatives here."""
        if not self.scaled:
            self.basis = np.eye(len(self.theta))
        elif self.equations.jacobian is None and not self.fresh and not self.maximising:
            self._rebase()
        basis = self.basis if self.scaled else None
        self.slopes = self.equations.slopes(self.theta, basis)
        if not np.isfinite(self.slopes).all():
            self.fail("the derivatives are not finite")
        change = self._rebase()
        if self.equations.jacobian is not None and self._rounding() > 1e-8:
            self.equations, self.scaled = replace(self.equations, jacobian=None), False
        # Differences are accurate only along a basis that was about right.
        self.trusted = self.equations.jacobian is not None or (
            self.scaled and np.abs(np.log(np.linalg.svd(change)[1] + 1e-300)).max() < 2
        )
        self.fresh = self.scaled = True
        if self.equations.psi is None and not self.trusted:  # the scores are differences too
            rows = self.equations.rows(self.theta, self.basis)
            if np.isfinite(total := self.equations.total(rows)).all():
                self.rows, self.total = rows, total

    def _rounding(self) -> float:
        """What a supplied matrix's last digits do to its inverse: much, for uncentred columns."""
        given = np.abs(self.slopes @ _invert(self.basis))
        return 1e-16 * float((np.abs(_invert(self.slopes)) @ given @ np.abs(self.basis)).max())

    def step(self, total: Floats) -> Floats:
        if self.maximising and self.fresh:  # the basis whitens the information, made positive
            return self.basis.T @ total
        return _invert(self.slopes) @ total

    def _search(self, step: Floats) -> bool:
        """Move along `step`. Without a likelihood, progress is a shorter next step (Deuflhard)."""
        size = np.linalg.norm(step)
        tries = 50 + int(np.log2(1 + min(float(size), 1e300))) if self.fresh and size > 1e-4 else 1
        for halvings in range(tries):
            taken = step * 0.5**halvings
            theta = self.theta + self.basis @ taken
            loglik, slack = self._objective(theta)
            if not loglik >= self.loglik - self.slack:
                continue
            rows = self.equations.rows(theta, self.basis)
            total = self.equations.total(rows)
            if not np.isfinite(total).all():
                continue
            goal = 1 - 0.1 * 0.5**halvings if self.fresh else 0.75
            if loglik > self.loglik + self.slack or np.linalg.norm(self.step(total)) < goal * size:
                miss = self.total - total - self.slopes @ taken
                self.slopes = self.slopes + np.outer(miss, taken) / (taken @ taken)
                self.theta, self.rows, self.total = theta, rows, total
                self.loglik, self.slack, self.fresh, self.scaled = loglik, slack, False, True
                return True
        return False

    def solve(self) -> None:
        try:
            with np.errstate(all="ignore"):
                self._iterate()
        except np.linalg.LinAlgError:
            self.fail("the derivatives are singular")

    def _iterate(self) -> None:
        stale = repeats = 0
        for _ in range(500):
            step = self.step(self.total)
            size = np.linalg.norm(step)
            if size > (1e-7 if self.fresh else 3e-8) and self._search(step):
                stale += 1
                if stale < 10 + len(step) and self.equations.jacobian is None:
                    continue
            elif self.fresh and (self.trusted or repeats > 2):
                if size > 1e-4:
                    self.fail("no step improves the fit", step)
                self._check_isolated(step)
                self.estimate = self.theta + self.basis @ step
                return
            repeats, stale = repeats + 1 if self.fresh else 0, 0
            self.refresh()
        self.fail("it was still moving after 500 steps", step)

    def _check_isolated(self, step: Floats) -> None:
        """A small step is not enough: a likelihood that levels off has those too."""
        inverse = _invert(self.slopes)
        gap = np.eye(len(step)) - inverse @ self.slopes
        if np.abs(gap).max() > 1e-3:
            self.fail("the equations are flat", gap[:, np.abs(gap).max(axis=0).argmax()])
        if self.maximising:
            values, vectors = np.linalg.eigh(self.basis.T @ self.slopes)
            if values[0] < 0.5:
                self.fail("the log-likelihood is flat or has a saddle", vectors[:, 0])
        probe = step / (np.linalg.norm(step) or np.inf) + 0.3 / np.sqrt(len(step))
        probe *= 1e-3 / np.linalg.norm(probe)
        behind, ahead = (
            self.equations.total(self.equations.rows(self.theta + self.basis @ side, self.basis))
            for side in (-probe, probe)
        )
        miss = inverse @ (behind - ahead) / 2 - probe
        if not np.linalg.norm(miss) < 2e-4:
            self.fail("the fit levels off or meets a boundary", np.nan_to_num(miss, nan=1))

    def fail(self, reason: str, direction: Floats | None = None) -> NoReturn:
        if direction is not None:
            share = np.abs(self.basis @ direction) / np.linalg.norm(self.basis, axis=1)
            reason += f" along {', '.join(np.compress(share >= 0.3 * share.max(), self.names))}"
        raise ConvergenceError(
            f"the fit did not converge: {reason}, at {self.theta.tolist()}. The parameters may "
            "not be identified or have no finite estimate, or may need a better start"
        )
