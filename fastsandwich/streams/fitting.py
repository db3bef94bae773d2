"""Newton's method on a stream. The solver is the one for arrays; here a Python loop feeds it."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fastsandwich import engine
from fastsandwich.covariance import Estimator
from fastsandwich.covariance.scores import Order
from fastsandwich.data.columns import Columns, Reader
from fastsandwich.data.design import coefficient_names, drops_missing
from fastsandwich.data.diagnosis import diagnose
from fastsandwich.data.inputs import Inputs
from fastsandwich.data.labels import encode
from fastsandwich.data.tables import Table
from fastsandwich.data.text import TextError, is_decimal, worst_text
from fastsandwich.errors import InputError, NeedsMemoryError
from fastsandwich.families import Family
from fastsandwich.families.multinomial import Multinomial
from fastsandwich.formulas.evaluation import Evaluator
from fastsandwich.formulas.frame import read_formula, warn_dropped
from fastsandwich.formulas.parsing import Factor, Formula
from fastsandwich.kernels.data.rows import Rows
from fastsandwich.kernels.fitting.model import Model
from fastsandwich.kernels.fitting.newton import Newton, Status
from fastsandwich.kernels.fitting.sweep import Want
from fastsandwich.results.estimate import Estimate
from fastsandwich.results.result import Result, assemble
from fastsandwich.streams import open_source
from fastsandwich.streams.passes import kernel
from fastsandwich.streams.plan import Plan, settle
from fastsandwich.streams.scores import Stream, StreamScores, with_columns
from fastsandwich.streams.source import SAMPLED_PARTS, Source, batch_rows
from fastsandwich.streams.start import MOST_ROWS, Start, draw, fit_sample

LAST = Want.FINAL | Want.FINGERPRINT


@dataclass(frozen=True)
class Fitted:
    spec: Family
    scores: StreamScores
    names: list[str]
    estimator: Estimator  # not yet bound
    reader: Reader
    dropped: int

    def result(self, estimate: Estimate) -> Result:
        estimate.reader = self.reader
        if self.dropped:
            estimate.notes.insert(0, engine.dropped_note(self.dropped))
        bound = self.scores.bind(self.estimator)
        return assemble(estimate, self.scores, bound)


def fit_stream(
    X: Any,
    y: Any,
    spec: Family,
    estimator: Estimator,
    vectors: dict[str, Any],
    intercept: bool,
    absorb: Any,
    missing: str | None,
    threads: int,
    progress: bool,
) -> Fitted:
    """X is a formula and y its data, or both are Dask collections."""
    by_formula = isinstance(X, str)
    source = open_source(y if by_formula else X, threads, progress)
    if by_formula:
        formula, names = read_formula(X, source.names, intercept, absorb), source.names
    else:
        names = [source.name_of("y", y), *source.names]
        response, *factors = (Factor(name, False) for name in names)
        formula = Formula(response, tuple((f,) for f in factors), intercept, (), None)
    if formula.absorb or absorb is not None:
        raise NeedsMemoryError("absorbed effects need the data in memory; a stream allows C()")
    estimator, labels = with_columns(estimator, source)
    columns = {k: source.name_of(k, v) for k, v in vectors.items() if v is not None}
    classes: list[Any] | None = [] if isinstance(spec, Multinomial) else None
    if classes is not None and (formula.offset or "offset" in columns):
        raise InputError("the multinomial family takes no offset")
    evaluator = Evaluator.over(formula.expressions, names)
    plan = Plan(formula, evaluator, columns, labels, drops_missing(missing, by_formula), classes)
    try:
        fitted = _fit(settle(plan, source), source, spec, estimator, by_formula)
    except TextError as error:
        raise _with_worst_text(error, source) from None
    if missing is None:
        warn_dropped(fitted.dropped, source.length or 0)
    return fitted


@dataclass(frozen=True)
class _Worst:
    text: str

    def __add__(self, other: "_Worst") -> "_Worst":
        return _Worst(worst_text([self.text, other.text]))


def _find_worst(column: str, table: Table, origin: int, threads: int) -> _Worst:
    return _Worst(worst_text(["0", *encode(column, table.column(column)).levels]))


def _with_worst_text(error: TextError, source: Source) -> TextError:
    """The word that made a column of numbers text may be in another batch than the error's."""
    if error.column not in source.names or not is_decimal(error.text.replace(",", ".")):
        return error
    worst = source.run(partial(_find_worst, error.column), [error.column], "checking")
    return error.about(worst.text)


def _fit(plan: Plan, source: Source, spec: Family, estimator: Estimator, named: bool) -> Fitted:
    assert plan.encoder is not None
    columns, intercept = plan.encoder.names, plan.formula.intercept
    if isinstance(spec, Multinomial):
        spec = spec.with_classes(np.fromiter(plan.classes or (), object))
    names = spec.names(coefficient_names(columns, intercept))
    finish = partial(fit_sample, spec, intercept, source.threads)
    start = source.run(partial(draw, plan), plan.columns, "sample", "sample", finish)
    order = Order() if plan.labels else estimator.order()
    nothing = np.empty(0)
    present = ["y", *plan.vectors, *(["offset"] if plan.formula.offset else [])]
    rows = Rows([nothing] * len(columns), dict.fromkeys(present, nothing), 0)
    if (source.length or 0) > 4 * SAMPLED_PARTS * batch_rows(plan.columns):
        start = _refined(Stream(source, plan, spec), Model(rows, spec.kernel(), intercept), start)
    for at_limit in (False, True):
        model = Model(rows, kernel(spec, at_limit), intercept)
        scores, dropped = _maximise(Stream(source, plan, spec, at_limit), model, order, start)
        ancillary = engine.ancillary(model)
        if not (len(ancillary) and spec.at_limit(ancillary, model.typical)):
            break
        start = replace(start, params=model.array("params")[: -len(ancillary)])
    from_frame = columns != [f"x{j}" for j in range(len(columns))]
    reader = plan.encoder if named else Columns(columns, from_frame)
    return Fitted(spec, scores, names, estimator, reader, dropped)


def _begin(model: Model, order: Order, start: Start, warm: bool) -> Newton:
    newton = Newton(model, 1)
    order.place(newton.sweep)
    model.array("params")[:] = start.params if warm else 0
    newton.begin(warm)
    model.array("centre")[:], model.typical = start.centre, start.typical
    if warm and start.rows < MOST_ROWS:  # the sample may have been all the rows
        newton.sweep.want |= LAST
    return newton


def _refined(stream: Stream, model: Model, start: Start) -> Start:
    """After a step on every row of the sampled batches, which tends to save a whole pass."""
    if start.params is None or model.family.linear:
        return start
    newton = _begin(model, Order(), start, True)
    sweep = newton.sweep
    stream.sums(model, sweep.want, Order(), "sample", extent="sample").fill(sweep, sweep.want)
    if newton.next() != Status.RUNNING or sweep.want & Want.GRAM:
        return start
    # A long step would need the checks of the solver.
    gain = sweep.score @ (model.array("params") - start.params) * sweep.hessian[0, 0]
    short = 0 < gain < 0.01 * sweep.totals["squares"] * sweep.totals["count"]
    return replace(start, params=model.array("params").copy()) if short else start


def _maximise(stream: Stream, model: Model, order: Order, start: Start) -> tuple[StreamScores, int]:
    """The scores at the maximum, and the number of rows that were dropped."""
    labels, warm = stream.plan.labels, start.params is not None
    newton, status, count = _begin(model, order, start, warm), Status.RUNNING, 0
    while status == Status.RUNNING:
        sweep, count = newton.sweep, count + 1
        if sweep.want == Want.SCORE:  # reading costs more than the sums that this would save
            sweep.want |= Want.HESSIAN | LAST
        cells = labels if sweep.want & Want.FINAL else ()
        sums = stream.sums(model, sweep.want, order, f"pass {count}", cells)
        totals = sums.fill(sweep, sweep.want).totals
        if sums.dropped:
            stream.plan = replace(stream.plan, incomplete=True)
        else:  # then later passes need not look for missing values
            stream.plan = replace(stream.plan, dropping=False, labels=())
        # A row outside the sample can make the sample's estimate absurd.
        if warm and count == 1 and totals["squares"] > 100 * start.mean_square * totals["count"]:
            newton = _begin(model, order, start, False)
        else:
            status = newton.next()
    if status == Status.BAD_INPUT:
        diagnose(model, Inputs(0, 1, source="the data"), [])
    engine.check(status)
    scores = StreamScores(stream, model, newton.sweep, order, sums, labels)
    engine.conclude(scores, newton)
    return scores, sums.dropped
