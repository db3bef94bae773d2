import io
import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import T

import fastsandwich as fs
from fastsandwich.command import main

ROOT = Path(__file__).parent.parent
TABLE = pd.DataFrame({name: getattr(T, name) for name in "ixghwycb"})


@pytest.fixture
def run(tmp_path, capsys):
    def call(*arguments, table=TABLE):
        table.to_csv(tmp_path / "t.csv", index=False)
        status = main(["fit", str(tmp_path / "t.csv"), *arguments])
        return status, *capsys.readouterr()

    return call


@pytest.mark.parametrize(
    ("arguments", "slope_se"),
    [
        (["y ~ x"], 0.1044526),
        (["y ~ x", "--cluster", "g"], 0.1064748),
        (["y ~ x", "--cluster", "g", "--vcov", "cr2"], 0.1074302),
        (["y ~ x | g", "--cluster", "g", "--vcov", "CR2"], 0.1020205),
        (["y ~ x", "--freq-weights", "w"], 0.0643326),
        (["y ~ x", "--vcov", "HAC", "--lags", "2", "--time", "i"], 0.0855861 * (24 / 22) ** 0.5),
        (["c ~ x", "--family", "poisson", "--vcov", "HC3"], 0.0453431),
        (["c ~ x", "--family", "tweedie", "--power", "1", "--vcov", "HC3"], 0.0453431),
        (["b ~ x", "--family", "binomial", "--link", "probit", "--vcov", "HC0"], 0.0795211),
    ],
)
def test_options(run, arguments, slope_se):
    status, out, err = run(*arguments, "--json")
    assert (status, err) == (0, "")
    assert_allclose(json.loads(out)["se"][-1], slope_se, atol=1e-7)


def test_several_labels(run):
    for arguments, vcov in [
        (["--cluster", "g", "--cluster", "w"], fs.Cluster("g", "w")),
        (["--vcov", "DriscollKraay", "--time", "g", "--lags", "1"], fs.DriscollKraay("g", 1)),
    ]:
        result = json.loads(run("y ~ 1", "--json", *arguments)[1])
        assert_allclose(result["se"], fs.fit("y ~ 1", TABLE, vcov=vcov).se)


def test_by(run):
    result = json.loads(run("y ~ x", "--by", "h", "--json")[1])
    assert result["keys"] == [0, 1, 2, 3]
    assert_allclose(result["se"][2], fs.fit("y ~ x", TABLE[TABLE.h == 2]).se)
    assert run("y ~ x", "--by", "h")[1].count(" ok\n") == 5


def test_json_is_strict_and_warnings_go_to_standard_error(run):
    status, out, err = run("y ~ x + I(2*x)", "--json")
    assert status == 0 and err.startswith("fastsandwich: warning: Collinear")
    assert json.loads(out, parse_constant=pytest.fail)["params"][2] is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "FORMULA"),
        (["y ~ xx"], "did you mean 'x'"),
        (["y ~ x +"], "cannot read the formula"),
        (["y ~ x", "--family", "poison"], "'poisson'"),
        (["y ~ x", "--family", "binomial"], "[0, 1]"),
        (["y ~ x", "--cluster", "g", "--vcov", "HC3"], "--cluster"),
        (["y ~ x", "--vcov", "CR1"], "--cluster"),
        (["y ~ x", "--vcov", "DriscollKraay"], "--time"),
        (["y ~ x", "--lags", "2"], "--lags"),
        (["y ~ x", "--by", "hh"], "did you mean 'h'"),
        (["y ~ x", "--level", "95"], "--level"),
        (["y ~ x", "--threads", "0"], "threads"),
    ],
)
def test_bad_input_gives_one_line(run, arguments, message):
    status, out, err = run(*arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


def test_a_missing_extra_is_named(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    status, _, err = run("y ~ x")
    assert status == 2 and "[files]" in err


def test_cells_cannot_steer_the_terminal(run):
    out = run("y ~ v", table=TABLE.assign(v=["a", "b\x1b[2J"] * 12))[1]
    assert "\x1b" not in out and r"b\x1b[2J" in out


def test_an_ascii_terminal(run, monkeypatch):
    monkeypatch.setattr(sys, "stdout", out := io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert run("y ~ v", table=TABLE.assign(v=["a", "é"] * 12))[0] == 0
    out.seek(0)
    assert r"v[T.\xe9]" in out.read()


def test_a_terminal_gets_a_progress_bar(run, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "parsing" in run("y ~ x")[2]


def test_as_a_program():
    path, formula = ROOT / "examples" / "data" / "randhie.csv", "visits ~ coinsurance + C(site)"
    arguments = ["fit", path, formula, "--family", "poisson", "--cluster", "person"]
    done = subprocess.run(
        [sys.executable, "-m", "fastsandwich", *arguments], cwd=ROOT, capture_output=True, text=True
    )
    fit = fs.fit(formula, pd.read_csv(path), family="poisson", vcov=fs.Cluster("person"))
    assert (done.returncode, done.stderr, done.stdout) == (0, "", f"{fit}\n")
