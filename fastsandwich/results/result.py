"""Result: what every single fit returns. Here are its tests and the methods that read rows."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from fastsandwich._types import Array, Floats
from fastsandwich.covariance import Estimator, resolve
from fastsandwich.covariance.scores import Scores
from fastsandwich.diagnostics import plot
from fastsandwich.diagnostics.verdict import Misspecification, misspecification
from fastsandwich.errors import InputError, listing
from fastsandwich.results import inference, observations, prediction, wild
from fastsandwich.results.covariance import Adjust, Covariance, covariance, model_based
from fastsandwich.results.estimate import Estimate
from fastsandwich.results.publishing import Publishing


class Result(Publishing):
    """Estimates with a covariance. Arrays are in coefficient order, and are the caller's to keep.

    A result reads the fit's data in place when a method needs them. Its pickle holds none.
    """

    def __init__(self, estimate: Estimate, covariance: Covariance, scores: Scores | None) -> None:
        self._estimate, self._covariance, self._scores = estimate, covariance, scores

    def __reduce__(self) -> tuple[Any, ...]:
        return Result, (self._estimate, self._covariance, None)

    def __copy__(self) -> "Result":
        return Result(self._estimate, self._covariance, self._scores)

    def __deepcopy__(self, memo: object) -> "Result":
        return self.__copy__()

    def _rows(self, purpose: str, verify: bool = True) -> Scores:
        """The fit's scores. A caller whose own pass checks the data need not `verify` them."""
        if self._scores is None:
            raise InputError(
                f"{purpose} needs the rows of the fit, which a pickled result does not hold; "
                "call it before pickling, or fit again"
            )
        self._scores.permit(purpose)
        if verify:
            self._scores.verify()
        return self._scores

    def with_vcov(
        self, vcov: str | Estimator, *, adjust: Adjust = None, df: float | None = None
    ) -> "Result":
        """The same fit with another covariance. Labels have the original data's length.

        `adjust` replaces the small-sample factor, and `df` the degrees of freedom. With
        clusters, `adjust` may be a function of their number, which multiway applies to each term.
        """
        estimator, scores = resolve(vcov), self._rows("with_vcov", verify=False)
        bound = scores.bind(estimator)
        scores.verify(bound.order())
        return Result(self._estimate, covariance(self._estimate, scores, bound, adjust, df), scores)

    def _degrees(self, contrasts: Floats, joint: bool) -> Floats:
        found = self._covariance
        if not found.df_by_contrast:
            return np.full(1 if joint else len(contrasts), found.df.min())
        scores = self._rows(f"finding a new contrast's {found.meat.name} degrees of freedom")
        assert found.estimator is not None
        return found.estimator.degrees(scores, contrasts, joint)

    def wald(self, hypothesis: Any, value: Any = 0) -> inference.WaldTest:
        """Test linear restrictions jointly, with this result's covariance.

        `hypothesis` is a name or a list of names, equations such as "x0 = 2*x1, x2 = 0", or a
        matrix R for R params = `value`. Under CR2, a joint test is the HTZ approximation.
        """
        return inference.wald(self._estimate, self._covariance, self._degrees, hypothesis, value)

    def delta(self, function: Callable[[Floats], Any]) -> inference.Delta:
        """The value and errors of a smooth function, of any shape, of the array `params`."""
        return inference.delta(self._estimate, self._covariance, self._degrees, function)

    def wild_test(
        self,
        name: Any,
        value: float = 0,
        draws: int = 9999,
        weights: str = "rademacher",
        seed: int | np.random.Generator | None = None,
        *,
        interval: float | None = None,
    ) -> wild.WildTest:
        """Test that a coefficient, or one linear combination, is `value`, by the wild bootstrap.

        Least squares gets the restricted wild cluster bootstrap and other families the score
        bootstrap, over this result's clusters, or its rows under an HC covariance. `weights` is
        "rademacher" or "webb". If they have at most `draws` patterns, each is used once.
        With a level as `interval`, it also finds the values that the test does not reject.
        """
        scores = self._rows("wild_test", verify=False)
        return wild.wild_test(
            self._estimate, self._covariance, scores, name, value, draws, weights, seed, interval
        )

    def predict(
        self,
        new: Any = None,
        *,
        offset: Any = None,
        absorb: Any = None,
        scale: str = "response",
        interval: float | None = None,
    ) -> Floats:
        """The fitted mean, or with `scale="link"` the linear predictor, of new rows or the fit's.

        `new` is like X; a frame's columns are found by name. It needs an `offset` if the fit had
        one, and the labels of absorbed factors, as columns or as `absorb`. A row with a missing
        value, or that the fit does not determine, gives NaN. With a level as `interval`, a last
        axis holds the prediction and its lower and upper bounds.
        """
        scores = None
        if new is None:
            scores = self._rows("predict() without new data", verify=False).by_row()
        return prediction.predict(
            self._estimate,
            self._covariance,
            self._degrees,
            scores,
            new,
            offset,
            absorb,
            scale,
            interval,
        )

    @property
    def rows(self) -> Array:
        """The positions of the input rows that were used."""
        return np.flatnonzero(observations.in_use(self._rows("rows", verify=False).by_row())[0])

    def scores(self) -> Floats:
        """Each row's score, shape (rows, k): weighted, without dispersion, for one copy of it."""
        scores = self._rows("scores()", verify=False)
        return observations.in_use(scores, "scores", basis=self._estimate.inverse)[1]

    def hessians(self, rows: Any = None) -> Floats:
        """The scores' derivatives, shape (rows, k, k). `rows` indexes the rows in use."""
        return observations.hessians(self._estimate, self._rows("hessians()", verify=False), rows)

    def residuals(self, kind: str = "response") -> Floats:
        """y less its fitted mean (as proportions, with trials), or "pearson" residuals."""
        scores = self._rows("residuals()", verify=False).by_row()
        return observations.residuals(self._estimate, scores, kind)

    def leverage(self) -> Floats:
        """Hat values under the expected weights, for one copy of each row."""
        scores = self._rows("leverage()")
        scores.require_design("leverage")
        return observations.in_use(scores, "leverage")[1]

    def misspecification(self, level: float = 0.95) -> Misspecification:
        """How far off the model-based errors are, a test of the model, and Takeuchi's criterion.

        It prints as a short verdict. A result with model-based errors is compared with HC1.
        """
        if self._scores is not None:
            self._scores.verify()
        return misspecification(self._estimate, self._covariance, self._scores, level)

    def plot(self, terms: str | Sequence[str] | None = None, *, level: float = 0.95) -> Any:
        """A matplotlib figure of robust and model-based intervals: of `terms`, or the first 60."""
        names, title, results = self.names, self._estimate.title, [self]
        terms = [terms] if isinstance(terms, str) else terms
        if terms is None and len(names) > plot.MOST_TERMS:
            title += f", the first {plot.MOST_TERMS} of {len(names):,} terms"
        terms = names[: plot.MOST_TERMS] if terms is None else list(terms)
        if not terms or not set(terms) <= set(names):
            raise InputError(f"terms must be among {listing(names)}; got {terms!r}")
        if self.estimator != "model" and not np.isnan(self.model_se).all():
            results.insert(0, Result(self._estimate, model_based(self._estimate), None))
        elif self.estimator == "model" and self._scores is not None:
            with suppress(InputError):  # some models have no robust errors
                results.append(self.with_vcov("HC1"))
        shown = [names.index(term) for term in terms]
        intervals = {result.estimator: result.conf_int(level)[shown] for result in results}
        return plot.draw(title, terms, self.params[shown], intervals, level)


def assemble(estimate: Estimate, scores: Scores, estimator: Estimator) -> Result:
    """The last step of every fit: its result under a bound estimator."""
    return Result(estimate, covariance(estimate, scores, estimator), scores)
