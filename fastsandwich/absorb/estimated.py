"""The estimated effects, which a result keeps for its user and for `predict`."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastsandwich._types import Array, Floats
from fastsandwich.absorb.factors import Sample, named_vectors
from fastsandwich.data.inputs import Inputs
from fastsandwich.errors import InputError
from fastsandwich.kernels.fitting.model import Model


class FactorEffects(NamedTuple):
    """One factor's levels and their effects; NaN for a level with no rows in use."""

    levels: Array
    values: Floats


class EstimatedEffects(Mapping[str, FactorEffects]):
    """Each factor's effects by name, worked out on first use, since sorting labels takes time.

    `null` has a column for each change in the coefficients that no row of the fit could see, and a
    last one for a change in the effects alone. `offsets` holds the change in the effects that goes
    with each. A new row is determined if the two cancel there as well, to within `slack`.
    """

    def __init__(self, model: Model, sample: Sample, null: Floats | None) -> None:
        slopes = model.array("params")[1:]
        self.null = np.column_stack([*([] if null is None else [null]), np.zeros_like(slopes)])
        centre, variance = model.array("centre")[1:], model.array("variance")[1:]
        self.slack = 1e-6 * np.sqrt(variance @ self.null**2)
        self.slack += 1e-12 * np.abs(centre) @ np.abs(self.null)
        self.slack[-1] = 1e-6
        self.names, self._fit = list(sample.given), (model, sample)

    @cached_property
    def _tables(self) -> tuple[dict[str, FactorEffects], dict[str, Floats]]:
        """The effects and the offsets, in the user's terms."""
        model, sample = self._fit
        assert model.rows.effects is not None
        k, table, starts = model.k, model.rows.effects.table, model.rows.effects.starts
        vectors = np.column_stack([model.array("params")[1:], self.null])
        values = -table[:, 1:k] @ vectors
        values[:, 0] -= table[:, 0]
        values[:, -1] = table[:, k]
        values[: starts[1]] -= model.array("centre")[1:] @ vectors
        values[~sample.present, 0] = np.nan
        parts = dict(zip(sample.names, np.split(values, starts[1:-1]), strict=True))
        effects, offsets = {}, {}
        for name, labels in sample.given.items():
            order = labels.ranking()
            effects[name] = FactorEffects(labels.levels[order], parts[name][order, 0])
            offsets[name] = parts[name][order, 1:]
        first, *others = effects.values()
        for other in others:  # as with dummies, a later factor's first level is its reference
            reference = other.values[np.isfinite(other.values).argmax()]
            other.values[:] -= reference
            first.values[:] += reference
        return effects, offsets

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_tables": self._tables, "_fit": None}

    def __getitem__(self, name: str) -> FactorEffects:
        return self._tables[0][name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return repr(dict(self))

    def _positions(self, name: str, values: Any, inputs: Inputs) -> Array:
        """Each new row's level among the fit's; -1 where the label is missing."""
        labels = inputs.labels(f"absorbed factor {name!r}", values)
        known, new = self[name].levels, labels.levels
        if known.dtype.kind in "mM" and new.dtype.kind == known.dtype.kind:
            common = np.result_type(known, new)
            known, new = known.astype(common), new.astype(common)
        position = {level: i for i, level in enumerate(known.tolist())}
        try:
            found = [position[level] for level in new.tolist()]
        except KeyError as error:
            raise InputError(f"{name} has the level {error}, which the fit did not see") from None
        positions: Array = np.array([*found, -1])[labels.codes]
        return positions

    def for_rows(self, new: Any, absorb: Any, changes: Floats, inputs: Inputs) -> Floats:
        """The sum of each new row's effects. `changes` is its design times `null`."""
        names = self.names
        if absorb is None:
            present = getattr(new, "column_names", getattr(new, "columns", new))
            if isinstance(new, np.ndarray) or not all(name in present for name in names):
                raise InputError(
                    f"the fit absorbed {', '.join(names)}, so new data need their labels: as "
                    "columns of those names, or as absorb="
                )
            absorb = {name: new[name] for name in names}
        given = named_vectors(absorb)
        if len(given) != len(names):
            raise InputError(f"absorb must hold {len(names)} factors, as in the fit")
        vectors = [given[name] for name in names] if set(given) == set(names) else given.values()
        inputs.dropping = True  # a missing label gives NaN
        total = np.zeros(inputs.length)
        for name, values in zip(names, vectors, strict=True):
            positions = self._positions(
                name, new[values] if isinstance(values, str) else values, inputs
            )
            total += np.append(self[name].values, np.nan)[positions]
            changes = changes + self._tables[1][name][positions]
        total[(np.abs(changes) > self.slack).any(axis=1)] = np.nan
        return total
