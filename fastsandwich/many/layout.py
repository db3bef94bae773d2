"""Layout: the three forms of `fit_many`'s arguments, as one set of rows and each fit's share."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastsandwich._types import Array
from fastsandwich.covariance import Estimator
from fastsandwich.covariance.cluster import Cluster
from fastsandwich.data.arrays import as_design, as_numbers
from fastsandwich.data.design import rows_in_use
from fastsandwich.data.inputs import Inputs
from fastsandwich.data.labels import Labels
from fastsandwich.errors import InputError
from fastsandwich.families import Family
from fastsandwich.families.multinomial import Multinomial
from fastsandwich.frame import Frame, read_frame
from fastsandwich.kernels.data.rows import Rows
from fastsandwich.kernels.data.sorting import sort_rows
from fastsandwich.kernels.fitting.many import recode_within


@dataclass
class Layout:
    """Fit i has the rows `order[starts[i]:starts[i + 1]]`, or without `starts` all the rows and
    column i of each vector that has two dimensions. Cluster codes count from 0 in each fit."""

    frame: Frame
    family: Family
    rows: Rows
    keys: Array
    codes: Array | None = None
    clusters: Array | None = None  # the number of codes in each fit
    order: Array | None = None
    starts: Array | None = None

    def lack(self, mask: Array) -> Array:
        """Which of the fits by label use none of the rows in `mask`."""
        vectors = self.rows.vectors
        if (used := rows_in_use(vectors, vectors.get("keep"))) is not None:
            mask = mask & used
        totals = np.append(0, np.cumsum(mask if self.order is None else mask[self.order]))
        return np.asarray(np.diff(totals[self.starts]) == 0)

    def one(self, fit: int) -> Rows:
        """The rows of a single fit."""
        rows = self.rows
        if self.starts is not None:
            first, last = self.starts[fit : fit + 2]
            return rows.take(
                np.arange(first, last) if self.order is None else self.order[first:last]
            )
        vectors = {
            name: v if v.ndim == 1 else v[fit] if name == "keep" else v[:, fit]
            for name, v in rows.vectors.items()
        }
        return type(rows)(rows.design, vectors, rows.length)


def _dimensions(values: Any) -> int:
    if hasattr(values, "shape"):
        return len(values.shape)
    try:
        return int(np.ndim(values))
    except ValueError:
        raise InputError("fits of different sizes need one table, and labels as by=") from None


def read_layout(
    X: Any,
    y: Any,
    by: Any,
    family: Family,
    estimator: Estimator,
    vectors: dict[str, Any],
    *options: Any,
) -> Layout:
    """`options` are those of `read_frame`."""
    labels = estimator.labels[0] if isinstance(estimator, Cluster) else None
    stack = None
    if not isinstance(X, str) and _dimensions(X) == 3:
        if by is not None:
            raise InputError("by= is for a 2-D X; a 3-D X already has one fit per leading index")
        X = as_numbers("X", X)
        stack = X.shape[:2]
        vectors = {name: _flatten(name, values, stack) for name, values in vectors.items()}
        y, labels = _flatten("y", y, stack), _flatten("the cluster label", labels, stack)
        X = X.reshape(stack[0] * stack[1], X.shape[2])
    elif by is None and (isinstance(X, str) or _dimensions(y) != 2):
        raise InputError("fit_many needs labels as by=, a 3-D X or a 2-D y, to tell the fits apart")

    frame = read_frame(X, y, *options)
    if frame.absorb is not None:
        raise InputError("fit_many cannot absorb effects; add them to the formula with C()")
    units = None if labels is None else frame.inputs.labels("the cluster label", labels)
    if by is None and stack is None:
        return _by_column(frame, family, units, vectors)
    groups = None if by is None else frame.inputs.labels("by", by).sorted(frame.inputs.threads)
    family, vectors = family.read(frame.inputs, frame.y, vectors)
    layout = Layout(frame, family, frame.rows(**vectors), np.arange(stack[0] if stack else 0))
    if groups is not None:
        layout.keys = groups.levels
        layout.order, layout.starts = sort_rows(
            groups.codes, groups.count, None, frame.inputs.threads
        )
    elif stack:
        layout.starts = np.arange(stack[0] + 1) * stack[1]
    if units is not None and layout.starts is not None:
        layout.codes, layout.clusters = recode_within(
            units.codes, units.count, layout.order, layout.starts
        )
    return layout


def _flatten(name: str, values: Any, shape: tuple[int, ...]) -> Any:
    """A per-row argument of a 3-D X, which the fits may share."""
    if values is None:
        return None
    array = values if isinstance(values, np.ndarray) else np.asarray(values)
    if array.shape not in (shape, shape[1:]):
        raise InputError(
            f"{name} must have shape {shape} or {shape[1:]} to match X; got {array.shape}"
        )
    return array.reshape(-1) if array.ndim == 2 else np.tile(array, shape[0])


def _matrix(name: str, values: Any) -> Array:
    design = as_design(values, name)[0]
    return np.array(design).T if isinstance(design, list) else design


def _by_column(
    frame: Frame, family: Family, units: Labels | None, vectors: dict[str, Any]
) -> Layout:
    inputs, dropping = frame.inputs, frame.inputs.dropping
    y = inputs.column("y", frame.y)
    shape = y.shape if hasattr(y, "shape") else np.shape(y)
    if not shape[1]:
        raise InputError("y is empty: it has no columns")
    names = getattr(y, "column_names", getattr(y, "columns", None))
    if isinstance(family, Multinomial):
        cells = Inputs(shape[0] * shape[1], inputs.threads, dropping=dropping, source="y")
        family, coded = family.read(cells, np.ravel(y), {"offset": vectors["offset"]})
        y = coded["y"] if cells.keep is None else np.where(cells.keep, coded["y"], np.nan)
        y = y.reshape(shape)
    wide = {"y": _matrix("y", y)}
    for name, values in vectors.items():
        if _dimensions(values) == 2 and np.shape(values)[1] > 1:
            wide[name] = _matrix(name, inputs.column(name, values))
            if wide[name].shape != shape:
                raise InputError(f"{name} must have one column, or the shape of y, {shape}")
    shared = {name: values for name, values in vectors.items() if name not in wide}
    rows = frame.rows(y=np.zeros(shape[0], bool), **shared)
    if dropping:
        keep = ~np.logical_or.reduce([np.isnan(values) for values in wide.values()]).T
        wide["keep"] = np.ascontiguousarray(keep if inputs.keep is None else keep & inputs.keep)
    keys = np.arange(shape[1]) if names is None else np.fromiter(names, object)
    layout = Layout(frame, family, type(rows)(rows.design, rows.vectors | wide, shape[0]), keys)
    if units is not None:
        layout.codes, layout.clusters = units.codes, np.full(shape[1], units.count, np.int32)
    return layout
