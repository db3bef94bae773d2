"""Scores summed by cell: the rows that agree in every label. Any clustering is a sum of cells."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fastsandwich._types import Array, Floats
from fastsandwich.data.labels import Labels, encode, require_one_type

Keys = tuple[Array, ...]  # for each label, its value in each cell


def cross(labels: Sequence[Labels]) -> tuple[Array, Keys]:
    """Each row's cell. A row with a missing label, which is not in use, gets any."""
    codes, keys = labels[0].codes, [labels[0].levels]
    for other in labels[1:]:
        width = len(other.levels)
        pairs = encode("", np.maximum(codes, 0) * np.int64(width) + np.maximum(other.codes, 0))
        before, added = np.divmod(pairs.levels, width)
        codes, keys = pairs.codes, [*(key[before] for key in keys), other.levels[added]]
    return codes, tuple(keys)


def unite(keys: Sequence[Keys]) -> tuple[list[Array], Keys]:
    """The cells of several sets, and where each set's stand among them."""
    codes, united = cross([encode("", _concatenate(values)) for values in zip(*keys, strict=True)])
    return np.split(codes, np.cumsum([len(key[0]) for key in keys[:-1]])), united


def _concatenate(arrays: Sequence[Array]) -> Array:
    """NumPy's own promotion would turn numbers into words, and round large integers."""
    require_one_type(array[0] for array in arrays if len(array))
    mixed = len({array.dtype.kind for array in arrays}) > 1
    return np.concatenate([a.astype(object) for a in arrays] if mixed else arrays)


@dataclass(frozen=True)
class CellSums:
    """Tables with a row per cell. They are merged only once that pays for reading the first."""

    pieces: tuple[tuple[Keys, Floats], ...]

    def __add__(self, other: "CellSums") -> "CellSums":
        both = CellSums(self.pieces + other.pieces)
        first, *rest = (len(table) for _, table in both.pieces)
        return CellSums((both.merged(),)) if 2 * sum(rest) >= first else both

    def merged(self) -> tuple[Keys, Floats]:
        if len(self.pieces) == 1:
            return self.pieces[0]
        places, keys = unite([keys for keys, _ in self.pieces])
        total = np.zeros((len(keys[0]), self.pieces[0][1].shape[1]))
        for place, (_, table) in zip(places, self.pieces, strict=True):
            in_order = (np.diff(place) == 1).all()
            total[slice(place[0], place[-1] + 1) if in_order else place] += table
        return keys, total
