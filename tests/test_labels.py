"""Coding many labels, on several threads."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fastsandwich as fs
from fastsandwich.data.labels import encode
from fastsandwich.kernels.data.sorting import sort_rows
from fastsandwich.kernels.data.strings import Strings

HOLDERS = {
    "objects": lambda words: np.array(words, object),
    "pandas": lambda words: pd.Series(words, dtype="string[pyarrow]"),
    "pandas objects": lambda words: pd.Series(words, dtype="string[python]"),
    "polars categories": lambda words: pl.Series(words, dtype=pl.Categorical),
    "polars slices": lambda words: pl.concat(
        [pl.Series(["-", *part], dtype=pl.String)[1:] for part in (words[:1], words[1:])],
        rechunk=False,
    ),
    "polars": lambda words: pl.Series(words, dtype=pl.String),
    "arrow": lambda words: pa.array(words, pa.string()),
    "arrow slice": lambda words: pa.array(["skipped", None, *words], pa.large_string())[2:],
    "arrow chunks": lambda words: pa.chunked_array([words[:1], [], words[1:]], pa.string()),
    "arrow views": lambda words: pa.array(words, pa.string_view()),
    "arrow dictionary": lambda words: pa.array(words, pa.string()).dictionary_encode(),
}


def draws(groups, order):
    values = np.random.default_rng(groups).integers(groups, size=70_001)
    return np.sort(values) if order == "sorted" else values


def check(labels, values):
    levels = [*labels.levels, None]
    assert [levels[code] for code in labels.codes.tolist()] == values
    assert len(labels.levels) == len(set(values) - {None})


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize(("groups", "null"), [(40, None), (6000, "null"), (50_000, None)])
def test_strings_of_every_length(holder, groups, null):
    names = [null, "", "\0", "\0\0", "é", "ab", "\u6261", "\U00016261", "\u6261\1"]
    names += [f"{'x' * (g % 21)}{g}" for g in range(groups)]
    words = [names[g] for g in draws(groups, "random")]
    check(encode("g", HOLDERS[holder](words), threads=2), words)


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("words", [[None, None], ["", ""], ["", None], ["a", None], []])
def test_strings_without_text(holder, words):
    check(encode("g", HOLDERS[holder](words)), words)


@pytest.mark.parametrize("order", ["random", "sorted"])
@pytest.mark.parametrize("groups", [3, 6000, 10**6])
@pytest.mark.parametrize("dtype", ["i8", "f8", "S11", "U11"])
def test_threads_code_in_order_of_appearance(dtype, groups, order):
    values = ((draws(groups, order) * 9973) ^ 2**20).astype(dtype)
    if dtype == "i8":
        values <<= 20
    labels = encode("g", values, threads=2)
    expected, levels = pd.factorize(values)
    np.testing.assert_array_equal(labels.codes, expected)
    np.testing.assert_array_equal(labels.levels, levels)


@pytest.mark.parametrize("order", ["random", "sorted"])
@pytest.mark.parametrize("groups", [3, 40_000, 140_000])
def test_threads_code_a_range_in_increasing_order(groups, order):
    values = np.random.default_rng(0).integers(groups, size=140_001) - 7
    values = np.sort(values) if order == "sorted" else values
    labels = encode("g", values, threads=2)
    levels, codes = np.unique(values, return_inverse=True)
    np.testing.assert_array_equal(labels.codes, codes)
    np.testing.assert_array_equal(labels.levels, levels)


def test_strings_with_one_hash_stay_apart():
    def stir(x):
        x %= 2**64
        return (x ^ x >> 32) * 0xD6E8FEB86659FD93 % 2**64

    first, second = (stir(stir(stir(4 * 16) + word)) for word in (1, 2))
    words = np.array([[1, 7], [2, (7 + first - second) % 2**64]] * 2, np.uint64).view("S16").ravel()
    assert Strings(words).code(1) is None
    assert encode("g", words).codes.tolist() == [0, 1, 0, 1]


def test_the_key_whose_hash_marks_an_empty_slot():
    keys = np.array([5, 0x9E3779B97F4A7C15, 7, 0x9E3779B97F4A7C15, 5], np.uint64)
    assert encode("g", keys).codes.tolist() == [0, 1, 2, 1, 0]


BIG = [2**62 + 1, None, 2**62, 2**62 + 1, -3]
DAYS = pd.Series(pd.to_datetime(["2021-03-28", None, "2020-01-01", "2021-03-28", "2024-02-29"]))
ZONED = DAYS.dt.tz_localize("Europe/Berlin")
ONE_PATTERN = {
    "signed zeros": np.array([0.0, -np.nan, 1.5, -0.0, np.inf]),
    "float32": np.array([0.0, np.nan, 1.5, -0.0, 2], "f4"),
    "big-endian": np.array([1, np.nan, 2, 1, 3], ">f8"),
    "masked": np.ma.array(np.array([200, 9, 1, 200, 255], "u1"), mask=[0, 1, 0, 0, 0]),
    "mixed objects": np.array([1, float("nan"), "2", 1.0, "a"], object),
    "subclassed text": np.array(["a", pd.NA, "b", np.str_("a"), "c"], object),
    "list": BIG,
    "nullable": pd.Series(BIG, dtype="Int64"),
    "Arrow integers": pa.array(BIG),
    "pandas on Arrow": pd.Series(BIG, dtype="int64[pyarrow]"),
    "Polars integers": pl.Series(BIG),
    "Polars 128 bits": pl.Series([2**100 + 1, None, 2**100, 2**100 + 1, 3], dtype=pl.UInt128),
    "days": DAYS,
    "periods": DAYS.dt.to_period("D"),
    "zoned": ZONED,
    "Arrow zoned": pa.array(ZONED),
    "Polars zoned": pl.from_pandas(ZONED),
    "Polars dates": pl.from_pandas(DAYS).cast(pl.Date),
    "enum": pl.Series(["b", None, "c", "b", "a"], dtype=pl.Enum(["z", "c", "b", "a"])),
    "repeated dictionary": pa.DictionaryArray.from_arrays(range(5), ["a", None, "b", "a", "c"]),
    "integer dictionary": pa.array([7, None, 5, 7, 6]).dictionary_encode(),
}


@pytest.mark.parametrize("kind", ONE_PATTERN)
def test_equal_labels_share_a_code_and_missing_ones_have_none(kind):
    labels = encode("g", ONE_PATTERN[kind])
    a, gap, b, again, c = labels.codes.tolist()
    assert (gap, again, sorted([a, b, c])) == (-1, a, [0, 1, 2])
    assert labels.incomplete and len(set(labels.levels.tolist())) == 3
    if "zoned" in kind:
        assert labels.levels[a] == ZONED[0] and labels.levels[a].day == 28


def test_a_multiindex_labels_rows_by_its_tuples():
    x, y = np.random.default_rng(0).normal(size=(2, 60))
    i = np.arange(60)
    fit = fs.fit(x, y, vcov=fs.Cluster(pd.MultiIndex.from_arrays([i % 3, i % 5])))
    assert fit.se == pytest.approx(fs.fit(x, y, vcov=fs.Cluster(i % 15)).se)


@pytest.mark.parametrize(
    ("term", "dtype"),
    [
        ("v", "f8"),
        ("v", "i8"),
        ("C(v)", "i8"),
        ("v", "U"),
        ("I(v * 2)", "f8"),
        ("I(v.dt.day)", "M8[D]"),
    ],
)
def test_a_masked_value_in_a_formula_is_missing(term, dtype):
    y, i = np.random.default_rng(0).normal(size=60), np.arange(60)
    v, kept = (i % 3).astype(dtype), i % 7 > 0
    fit = fs.fit(f"y ~ {term}", {"y": y, "v": np.ma.array(v, mask=~kept)}, missing="drop")
    assert fit.params == pytest.approx(fs.fit(f"y ~ {term}", {"y": y[kept], "v": v[kept]}).params)


def test_a_number_beside_its_text():
    with pytest.warns(fs.FastSandwichWarning, match="number 12 and the text '12'"):
        assert encode("g", [12, "a", "12"]).count == 3


def test_a_few_of_many_categories_keep_their_order():
    values = pd.Categorical([1, 9000, 1, 50], range(9000, 0, -1))
    assert encode("g", values).sorted().levels.tolist() == [9000, 50, 1]


@pytest.mark.parametrize("levels", [1, 300, 4097, 65_536, 250_001])
@pytest.mark.parametrize("shape", ["random", "sorted", "skewed", "gaps", "some rows"])
def test_sort_rows(levels, shape):
    rng = np.random.default_rng(levels)
    codes = rng.integers(-(shape == "gaps"), levels, 100_003, np.int32)
    if shape == "sorted":
        codes.sort()
    elif shape == "skewed":
        codes[rng.random(len(codes)) < 0.8] = levels // 2
    rows = rng.permutation(len(codes))[:70_000] if shape == "some rows" else None
    order, starts = sort_rows(codes, levels, rows, 3)
    kept = np.flatnonzero(codes >= 0) if rows is None else rows
    assert (order is None) == (rows is None and codes[0] >= 0 and (np.diff(codes) >= 0).all())
    expected = kept[np.argsort(codes[kept], kind="stable")]
    np.testing.assert_array_equal(np.arange(len(codes)) if order is None else order, expected)
    np.testing.assert_array_equal(starts, codes[expected].searchsorted(np.arange(levels + 1)))
