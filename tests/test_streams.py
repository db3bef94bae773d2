import pickle
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose
from support.streams import COVARIANCES, assert_same, panel

import fastsandwich as fs
from fastsandwich.streams import delimited, fitting, parquet, start, text

DATA = panel()
FORMULA = "count ~ scale(x)*region + center(log(z))"


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    """So that little tables take the paths of large ones."""
    monkeypatch.setattr("fastsandwich.streams.source.BATCH", 256)
    monkeypatch.setattr(fitting, "SAMPLED_PARTS", 2)
    monkeypatch.setattr(text, "HELD_BYTES", 30_000)
    monkeypatch.setattr(start, "MOST_VALUES", 4000)


def split(table, size=400):
    return pa.Table.from_pandas(table).to_batches(size)


def quietly(*arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fs.FastSandwichWarning)
        return fs.fit(*arguments, **options)


def check(formula, table, **options):
    fit, expected = (quietly(formula, data, **options) for data in (split(table), table))
    assert_same(fit, expected)
    return fit


@pytest.fixture
def folder(tmp_path):
    DATA.to_parquet(tmp_path / "one.parquet", row_group_size=100)
    DATA.to_csv(tmp_path / "one.csv", index=False)
    DATA.to_parquet(tmp_path / "keyed", partition_cols=["region"])
    for j in range(3):
        DATA[1000 * j : 1000 * j + 1000].to_parquet(tmp_path / f"part{j}.parquet")
        DATA[1000 * j : 1000 * j + 1000].to_csv(tmp_path / f"part{j}.csv.gz", index=False)
    return tmp_path


SOURCES = {
    "parquet": lambda folder: folder / "one.parquet",
    "parquet glob": lambda folder: f"{folder}/part*.parquet",
    "keyed folder": lambda folder: folder / "keyed",
    "csv": lambda folder: str(folder / "one.csv"),
    "csv list": lambda folder: sorted(folder.glob("*.gz")),
    "tiny batches": lambda folder: split(DATA, 7),
    "frames": lambda folder: [DATA[:0], DATA[:1], DATA[1:1700], pl.from_pandas(DATA[1700:])],
    "dataset": lambda folder: ds.dataset(folder / "one.parquet"),
    "lazy": lambda folder: pl.scan_parquet(folder / "one.parquet"),
}


@pytest.mark.parametrize("source", SOURCES)
def test_every_source(source, folder):
    options = {"family": "poisson", "weights": "w", "vcov": fs.Cluster("firm")}
    fit, expected = (fs.fit(FORMULA, data, **options) for data in (SOURCES[source](folder), DATA))
    assert_same(fit, expected)
    for vcov in (fs.Cluster("town"), "HC3"):
        assert_same(fit.with_vcov(vcov), expected.with_vcov(vcov))
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(DATA[-5:]), expected.predict()[-5:])


def test_a_huge_row_group_is_read_in_batches(folder, monkeypatch):
    monkeypatch.setattr(parquet, "LONGEST_PART", 500)
    assert_same(fs.fit(FORMULA, f"{folder}/part*.parquet"), fs.fit(FORMULA, DATA))


@pytest.mark.parametrize("vcov", COVARIANCES)
def test_every_covariance(vcov):
    check("b ~ x + z + region", DATA, family="binomial", link="probit", vcov=COVARIANCES[vcov])


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + z", {"freq_weights": "copies", "vcov": "HC3"}),
        ("y ~ 0 + region + I(1.7e9 + 60*x)", {"intercept": False, "threads": 1}),
        ("y ~ 1", {"family": "gamma"}),
        ("y ~ x + offset(log(z))", {"family": "gamma", "bread": "expected"}),
        ("y ~ x", {"family": fs.Tweedie(1.5), "offset": "z"}),
        ("count ~ x + C(year)", {"family": "negative_binomial"}),
        ("b ~ x", {"family": "negative_binomial"}),
        ("I(b*copies) ~ x", {"family": "binomial", "trials": "copies"}),
        ("region ~ z + w", {"family": "multinomial", "vcov": fs.Cluster("firm")}),
        ("y ~ poly(x, 2, raw=True) + np.where(z > 2, z, 0) + firm.str.endswith('1')", {}),
    ],
)
def test_families_and_options(formula, options):
    check(formula, DATA, **options)


def test_dates_as_times():
    table = DATA.assign(day=pd.to_datetime(DATA.year.astype(str), format="%Y"))
    table.loc[700, "day"] = pd.NaT
    check("y ~ x", table, vcov=fs.DriscollKraay("day"))


def test_missing_values_in_any_column():
    table = DATA.assign(
        x=DATA.x.mask(DATA.region == "east"),
        firm=DATA.firm.mask(DATA.index < 450),
        year=DATA.year.astype("Int64").mask(DATA.index == 1500),
    )
    for vcov in (fs.Cluster("firm", "year"), fs.Cluster("year")):
        fit = check(FORMULA, table, vcov=vcov)
    with pytest.raises(fs.InputError, match="'firm' is missing"):
        fit.with_vcov(fs.Cluster("firm"))
    with pytest.warns(fs.DroppedRowsWarning, match="1,000 of 3,000"):
        fs.fit("y ~ x", split(table))
    with pytest.raises(fs.InputError, match="'x' is missing.*row 2000;"):
        fs.fit("y ~ x", split(table), missing="raise")


@pytest.mark.parametrize("column", ["x", "y", "w", "z"])
def test_a_single_missing_value_is_found(column):
    values = DATA[column].to_numpy().copy()
    values[777] = -np.nan
    table = pa.Table.from_pandas(DATA.drop(columns=column)).append_column(column, pa.array(values))
    options = {"family": "gamma", "weights": "w", "offset": "z", "missing": "drop"}
    fit = fs.fit("y ~ x", table.to_batches(400), **options)
    assert fit.nobs == 2999
    assert_same(fit, fs.fit("y ~ x", table, **options))


def test_estimates_that_do_not_exist():
    table = DATA.assign(
        twice=2 * DATA.x + 1,
        dead=(DATA["count"] == 0) & (DATA.index > 2000),
        lone=DATA.index == 400,
        pair=DATA.index.isin([3, 403]),
        treated=DATA.firm == "f7",
    )
    fit = check("count ~ x + twice + dead", table, family="poisson")
    assert np.isnan(fit.params).tolist() == [False, False, True, True]
    assert np.isnan(check("y ~ x + lone", table).se).tolist() == [False, False, True]
    # Two rows at the same place in their batches are two units.
    assert np.isfinite(check("I(y*(1 - pair)) ~ pair", table).se).all()
    fit = check("y ~ x + treated", table, vcov=fs.Cluster("firm"))
    assert np.isnan(fit.se).tolist() == [False, False, True]
    with pytest.raises(fs.SeparationError):
        fs.fit("I(x > 0) ~ x", split(table), family="binomial")


def test_a_row_outside_the_sample_cannot_spoil_the_start():
    table = DATA.copy()
    table.loc[1234, "x"] = 500
    check("count ~ x", table, family="poisson")


def test_declared_order_of_levels(tmp_path):
    table = DATA.assign(region=pd.Categorical(DATA.region, ["north", "west", "east"]))
    table.to_parquet(tmp_path / "t.parquet", row_group_size=300)
    assert_same(fs.fit("y ~ region", tmp_path / "t.parquet"), fs.fit("y ~ region", table))


class Generated:
    """More rows than the test may hold."""

    passes = 0

    def __iter__(self):
        self.passes += 1
        for seed in range(100):
            x, u = np.random.default_rng(seed).normal(size=(2, 20_000))
            yield pa.record_batch({"x": x, "y": x > 2 * u, "g": np.arange(20_000) % 50})


def test_memory_is_bounded_and_passes_are_few(monkeypatch):
    monkeypatch.setattr(start, "MOST_VALUES", 100_000)
    fs.fit("y ~ x", split(DATA), vcov=fs.Cluster("firm"))  # imports what it needs
    data = Generated()
    tracemalloc.start()
    fit = fs.fit("y ~ x", data, family="binomial", link="probit", vcov=fs.Cluster("g"), threads=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fit.nobs == 2_000_000 and abs(fit.params[1] - 0.5) < 0.005
    assert peak < 8e6  # the columns take 32 MB
    assert data.passes <= 2 + 1 + 4  # two looks at the first batch, the sample, and Newton's


@pytest.mark.parametrize(
    "term",
    ["bs(x, df=4)", "poly(x, 2)", "lag(x)", "I(x - x.mean())", "np.cumsum(x)", "x.rank()"]
    + ["scale(center(x)**2)", "x.isin(z)", "I(x / np.max(x))", "I(x - x[0])"],
)
def test_terms_that_depend_on_other_rows_are_refused(term):
    with pytest.raises(fs.InputError, match="may depend on other rows"):
        fs.fit(f"y ~ {term}", split(DATA))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vcov": fs.HAC(lags=2)}, "HAC needs the data in memory"),
        ({"vcov": fs.Cluster("firm", kind="CR2")}, "CR2 needs"),
        ({"vcov": fs.PanelHAC("firm", "year")}, "PanelHAC needs"),
        ({"vcov": fs.Cluster("firn")}, "did you mean 'firm'"),
        ({"vcov": fs.Cluster(DATA.firm)}, "name of a column"),
        ({"weights": "x"}, "weights must not be negative"),
        ({"vcov": fs.DriscollKraay("year"), "freq_weights": "copies"}, "freq_weights"),
    ],
)
def test_refused_options(options, message):
    with pytest.raises(fs.InputError, match=message):
        fs.fit("y ~ z", split(DATA), **options)


def test_methods_that_need_the_rows_say_so():
    fit = fs.fit("y ~ x", split(DATA))
    for method in (fit.residuals, fit.scores, fit.leverage, fit.predict):
        with pytest.raises(fs.InputError, match="rows in memory"):
            method()


def test_one_shot_iterators():
    class Disguised:
        batches = iter(split(DATA))

        def __iter__(self):
            return self.batches

    for data in (iter(split(DATA)), pa.Table.from_pandas(DATA).to_reader()):
        with pytest.raises(fs.InputError, match="one-shot"):
            fs.fit("y ~ x", data)
    with pytest.raises(fs.InputError, match="same rows each time"):
        fs.fit("y ~ x", Disguised())


def test_changed_data(folder):
    data = split(DATA)
    fits = [fs.fit("y ~ x", source) for source in (data, folder / "one.parquet")]
    changed = DATA.assign(y=DATA.y.mask(DATA.index == 999, 0))
    data[:] = split(changed)
    changed.to_parquet(folder / "one.parquet")
    for fit in fits:
        with pytest.raises(fs.InputError, match="changed"):
            fit.with_vcov("HC3")


def test_every_pass_must_give_the_same_rows_in_any_order():
    class Query:
        def __init__(self, noise):
            self.rng, self.noise = np.random.default_rng(0), noise

        def __iter__(self):
            table = DATA.sample(frac=1, random_state=self.rng)
            return iter(split(table.assign(x=table.x + self.noise * self.rng.random(3000))))

    options = {"vcov": fs.Cluster("firm"), "weights": "w"}
    assert_same(*(fs.fit("y ~ x + region", data, **options) for data in (Query(0), DATA)))
    with pytest.raises(fs.InputError, match="changed"):
        fs.fit("y ~ x", Query(0.01))


def test_labels_must_have_one_type_in_every_batch():
    first, second = DATA[:1500], DATA[1500:]
    for formula, vcov in [("y ~ x", fs.Cluster("year")), ("y ~ C(year)", "HC1")]:
        fit = fs.fit(formula, [first, second.astype({"year": float})], vcov=vcov)
        assert_same(fit, fs.fit(formula, DATA, vcov=vcov))
        with pytest.raises(fs.InputError, match="one type"):
            fs.fit(formula, [first, second.astype({"year": str})], vcov=vcov)


def test_a_bad_value_is_placed_in_its_file(folder):
    part = DATA[1000:2000].copy()
    part.loc[1600, "y"] = -1
    part.to_parquet(folder / "part1.parquet")
    with pytest.raises(fs.InputError, match=r"y must be positive.*row 600 of .*part1\.parquet"):
        fs.fit("y ~ x", f"{folder}/part*.parquet", family="gamma")


def test_bad_files(folder):
    (folder / "empty.csv").touch()
    (folder / "ragged.csv").write_text("y,x\n1,2\n3,4,5\n6,7\n")
    (folder / "blank.csv").write_text("y,x\n1,\n3,NA\n")
    (folder / "header.csv").write_text("y,x\n")
    (folder / "cut.parquet").write_bytes((folder / "one.parquet").read_bytes()[:5000])
    pq.write_table(pa.table({"y": [1.0]}), folder / "part3.parquet")
    for name, message in [
        ("nothing.csv", "no file matches"),
        ("empty.csv", "empty"),
        ("header.csv", "are empty"),
        ("ragged.csv", "number of cells"),
        ("blank.csv", "'x' has no values"),
        ("cut.parquet", "cannot read"),
        ("part*.parquet", "part3.parquet has no column 'x'"),
        ("one.*", "not Parquet"),
    ]:
        with pytest.raises(fs.InputError, match=message):
            fs.fit("y ~ x", folder / name)


CLEAN = DATA[["y", "x", "region", "firm"]].round(6).to_csv(index=False)
SAVED = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "empty rows": CLEAN.replace("f7\n", "f7\n\n,,,\n"),
    "title": "Sales by firm\n\n" + CLEAN,
    "padded title": "Sales by firm,,,\n,,,\n" + CLEAN,
    "comments": "# Sales\n# by firm\n" + CLEAN,
    "spaces": CLEAN.replace(",", ", "),
    "old Mac": CLEAN.replace("\n", "\r"),
    "decimal commas": "Sales, by firm\n" + CLEAN.replace(",", ";").replace(".", ","),
    "details above": "Exported,today\nRows,3000\n\n" + CLEAN,
    "Excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "quoted line breaks": CLEAN.replace("f7\n", '"f7;\n,x"\n'),
    "semicolons in a column": CLEAN.replace(",f", ",;f").replace(";firm", "firm"),
    "spaces before quotes": CLEAN.replace(",east,", ', "east",').replace(",f7\n", ', "f, 7"\n'),
    "backslashes before quotes": CLEAN.replace("f7\n", '"7\\""\n'),
    "a backslash that ends a cell": CLEAN.replace("f7\n", '"C:\\"\n'),
    "a long cell": CLEAN.replace("\n", ",\n").replace("f7,", 'f7,"' + "1 2, " * 30_000 + '"', 1),
    "years as names": "Sales, by firm\n" + CLEAN.replace("\n", ",2020\n"),
    "a last cell with a line break": CLEAN.replace("\n", ',"a, b, c, d, e\n"\n'),
    "no-break spaces": CLEAN.replace("f7\n", "f\xa07\n", 9).replace("f7\n", "f 7\n"),
    "accents in two forms": CLEAN.replace("f7\n", "\u00e9\n", 9).replace("f7\n", "e\u0301\n"),
}


@pytest.mark.parametrize("saved", SAVED)
def test_text_files_as_people_save_them(saved, tmp_path):
    (path := tmp_path / "it's [1].csv").write_bytes(SAVED[saved].encode())
    options = {"vcov": fs.Cluster("firm")}
    expected = fs.fit("y ~ x + region", DATA.round(6), **options)
    assert_same(fs.fit("y ~ x + region", path, **options), expected)


@pytest.mark.parametrize("suffix", [".gz", ".GZ", ".zst"])
def test_packed_text_files(suffix, tmp_path):
    path = tmp_path / f"t.csv{suffix}"
    with pa.output_stream(path, "zstd" if suffix == ".zst" else "gzip") as file:
        file.write(CLEAN.encode())
    assert_same(fs.fit("y ~ x", path), fs.fit("y ~ x", DATA.round(6)))


def test_a_dot_does_not_stand_for_row_numbers(tmp_path):
    DATA[["y", "x"]].to_csv(tmp_path / "t.csv")
    assert fs.fit("y ~ .", tmp_path / "t.csv").names == ["Intercept", "x"]


def test_an_empty_row_is_not_an_incomplete_one(tmp_path):
    (path := tmp_path / "t.csv").write_text(CLEAN + ",,east,\n,,,\n")
    with pytest.warns(fs.DroppedRowsWarning, match="1 of 3,001"):
        fs.fit("y ~ x", path)


EUROPEAN = SAVED["decimal commas"]
DAMAGED = {
    "totals of the others": CLEAN + f"{DATA.y.sum():.2f},{DATA.x.sum():.4f},Total,\n",
    "never closed": CLEAN + '1,2,east,"f7\n1,2,east,f7\n',
    "cut short": CLEAN + "1,2,east\n",
    "line ends": CLEAN.replace("f7\n", "f7\r\n"),
    "only spaces": CLEAN.replace("f7\n", "f7\n  \n"),
    "stray delimiter": CLEAN.replace("\n", ",\n", 1),
    "no column 'y'": CLEAN.replace(".", ","),
    "'x'.*thousands": EUROPEAN + "1,5;1.234;east;f7\n",
    "'x'.*'oops'": EUROPEAN + "1,5;oops;east;f7\n",
    "'x'.*'1,234'": "y;x\n1;1,234\n2;987\n4;2,000\n",
    "not utf-8": CLEAN.replace("west", "\udce9st"),
}


@pytest.mark.parametrize("message", DAMAGED)
def test_damaged_text_files(message, tmp_path):
    (path := tmp_path / "t.csv").write_bytes(DAMAGED[message].encode(errors="surrogateescape"))
    with pytest.raises(fs.InputError, match=message):
        fs.fit("y ~ x", path)


def test_a_columns_type_is_that_of_the_whole_file(tmp_path):
    table = DATA.assign(late=DATA.z.mask(DATA.index < 1000), id=DATA.year.astype(str))
    table["whole"] = pd.Series([*DATA.copies[:-1], 1.5], dtype=object)
    table.loc[2999, "id"] = "A12"
    table["long"] = [f"{10**22 + year}" for year in DATA.year.tolist()]
    table["plus"], table["minus"] = (
        "+" + table.long.str[:14] + table.long.str[-4:],
        "-" + table.long,
    )
    table.to_csv(path := tmp_path / "t.csv", index=False, na_rep="NA")
    for vcov in map(fs.Cluster, ["id", "long", "plus", "minus"]):
        fits = (quietly("y ~ late + whole", data, vcov=vcov) for data in (path, table))
        assert_same(*fits)


@pytest.mark.parametrize("formula", ["y ~ v", "v ~ x"])
@pytest.mark.parametrize("column", ["z", "copies"])
@pytest.mark.parametrize("word", ["oops", "1,5", "12,345.5"])
def test_a_spoilt_value_late_in_a_file_is_named(formula, column, word, tmp_path):
    table = DATA.assign(v=[*DATA[column][:-1].astype(str), word])
    table.to_csv(tmp_path / "t.csv", index=False)
    table.to_parquet(tmp_path / "t.parquet")
    for name in ("t.csv", "t.parquet"):
        with pytest.raises(fs.InputError, match=f"column 'v'.*'{word}'"):
            fs.fit(formula, tmp_path / name)


def test_column_names_stay_text(tmp_path):
    name = 'a"); DROP TABLE t; --'
    DATA.rename(columns={"x": name, "w": "w.#1 *"}).to_csv(tmp_path / "t.csv", index=False)
    fit = fs.fit(f"y ~ `{name}`", tmp_path / "t.csv", weights="w.#1 *")
    assert fit.names[1] == name
    assert_allclose(fit.se, fs.fit("y ~ x", DATA, weights="w").se)


def test_text_is_parsed_once(folder, monkeypatch):
    calls, parse = [], delimited.DelimitedFile.read
    monkeypatch.setattr(delimited.DelimitedFile, "read", lambda *a: calls.append(a) or parse(*a))
    fs.fit(FORMULA, folder / "one.csv", family="poisson").with_vcov("HC3")
    assert len(calls) == 1


def test_progress(capsys):
    fs.fit("y ~ x", split(DATA))
    assert capsys.readouterr() == ("", "")
    fs.fit("y ~ x", split(DATA), progress=True)
    assert "pass 1" in capsys.readouterr().err
