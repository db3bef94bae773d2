import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import DenseFit, T, reference
from support.cases import MODELS, simulate
from support.dependence import assert_same_matrix, distances, pair_meat

import fastsandwich as fs

PEERS = reference("dependence")["conley"]
RNG = np.random.default_rng(0)
U, V = RNG.random((2, 1203))
PLACES = {
    "a country": (25 + 24 * U, -125 + 58 * V),
    "the date line": (-5 + 10 * U, (355 + 10 * V) % 360 - 180),
    "longitudes to 360": (50 + 5 * U, (355 + 10 * V) % 360),
    "the poles": (np.minimum(85 + 6 * U, 90) * np.where(V * 99 % 2 < 1, 1, -1), 360 * V - 180),
    "the globe": (np.degrees(np.arcsin(2 * U - 1)), 360 * V - 180),
    "towns": (np.floor(9 * U), np.floor(7 * V)),
    "cities": (np.floor(3 * U) * 9 + RNG.random(1203) / 1e5, np.floor(3 * V) + V / 1e5),
    "a meridian": (60 * U, 0 * V),
}


def weights(lat, lon, cutoff, kernel="uniform"):
    ratio = distances(lat, lon) / cutoff
    return (ratio <= 1) * (1 - ratio if kernel == "bartlett" else 1.0)


@pytest.mark.parametrize("cutoff", PEERS)
def test_matches_fixest(cutoff):
    i = np.arange(1, 1001)
    lat, lon = -30 + 15 * (i * 2**0.5 % 1), (350 + 20 * (i * 3**0.5 % 1)) % 360 - 180
    x, y = np.sin(lat) + np.cos(i), np.sin(lat + lon) + np.cos(i**2)
    assert_same_matrix(fs.fit(x, y, vcov=fs.Conley(lat, lon, int(cutoff))).raw_cov, PEERS[cutoff])


@pytest.mark.parametrize("kernel", ["uniform", "bartlett"])
@pytest.mark.parametrize("place", PLACES)
def test_anywhere_on_the_globe(place, kernel):
    lat, lon = PLACES[place]
    apart = distances(lat, lon)
    for k, cutoff in [(1, 5), (10, 150), (3, 0.4 * apart.max()), (19, 0.9 * apart.max())]:
        scores = np.random.default_rng(k).standard_normal((len(lat), k)) + 0.1
        pairs = (apart <= cutoff) * (1 - apart / cutoff if kernel == "bartlett" else 1)
        meat = fs.meat(scores, fs.Conley(lat, lon, cutoff, kernel), threads=2)
        assert_same_matrix(meat, pair_meat(scores, pairs), 1e-10)


@pytest.mark.parametrize("n", [2, 15, 16, 17, 32, 33, 64, 65])
def test_few_points(n):
    scores, lon = RNG.random((n, 1)), np.arange(n) ** 1.5
    meat = fs.meat(scores, fs.Conley(0 * lon, lon / 2, 50 * n - 51))
    assert_same_matrix(meat, pair_meat(scores, weights(0 * lon, lon / 2, 50 * n - 51)))


@pytest.mark.parametrize(("family", "link"), MODELS)
def test_every_family_with_frequencies_and_dropped_rows(family, link):
    x, y = simulate(300, 2, family, link)
    lat, lon, copies = 10 * U[:300], 10 * V[:300], np.arange(300) % 4
    kept, options = np.arange(300) % 7 > 0, {"family": family, "link": link}
    vcov = fs.Conley(np.where(kept, lat, np.nan), lon, 90, "bartlett")
    fit = fs.fit(x, y, freq_weights=copies, vcov=vcov, missing="drop", **options)
    dense = DenseFit(x, y, freq_weights=copies * kept, **options)
    meat = pair_meat(dense.scores, weights(lat[dense.rows], lon[dense.rows], 90, "bartlett"))
    assert_same_matrix(fit.cov, dense.bread @ meat @ dense.bread, 1e-8)


def test_a_pair_at_the_cutoff_counts():
    scores, lat = RNG.random((60, 2)), np.arange(60.0)
    meat = fs.meat(scores, fs.Conley(lat, 0 * lat + 33, np.radians(2) * 6371))
    assert_allclose(meat, fs.meat(scores, fs.HAC("truncated", lags=2)))


def test_a_tiny_cutoff_clusters_by_place():
    lon = np.where(T.h % 2, 180, -180)
    for kernel in ("uniform", "bartlett"):
        fit = fs.fit(T.X, T.y).with_vcov(fs.Conley(T.g, lon, 1e-3, kernel), adjust=1)
        assert_allclose(fit.se, (0.4514954, 0.0950613), atol=1e-7)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((T.g, T.h, 700), "every point is within 700 km"),
        ((T.g, T.h, 700, "bartlett"), "every point"),
        ((T.g * 30 - 75, T.h * 90, 1e9), "every point"),
        ((T.g * 0, T.h * 0, 1), "every point"),
        ((T.g + 88, T.h, 100), "lat must be in degrees from -90 to 90, but row 12"),
        ((T.g, T.h * 1e3, 100), "lon must be in degrees"),
        ((np.where(T.i == 3, np.nan, T.g), T.h, 100), "lat is missing"),
        ((T.g, T.h, 0), "positive"),
        ((T.g, T.h, np.nan), "positive"),
        ((T.g, T.h, 100, "gauss"), "bartlett"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(fs.InputError, match=message):
        fs.fit(T.X, T.y, vcov=fs.Conley(*arguments))


def test_only_rows_in_use_can_be_out_of_reach():
    with pytest.raises(fs.InputError, match="every point"):
        fs.fit(T.X, T.y, weights=T.g < 2, vcov=fs.Conley(T.g, T.h, 400))


@pytest.mark.parametrize("kernel", ["uniform", "bartlett"])
def test_an_island_within_the_cutoff_is_one_cluster(kernel):
    rng, island = np.random.default_rng(0), np.arange(200) < 20
    lat, lon = np.where(island, rng.normal(0, 0.01, (2, 200)), rng.uniform(30, 40, (2, 200)))
    x, y = rng.standard_normal((2, 200))
    with pytest.warns(fs.EstimabilityWarning, match="within the cutoff alone identifies x1"):
        fit = fs.fit(np.column_stack([x, island]), y, vcov=fs.Conley(lat, lon, 100, kernel))
    assert np.isnan(fit.se).tolist() == [False, False, True]
    assert np.isfinite(fs.fit(x, y, vcov=fs.Conley(lat, lon, 100, kernel)).se).all()
