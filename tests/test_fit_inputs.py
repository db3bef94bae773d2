"""Every form of input gives the float64 answer, and bad input a clear error."""

import datetime
import mmap

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import DenseFit, T

import fastsandwich as fs

# Small whole numbers, which every dtype holds exactly. The rows fill several tiles and a part.
RNG = np.random.default_rng(0)
N = 1003
X = RNG.integers(0, [100, 7, 2], (N, 3)).astype(float)
Y = RNG.poisson(1 + X[:, 1]).astype(float)
W = RNG.integers(1, 4, N).astype(float)
G = RNG.integers(0, 40, N)
DENSE = DenseFit(X, Y, family="poisson", weights=W)
COLUMNS = dict(zip("abc", X.T, strict=True))
DTYPES = ["f2", "f4", "g", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", ">f8", ">i4"]


def agrees(X=X, y=Y, weights=W, labels=G):
    fit = fs.fit(X, y, family="poisson", weights=weights, vcov=fs.Cluster(labels))
    assert_allclose(fit.params, DENSE.params, rtol=1e-9)
    assert_allclose(fit.se, DENSE.se("CR1", G), rtol=1e-9)
    return fit


def unaligned(values):
    packed = np.zeros(values.shape, [("pad", "i1"), ("value", values.dtype)])
    packed["value"] = values
    return packed["value"]


LAYOUTS = {
    "fortran": np.asfortranarray,
    "every other row": lambda a: np.repeat(a, 2, axis=0)[::2],
    "every other column": lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    "reversed": lambda a: np.flip(np.flip(a).copy()),
    "read-only": lambda a: np.broadcast_to(a, a.shape),
    "unaligned": unaligned,
    "list": np.ndarray.tolist,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(layout):
    agrees(*map(LAYOUTS[layout], (X, Y, W, G)))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", DTYPES)
def test_dtypes(dtype, order):
    agrees(*(values.astype(dtype, order) for values in (X, Y, W, G)))


def test_booleans():
    fit = fs.fit(X > 0, Y > 3, family="binomial")
    assert_allclose(fit.se, DenseFit(X > 0, Y > 3, family="binomial").se(), rtol=1e-9)


def test_memory_map(tmp_path):
    np.save(tmp_path / "X.npy", X)
    agrees(np.load(tmp_path / "X.npy", mmap_mode="r"))


def test_cells_beyond_the_reach_of_32_bit_offsets():
    width = 2**32 // N + 1000
    # Only the pages that are touched take memory.
    wide = np.frombuffer(mmap.mmap(-1, N * width), "i1").reshape(N, width)
    wide[:, :3] = X
    agrees(wide[:, :3])


FRAMES = {
    "pandas": lambda: pd.DataFrame(COLUMNS),
    "pandas mixed": lambda: pd.DataFrame(COLUMNS).astype({"a": "f4", "b": "i2", "c": bool}),
    "pandas nullable": lambda: pd.DataFrame(COLUMNS).astype(
        {"a": "Float64", "b": "Int8", "c": "boolean"}
    ),
    "pandas arrow": lambda: pd.DataFrame(COLUMNS).astype("int32[pyarrow]"),
    "polars": lambda: pl.DataFrame(COLUMNS),
    "polars mixed": lambda: pl.DataFrame(COLUMNS).cast({"b": pl.UInt8, "c": pl.Boolean}),
    "polars chunks": lambda: pl.concat(pl.DataFrame(COLUMNS).iter_slices(300), rechunk=False),
}


@pytest.mark.parametrize("kind", FRAMES)
def test_frames(kind):
    series = pd.Series if kind.startswith("pandas") else pl.Series
    fit = agrees(FRAMES[kind](), series(Y), series(W), series(G))
    assert list(fit.names) == ["Intercept", "a", "b", "c"]


WORDS = np.char.add("größe ", G.astype(str))
LABELS = {
    "negative": G - 20,
    "fractions": G / 10,
    "signed zeros": np.where(G == 0, np.where(W == 1, -0.0, 0.0), G),
    "beyond float precision": G + 2**60,
    "far apart": (G - 20) * 2**58,
    "beyond int64": G.astype("u8") + np.uint64(2**64 - 41),
    "Python integers": [int(g) + 2**70 for g in G],
    "strings": WORDS,
    "bytes": G.astype("S"),
    "objects": WORDS.astype(object),
    "numbers and text": [int(g) if g < 20 else str(g) for g in G],
    "tuples": pd.Series([divmod(g, 7) for g in G]),
    "datetime64": G.astype("M8[ns]") + np.timedelta64(2**60, "ns"),
    "dates": [datetime.date.fromordinal(700_000 + g) for g in G],
    "pandas strings": pd.Series(WORDS),
    "pandas index": pd.Index(G),
    "unused levels": pd.Categorical(G, categories=range(100, -5, -1)),
    "polars strings": pl.Series(WORDS),
    "polars categorical": pl.Series(WORDS).cast(pl.Categorical),
    "arrow": pa.array(WORDS),
}


@pytest.mark.parametrize("kind", LABELS)
def test_labels(kind):
    assert_array_equal(agrees(labels=LABELS[kind]).df, 39)


def test_a_vector_is_one_regressor_and_no_columns_a_mean():
    assert_allclose(fs.fit(T.x, T.y).se, DenseFit(T.X, T.y).se(), rtol=1e-12)
    mean = fs.fit(np.empty((24, 0)), T.y)
    assert_allclose([*mean.params, *mean.se], [T.y.mean(), T.y.std(ddof=1) / np.sqrt(24)])


def test_inputs_are_not_modified():
    y = np.where(X[:, 2] == 1, 0, Y)
    y[5] = np.nan
    inputs = [X.copy(), y, W - 1, W.copy(), W / 10, G.copy()]
    before = [values.copy() for values in inputs]
    options = dict(zip(["weights", "freq_weights", "offset"], inputs[2:5], strict=True))
    with pytest.warns(fs.FastSandwichWarning):
        fs.fit(*inputs[:2], family="poisson", missing="drop", vcov=fs.Cluster(inputs[5]), **options)
    for values, original in zip(inputs, before, strict=True):
        assert_array_equal(values, original)
        assert values.flags.writeable


def fit_with(argument, values, **options):
    arguments = {"X": X, "y": W / 4} | options | {argument: values}
    return fs.fit(arguments.pop("X"), arguments.pop("y"), **arguments)


def spoiled(argument, value):
    values = {"X": X, "y": W / 4}.get(argument, W).copy()
    values[(700, 901), ...] = value
    return values


PER_ROW = ["X", "y", "weights", "freq_weights", "trials", "offset"]


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("argument", PER_ROW)
def test_non_finite_values(argument, value):
    family = "binomial" if argument == "trials" else "gaussian"
    with pytest.raises(fs.InputError, match=rf"\b{argument}\b.*\brow 700\b"):
        fit_with(argument, spoiled(argument, value), family=family)


@pytest.mark.parametrize("row", [0, 123_457, 199_999])
def test_the_first_bad_row_of_large_data(row):
    X = np.random.default_rng(1).random((200_000, 2))
    y = X[:, 0] > X[::-1, 1]
    X[row::64, 1] = np.nan
    with pytest.raises(fs.InputError, match=rf"\brow {row}\b"):
        fs.fit(X, y, family="binomial")


def test_infinity_is_not_missing():
    with pytest.raises(fs.InputError, match="row 700"):
        fit_with("X", spoiled("X", np.inf), missing="drop")


@pytest.mark.parametrize(
    "gappy",
    [
        np.ma.masked_array(X, np.isnan(spoiled("X", np.nan))),
        pd.DataFrame(spoiled("X", np.nan)).astype("Int64"),
        pl.DataFrame(spoiled("X", np.nan)).fill_nan(None).cast(pl.Int64),
    ],
    ids=["masked", "pandas", "polars"],
)
@pytest.mark.filterwarnings("ignore::fastsandwich.errors.DroppedRowsWarning")
def test_each_librarys_missing_values(gappy):
    with pytest.raises(fs.InputError, match="row 700"):
        fs.fit(gappy, Y)
    rest = DenseFit(np.delete(X, [700, 901], axis=0), np.delete(Y, [700, 901]))
    assert_allclose(fs.fit(gappy, Y, missing="drop").se, rest.se(), rtol=1e-9)


@pytest.mark.parametrize(
    ("argument", "value", "options"),
    [
        ("y", -1, {"family": "poisson"}),
        ("y", -0.1, {"family": "binomial"}),
        ("y", 1.1, {"family": "binomial"}),
        ("y", 4, {"family": "binomial", "trials": W}),
        ("y", 0, {"family": "gamma"}),
        ("weights", -1, {}),
        ("freq_weights", -1, {}),
        ("trials", -1, {"family": "binomial"}),
    ],
)
def test_values_out_of_range(argument, value, options):
    with pytest.raises(fs.InputError, match=rf"\b{argument}\b.*\brow 700\b"):
        fit_with(argument, spoiled(argument, value), **options)


@pytest.mark.parametrize("argument", PER_ROW[1:])
def test_mismatched_lengths(argument):
    with pytest.raises(fs.InputError, match=rf"\b{argument}\b.*1,?002"):
        fit_with(argument, np.ones(N - 1), family="binomial")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fs.fit(X[:0], Y[:0]), "rows|empty"),
        (lambda: fs.fit(X, Y, weights=0 * W), "rows|weight"),
        (lambda: fs.fit(X[:, :0], Y, intercept=False), "column|coefficient"),
        (lambda: fs.fit(X[..., None], Y), "X"),
        (lambda: fs.fit(X, X), "y"),
        (lambda: fs.fit(X + 1j, Y), "X"),
        (lambda: fs.fit(X, WORDS), "y"),
        (lambda: fs.fit(pd.DataFrame({"a": Y, "town": WORDS}), Y), "town"),
        (lambda: fs.fit(pl.DataFrame({"a": Y, "town": WORDS}), Y), "town"),
        (lambda: fs.fit(pd.DataFrame({"town": pd.Categorical(G)}), Y), "town"),
        (lambda: fs.fit(X, Y, vcov=fs.Cluster(G[1:])), "1,?002"),
        (lambda: fs.fit(X, Y, vcov=fs.Cluster()), "label"),
        (lambda: fs.fit(X, Y, trials=W), "trials"),
        (lambda: fs.fit(X, Y, threads=0), "threads"),
        (lambda: fs.fit(X, Y, family="poison"), "gaussian.*poisson"),
        (lambda: fs.fit(X, Y > 3, family="binomial", link="log"), "logit.*probit.*cloglog"),
        (lambda: fs.fit(X, Y, vcov="HC9"), "HC0.*HC5"),
        (lambda: fs.fit(X, Y, vcov=fs.Cluster(G, kind="HC1")), "CR0.*CR1"),
        (lambda: fs.fit(X, Y, bread="fisher"), "observed.*expected"),
        (lambda: fs.fit(X, Y, missing="omit"), "raise.*drop|drop.*raise"),
        (lambda: fs.fit(X, Y).conf_int(95), "level"),
    ],
)
def test_errors_name_their_cause(call, message):
    with pytest.raises(fs.InputError, match=message):
        call()
