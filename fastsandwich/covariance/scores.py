"""Scores: a fitted model as the covariance estimators and the result see it."""

from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fastsandwich._types import Array, Floats
from fastsandwich.covariance.sums import EXPECTED_HESSIAN, FINAL, FINGERPRINT, Sums
from fastsandwich.covariance.sums import Order as Order
from fastsandwich.data.labels import Labels
from fastsandwich.errors import InputError
from fastsandwich.kernels.base.symmetric import inverse_root
from fastsandwich.kernels.fitting.observe import CHANGED, observe

if TYPE_CHECKING:
    from fastsandwich.covariance.base import Estimator, Meat


class Known(IntEnum):
    """How much is known of a model. Each step keeps what the earlier ones allow."""

    EQUATIONS = 0  # a matrix of scores: every plain sandwich
    LIKELIHOOD = 1  # that they are a likelihood's: model-based errors and OPG
    FAMILY = 2  # the compiled family that makes them: Hessians by row, and refits
    REGRESSION = 3  # that its predictors are a regression's: leverage


class Scores(Sums):
    """An estimator asks for sums, and reads `n`, `k`, `information` and `bread`.

    Whoever fits a model sets the attributes below. The last group of methods is for subclasses.
    """

    known = Known.REGRESSION
    information: Floats  # minus the summed Hessian
    bread: Floats  # its inverse
    dispersion: float = 1.0
    # How resampling repeats a fit that is more than Newton's method on `model`. It gets a frequency
    # for each row of scores, in place of any `freq_weights`, and returns the change in the working
    # parameters, perhaps with a mask of the user's free parameters that then have no estimate.
    # A refit that fails returns NaN, or raises ConvergenceError or InputError.
    refit: Callable[[Floats], Floats | tuple[Floats, Array]] | None = None
    # Many such refits at once, from sums by unit. Given each row's unit (-1 for none), their number
    # and any factor in the frequencies, it returns a map from rows of counts to rows of changes.
    # `refit` takes over where those are NaN.
    tabulate: Callable[[Array, int, Floats | None], Callable[[Floats], Floats]] | None = None
    transform: Floats | None = None  # for `refit`'s mask: the estimate's, if not in `model`
    # Where the user's parameters are not linear in the working ones: from rows of working changes
    # to those whose linear image is the true change in the user's.
    straighten: Callable[[Floats], Floats] | None = None
    # For given scores: the Hessians of some input rows, in the user's parameters.
    hessians: Callable[[Array], Floats] | None = None

    # Beyond the sums: single rows, and what needs a design.

    @property
    def has_design(self) -> bool:
        return self.known >= Known.FAMILY

    def observe(self, *names: str, rows: Any = None) -> list[Array]:
        """A mask of the rows in use, then each per-row quantity, zero for the other rows.

        `rows` picks and orders input rows. See `kernels.fitting.observe` for the names.
        """
        model = self.model
        if rows is not None:
            model = model.over(model.rows.take(np.ascontiguousarray(rows, np.int64)))
        root = self.leverage_root if "leverage" in names else None
        return observe(model, names, self.threads, root)

    @cached_property
    def expected_information(self) -> Floats:
        if self.model.family.canonical:
            return self.information
        return self.over_free(self.sweep(EXPECTED_HESSIAN).hessian)

    def require_design(self, purpose: str) -> None:
        """Refuse what scores alone do not define."""
        if self.known < Known.REGRESSION or self.model.family.predictors != 1:
            raise InputError(
                f"{purpose} needs the design and weights of a regression with one linear "
                "predictor; scores alone do not define it"
            )

    @cached_property
    def leverage_root(self) -> Floats:
        """Lower triangular R, over all the design's columns, with hat values W |R x|^2."""
        return self.root_of(self.expected_information)

    def root_of(self, information: Floats) -> Floats:
        k = self.model.k
        columns = np.flatnonzero(self.free[:k])
        block = information[: len(columns), : len(columns)]
        root = np.zeros((k + 3, k))  # the kernel reads four rows at a time
        root[np.ix_(columns, columns)] = inverse_root(block, self.threads)
        return root

    # Where streams, absorbed effects, mixed models and lattices differ.

    unit = "row"  # what one score belongs to

    def verify(self, order: Order | None = None) -> None:
        """The rows are read in place, so the caller may have changed them since the fit.

        The pass that checks them can make the sums of an `order` too.
        """
        order = Order(order.outer and self._outer is None, order.groupings) if order else Order()
        sweep = self.sweep(FINGERPRINT | FINAL * bool(order.outer or order.groupings), order)
        if sweep.fingerprint != self.fingerprint:
            raise InputError(CHANGED)
        self._keep(sweep, order)

    def permit(self, purpose: str) -> None:
        """Refuse a method of the result that these scores cannot serve."""

    def bind(self, estimator: "Estimator") -> "Estimator":
        """Another estimator, with its per-row arguments read like the fit's."""
        return estimator.bind(self.inputs)

    def by_row(self) -> "Scores":
        """The fitted model over the input rows, where the scores are those of larger units."""
        return self

    def amend(self, meat: "Meat") -> "Meat":
        """An estimator's answer under this model's conventions."""
        return meat

    def parameters_across(self, clusterings: Sequence[Labels]) -> int:
        """The k of a clustered factor, which leaves out absorbed effects nested in clusters."""
        return self.k
