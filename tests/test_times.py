import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from support import T

import fastsandwich as fs

TICKS = (T.i + 2 * T.g)[np.random.default_rng(0).permutation(24)]
ZONE = "America/New_York"


def dates(freq, start="2021-03-01", **options):
    return pd.date_range(start, periods=40, freq=freq, **options)[TICKS]


def periods(freq):
    return pd.period_range("2021-03-01", periods=40, freq=freq)[TICKS]


TIMES = {
    "floats": (TICKS - 7.0, None),
    "float32": (TICKS.astype("f4"), None),
    "int8": ((TICKS + 94).astype("i1"), None),
    "huge": (TICKS.astype("u8") + np.uint64(2**63 - 9), None),
    "list": ([int(t) + 10**30 for t in TICKS], None),
    "nullable": (pd.Series(TICKS, dtype="Int64"), None),
    "categorical": (pd.Categorical(TICKS), None),
    "column": (TICKS[:, None], None),
    "days": (dates("D"), "1 day"),
    "weeks": (pd.Series(dates("W")), "1 week"),
    "four weeks": (dates("28D"), "4 weeks"),
    "minutes": (dates("15min").to_numpy(), "15 minutes"),
    "month starts": (dates("MS"), "1 month"),
    "month ends": (dates(pd.offsets.MonthEnd()), "1 month"),
    "business month ends": (dates(pd.offsets.BusinessMonthEnd()), "1 month"),
    "third Fridays": (dates("WOM-3FRI"), "1 month"),
    "quarter ends": (dates(pd.offsets.QuarterEnd()), "1 quarter"),
    "years": (dates("YS", "1950"), "1 year"),
    "numpy months": (dates("QS").to_numpy().astype("M8[M]"), "1 quarter"),
    "numpy years": (TICKS.astype("M8[Y]"), "1 year"),
    "numpy scalars": (list(dates("D").to_numpy()), "1 day"),
    "python dates": (list(dates("MS").date), "1 month"),
    "timestamps": (list(dates("D")), "1 day"),
    "durations": (pd.to_timedelta(TICKS, unit="h"), "1 hour"),
    "python durations": ([datetime.timedelta(int(t)) for t in TICKS], "1 day"),
    "quarters": (pd.Series(periods("Q")), None),
    "two months": (periods("2M"), None),
    "list of periods": (list(periods("D")), None),
    "days over a clock change": (pd.Series(dates("D", tz=ZONE)), "1 day"),
    "hours over a clock change": (dates("h", "2021-11-06 12:00", tz=ZONE), "1 hour"),
    "python zone": (list(dates("MS", tz="Asia/Tokyo").to_pydatetime()), "1 month"),
    "polars": (pl.Series(TICKS), None),
    "polars dates": (pl.Series(list(dates(pd.offsets.MonthEnd()).date)), "1 month"),
    "polars zone": (pl.Series(dates("D").to_numpy()).dt.replace_time_zone(ZONE), "1 day"),
    "arrow": (pa.array(list(dates("QS").date)), "1 quarter"),
    "arrow in pandas": (pd.Series(dates("D").date, dtype="date32[pyarrow]"), "1 day"),
}
ESTIMATORS = {
    "HAC": lambda time: fs.HAC(lags=3, time=time),
    "DriscollKraay": lambda time: fs.DriscollKraay(time, 3),
    "PanelHAC": lambda time: fs.PanelHAC(T.h % 2, time, 3),
}


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("kind", TIMES)
def test_every_kind_of_time_gives_the_same_lags(kind, estimator):
    (time, step), vcov = TIMES[kind], ESTIMATORS[estimator]
    fit = fs.fit(T.X, T.y, vcov=vcov(time))
    assert_allclose(fit.cov, fit.with_vcov(vcov(TICKS)).cov, rtol=1e-12)
    assert fit.to_dict().get("time step") == step


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize(
    "time", [TICKS * 1.0, dates(pd.offsets.MonthEnd()), periods("Q"), dates("D", tz=ZONE)]
)
def test_missing_times(time, estimator):
    vcov, kept = ESTIMATORS[estimator], T.i % 9 > 0
    time = pd.Series(time).where(kept)
    with pytest.raises(fs.InputError, match="time is missing"):
        fs.fit(T.X, T.y, vcov=vcov(time))
    fit = fs.fit(T.X, T.y, vcov=vcov(time), missing="drop")
    assert_allclose(fit.cov, fs.fit(T.X, T.y, weights=kept, vcov=vcov(TICKS)).cov)


def with_stray(freq):
    regular = pd.date_range("2021-01-31", periods=23, freq=freq)
    return regular.insert(0, regular[0] - pd.Timedelta(days=1))


@pytest.mark.parametrize(
    ("time", "message"),
    [
        (2000 + T.i / 4, "whole periods, but holds 2000.25"),
        (np.where(T.i == 3, np.inf, T.i), "whole periods"),
        (T.i.astype(str), "integers, dates or periods"),
        ([*range(23), datetime.date(2020, 1, 1)], "all of one kind"),
        (T.i * 2**57, "span"),
        (with_stray("W"), "ambiguous: it has gaps of 1 day and of 1 week"),
        (with_stray(pd.offsets.MonthEnd()), "ambiguous"),
        (pd.date_range("2021", periods=24, freq="SMS"), "ambiguous"),
        (np.cumsum(1 + T.i**3).astype("M8[s]"), "ambiguous"),
    ],
)
def test_bad_times(time, message):
    for vcov in ESTIMATORS.values():
        with pytest.raises(fs.InputError, match=message):
            fs.fit(T.X, T.y, vcov=vcov(time))


def test_weekdays_count_in_calendar_days_and_say_so():
    days = pd.bdate_range("2021-03-01", periods=24)
    with pytest.warns(fs.FastSandwichWarning, match="trading days"):
        fit = fs.fit(T.X, T.y, vcov=fs.HAC(lags=3, time=days))
    assert_allclose(fit.cov, fit.with_vcov(fs.HAC(lags=3, time=days.day_of_year)).cov)
