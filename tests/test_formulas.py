import pickle

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from support import T

import fastsandwich as fs


def make(n=700, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "x": rng.normal(size=n),
            "z": rng.uniform(1, 3, n),
            "age": rng.integers(18, 90, n).astype(np.int8),
            "a": rng.choice(["north", "east", "south"], n),
            "b": rng.choice(["u", "v", "t", "w"], n),
            "k": rng.choice([10, 2, 33], n),
            "flag": rng.random(n) < 0.4,
            "two words": rng.uniform(1, 2, n),
            "g": rng.integers(40, size=n),
            "w": rng.uniform(0.5, 2, n),
        }
    )
    return table.assign(y=rng.poisson(np.exp(0.3 * table.x + 0.3 * (table.a == "east"))))


DATA = make()
SMALL = pd.DataFrame({name: getattr(T, name) for name in "xghwycb"})
KINDS = {
    "pandas": lambda table: table,
    "nullable": lambda table: table.convert_dtypes(),
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
    "dict": lambda table: {name: column.tolist() for name, column in table.items()},
}


def same(fit, other, rtol=1e-9):
    assert_allclose(fit.params, other.params, rtol=rtol, atol=1e-12)
    assert_allclose(fit.se, other.se, rtol=rtol)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "right",
    [
        "1",
        "x + z + flag",
        "x + a + C(k)",
        "0 + a + b",
        "a*b",
        "a:b",
        "x:a",
        "x*z*a - 1",
        "a/x + b:flag",
        "(x + z + a)**2",
        "log(z) + I(x**2) + np.sqrt(z):b + {x/z}",
        "center(x) + scale(z) + standardize(age)",
        "poly(x, 3):a + bs(z, df=4)",
        "bs(z, df=5, include_intercept=True)",
        "C(a, contr.sum)*x + C(b, contr.helmert) + C(k, contr.poly)",
        "C(a, Treatment('south')) + C(k, levels=[33, 10, 2])",
        "`two words` + log(`two words`) + I(a == 'east') + C(x > 0)",
    ],
)
def test_the_design_is_formulaics(right, kind):
    X = formulaic.model_matrix(right, DATA)
    fit = fs.fit(f"y ~ {right}", KINDS[kind](DATA), family="poisson")
    assert fit.names == list(X.columns)
    same(fit, fs.fit(np.asarray(X, float), DATA.y, family="poisson", intercept=False), 1e-7)


def test_against_statsmodels():
    formula = "y ~ x*a + np.log(z)"
    peer = smf.poisson(formula, DATA).fit(
        cov_type="cluster", cov_kwds={"groups": DATA.g}, disp=0, tol=1e-12
    )
    fit = fs.fit(formula, DATA, family="poisson", vcov=fs.Cluster("g"))
    assert_allclose(fit.params, peer.params[fit.names], rtol=1e-8)
    assert_allclose(fit.se, peer.bse[fit.names], rtol=1e-8)


@pytest.mark.parametrize("kind", KINDS)
def test_names_for_per_row_arguments(kind):
    options = {"family": "poisson"}
    fit = fs.fit("y ~ x", KINDS[kind](DATA), weights="w", offset="z", **options)
    arrays = fs.fit(DATA[["x"]], DATA.y, weights=DATA.w, offset=DATA.z, **options)
    same(fit, arrays)
    same(fit.with_vcov(fs.Cluster("b")), arrays.with_vcov(fs.Cluster(DATA.b)))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("column", "rows", "se"),
    [("x", [5], (0.5243494, 0.1134843)), ("g", [1, 9, 17], (0.5873815, 0.1140225))],
)
def test_incomplete_rows_are_dropped_with_their_count(kind, column, rows, se):
    table = KINDS[kind](SMALL.assign(**{column: SMALL[column].mask(SMALL.index.isin(rows))}))
    with pytest.warns(fs.DroppedRowsWarning, match=f"{len(rows)} of 24"):
        fit = fs.fit("y ~ x", table, vcov=fs.Cluster("g"))
    assert_allclose(fit.se, se, atol=1e-7)
    assert sorted(set(range(24)) - set(fit.rows)) == rows
    with pytest.raises(fs.InputError, match=f"missing.*row {rows[0]}"):
        fs.fit("y ~ x", table, vcov=fs.Cluster("g"), missing="raise")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("right", ["a + x", "I(x > 0) + C(a == 'south')", "poly(x, 2, raw=True):a"])
def test_missing_values_and_the_levels_that_go_with_them(kind, right):
    table = DATA.assign(x=DATA.x.mask(DATA.a == "east"), a=DATA.a.mask(DATA.index % 9 == 0))
    fit = fs.fit(f"y ~ {right}", KINDS[kind](table), missing="drop")
    complete = fs.fit(f"y ~ {right}", table.dropna())
    assert fit.names == complete.names
    same(fit, complete)


def test_a_missing_value_does_not_spoil_scale_and_can_be_filled():
    x = DATA.x.mask(DATA.index == 3)
    fit = fs.fit("y ~ scale(x)", DATA.assign(x=x), missing="drop")
    same(fit, fs.fit((x - x.mean()) / x.std(), DATA.y, missing="drop"))
    same(fs.fit("y ~ x.fillna(0)", DATA.assign(x=x)), fs.fit(x.fillna(0), DATA.y))


def test_the_order_of_levels():
    order = ["south", "unused", "north", "east"]
    table = DATA.assign(a=pd.Categorical(DATA.a, order))
    enum = pl.from_pandas(DATA).with_columns(pl.col("a").cast(pl.Enum(order)))
    for data in (table, pa.Table.from_pandas(table), enum):
        assert fs.fit("y ~ a", data).names == ["Intercept", "a[T.north]", "a[T.east]"]
    accidental = pa.table({"y": DATA.y, "a": pa.array(DATA.a).dictionary_encode()})
    assert fs.fit("y ~ a", accidental).names == ["Intercept", "a[T.north]", "a[T.south]"]


def test_chunked_columns():
    table = make(9000)
    whole = pa.Table.from_pandas(table)
    parts = [whole[a:b] for a, b in [(0, 1), (1, 1), (1, 3001), (3001, 3050), (3050, 9000)]]
    formula = "y ~ x*a + x:z + w"
    expected = fs.fit(formula, table, family="poisson")
    arrow = pa.concat_tables(parts)
    for chunked in (
        arrow,
        arrow.to_pandas(types_mapper=pd.ArrowDtype),
        pl.concat(map(pl.from_arrow, parts), rechunk=False),
    ):
        fit = fs.fit(formula, chunked, family="poisson")
        same(fit, expected)
        rows = [8999, 0, 3000, 3001]
        assert_allclose(fit.hessians(rows), expected.hessians(rows), atol=1e-10)


def test_small_integers_do_not_overflow():
    age = DATA.age.astype(float)
    same(fs.fit("y ~ I(age**12)", DATA), fs.fit(age**12, DATA.y))
    same(fs.fit("y ~ I(age + age)", DATA), fs.fit(2 * age, DATA.y))


def test_the_callers_functions_and_constants():
    def bend(values, at):
        return np.maximum(values - at, 0)

    knot = 0.5  # noqa: F841
    fit = fs.fit("y ~ bend(x, knot)", DATA)
    same(fit, fs.fit(bend(DATA.x, 0.5), DATA.y))
    assert_allclose(pickle.loads(pickle.dumps(fit)).params, fit.params)


def test_columns_with_awkward_names():
    table = pd.DataFrame({"y": DATA.y, "scale": DATA.x, "C": DATA.a, "it's <b>": DATA.z})
    expected = fs.fit("y ~ scale(x) + a + log(z)", DATA)
    same(fs.fit("y ~ scale(scale) + C(C) + log(`it's <b>`)", table), expected)
    same(fs.fit("y ~ .", DATA[["x", "y", "a"]]), fs.fit("y ~ x + a", DATA))


def test_a_response_that_is_an_expression_on_a_shuffled_index():
    table = DATA.sample(frac=1, random_state=1)
    fit = fs.fit("I(a == 'east') ~ log(z)", table, family="binomial", weights=table.w)
    same(fit, fs.fit(np.log(DATA.z), DATA.a == "east", family="binomial", weights=DATA.w))


def test_a_pickle_holds_no_rows():
    sizes = [len(pickle.dumps(fs.fit("y ~ a*scale(x) + bs(z, 4)", make(n)))) for n in (500, 20000)]
    assert sizes[1] < sizes[0] + 50


@pytest.mark.parametrize("kind", KINDS)
def test_predictions_keep_the_fits_levels_and_transforms(kind):
    right = "scale(x)*a + bs(z, df=4) + C(k, contr.sum)"
    fit = pickle.loads(pickle.dumps(fs.fit(f"y ~ {right}", DATA, family="poisson", offset="w")))
    new = DATA[DATA.a != "east"].iloc[::-7].drop(columns="y").reset_index(drop=True)
    X = formulaic.model_matrix(right, DATA).model_spec.get_model_matrix(new).to_numpy()
    expected = np.exp(X @ fit.params + new.w.to_numpy())
    new.loc[0, "a"], new.loc[1, "x"], expected[:2] = None, np.nan, np.nan
    assert_allclose(fit.predict(KINDS[kind](new)), expected)
    assert_allclose(fit.predict(KINDS[kind](new[2:3]), offset=0), expected[2] / np.exp(new.w[2]))
    with pytest.raises(fs.InputError, match="unseen level 'west'"):
        fit.predict(KINDS[kind](new.assign(a="west")))
    with pytest.raises(fs.InputError, match="offset"):
        fit.predict(KINDS[kind](new.drop(columns="w")))


def test_an_offset_in_the_formula():
    fit = fs.fit("y ~ x + offset(log(z))", DATA, family="poisson")
    arrays = fs.fit(DATA.x, DATA.y, family="poisson", offset=np.log(DATA.z))
    same(fit, arrays)
    assert_allclose(fit.predict(DATA), arrays.predict())
    assert_allclose(fit.predict({"x": 0, "z": 2}), 2 * np.exp(fit.params[0]))


@pytest.mark.parametrize("kind", KINDS)
def test_absorbed_effects(kind):
    table = KINDS[kind](DATA[["y", "x", "a", "g", "b"]])
    dummies = fs.fit("y ~ x + a + C(g) + b", DATA, family="poisson")
    for formula in ("y ~ x + a | g + b", "y ~ . - 1 | g + b"):
        fit = fs.fit(formula, table, family="poisson")
        assert fit.names == dummies.names[1:4]
        assert_allclose(fit.se, dummies.se[1:4], rtol=1e-6)
        assert_allclose(fit.predict(table), dummies.predict(), rtol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_a_response_of_labels(kind):
    fit = fs.fit("a ~ x + b", KINDS[kind](DATA), family="multinomial")
    X = formulaic.model_matrix("x + b", DATA).iloc[:, 1:]
    arrays = fs.fit(X, DATA.a.to_numpy(), family="multinomial")
    assert fit.names == arrays.names
    same(fit, arrays)


def test_many_fits_take_formulas():
    fits = fs.fit_many("y ~ x + a", DATA, by="b", family="poisson", weights="w")
    for key, se in zip(fits.keys, fits.se, strict=True):
        one = fs.fit("y ~ x + a", DATA[DATA.b == key], family="poisson", weights="w")
        assert fits.names == one.names
        assert_allclose(se, one.se, rtol=1e-7)


def test_mixed_models_take_formulas():
    fit = fs.fit_mixed("y ~ x + a", DATA, groups="g", family="poisson")
    X = formulaic.model_matrix("x + a", DATA).iloc[:, 1:]
    arrays = fs.fit_mixed(X, DATA.y, groups=DATA.g, family="poisson")
    assert fit.names == arrays.names
    assert_allclose(fit.params, arrays.params, rtol=1e-7)


SPOILT = {
    "'1,5'": ["1,5", "2", "3,25"],
    "'1,234'": ["1,234", "987", "12"],
    "'oops'": ["0.5", "oops", "1.5"],
    "'n.a.'": [1, "n.a.", 0],
    r"'\$3'": ["$3", "$4", "$5"],
}


@pytest.mark.parametrize("shown", SPOILT)
@pytest.mark.parametrize("formula", ["y ~ v", "v ~ x", "y ~ log(v)"])
def test_spoilt_numbers_never_become_categories(shown, formula):
    with pytest.raises(fs.InputError, match=f"column 'v'.*{shown}"):
        fs.fit(formula, SMALL.assign(v=SPOILT[shown] * 8))


def test_numerals_may_be_declared_categories():
    assert len(fs.fit("y ~ C(v)", SMALL.assign(v=["1", "2", "3+"] * 8)).names) == 3
    assert len(fs.fit("y ~ v", SMALL.assign(v=["01", "02", "03"] * 8)).names) == 3


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ agee", "did you mean 'age'"),
        ("y ~ log(Z)", "did you mean 'z'"),
        ("y ~ x +", "cannot read the formula"),
        ("x + z", "one response"),
        ("y + z ~ x", "one response"),
        ("y ~ I(age^2)", r"write \*\*"),
        ("y ~ factor(k)", r"write C\(\)"),
        ("y ~ 0", "nothing to fit"),
        ("y ~ x + (1 | g)", "fit_mixed"),
        ("y ~ x | log(g)", "column names"),
        ("a ~ x", "column 'a' must be numeric"),
        ("y ~ log(y)", r"'log\(y\)' must be finite"),
        ("y ~ np.mean(x)", "one value per row"),
        ("y ~ C(x)", "too many"),
        ("y ~ C(g):C(age)", "too many"),
        ("y ~ name", "too many"),
        ("y ~ day", "convert it to numbers"),
        ("y ~ C(a, Treatment('west'))", "west"),
        ("y ~ C(a, levels=['east', 'north'])", "'south'"),
    ],
)
def test_bad_formulas(formula, message):
    table = make(2500).assign(
        day=pd.Timestamp(2020, 1, 1), name=[f"n{i % 2400}" for i in range(2500)]
    )
    with pytest.raises(fs.InputError, match=message):
        fs.fit(formula, table)


def test_a_dictionarys_columns_must_line_up():
    for x, message in [(DATA.x[:100], "100 rows"), (DATA.x[::-1], "index of column 'x'")]:
        with pytest.raises(fs.InputError, match=message):
            fs.fit("y ~ x", {"y": DATA.y, "x": x})


def test_large_integers_beside_a_nan_stay_apart():
    g = [np.nan, *(DATA.g[1:] + 2**60).tolist()]
    options = {"vcov": fs.Cluster("g"), "missing": "drop"}
    fit = fs.fit("y ~ x", {"y": DATA.y, "x": DATA.x, "g": g}, **options)
    same(fit, fs.fit("y ~ x", DATA[1:], **options))
    with pytest.warns(fs.FastSandwichWarning, match="integers round to the same"):
        fs.fit("y ~ x", DATA.assign(g=DATA.g + 2.0**54), **options)


@pytest.mark.parametrize("kind", ["pandas", "polars", "arrow"])
def test_times_keep_their_zone_and_their_nanoseconds(kind):
    t = pd.Timestamp("2021-06-01", tz="Asia/Tokyo") + pd.to_timedelta(DATA.g % 24, "h")
    table = KINDS[kind](DATA.assign(t=t, fine=pd.to_datetime(DATA.k, unit="ns")))
    same(fs.fit("y ~ I(t.dt.hour)", table), fs.fit(DATA.g % 24, DATA.y))
    same(fs.fit("y ~ C(fine)", table), fs.fit("y ~ C(k)", DATA))


def test_numbers_held_as_objects():
    z = DATA.z.astype(object).mask(DATA.index == 0, None)
    same(fs.fit("y ~ log(z)", DATA.assign(z=z), missing="drop"), fs.fit("y ~ log(z)", DATA[1:]))


def test_arrow_decimals_and_dates():
    day = pa.array(365 * DATA.g + 100, pa.int32()).cast(pa.date32())
    table = pa.table({"y": DATA.y, "k": pa.array(DATA.k).cast(pa.decimal128(22, 2)), "day": day})
    same(fs.fit("y ~ k + I(day.dt.year - 1970)", table), fs.fit("y ~ k + g", DATA))
