"""log Z against enumeration, Kaufman's formula in mpmath, Onsager's limit and dense matrices."""

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.ising_reference import enumerated, enumerated_jet, precise

import fastsandwich as fs
from fastsandwich.ising import BETA_C, log_z
from fastsandwich.ising.partition import jets

SMALL = [(1, 1), (1, 2), (1, 5), (2, 2), (2, 3), (3, 2), (3, 3), (3, 4), (5, 3), (4, 4), (2, 7)]
BETAS = np.outer([1, -1], [0, 1e-9, 2e-4, 0.3, BETA_C, 0.6, 1, 1.5, 2.5, 6]).ravel()


def jet(*args, **options):
    return np.stack([log_z(*args, derivative=d, **options) for d in range(3)], axis=-1)


@pytest.mark.parametrize(
    ("rows", "cols", "beta", "expected"),
    [
        (1, 5, 0.3, (5.18953551110154, 6.48944694388476, 4.96865357947076)),
        (2, 3, 0.3, (5.09446903293287, 6.73499901884518, 25.6877791135169)),
        (3, 3, -0.6, (8.35986298918467, -5.43682802166152, 2.41371064739179)),
        (4, 4, 0, (11.0903548889591, 0, 32)),
        (4, 4, 0.3, (12.7855233257137, 13.5048651779817, 78.3986939691657)),
        (3, 5, 0.6, (18.8562452814190, 28.5039230078936, 14.4008053125163)),
        (64, 64, BETA_C, (3808.67228341981, 5832.45164475601, 46236.2184441297)),
        (100, 1000, 0.3, (79055.9070951263, 70449.9070832445, 318100.225413384)),
    ],
)
def test_check_values(rows, cols, beta, expected):
    assert_allclose(jet(rows, cols, beta), expected, rtol=1e-13)


@pytest.mark.parametrize(
    ("boundary", "exact", "error"),
    [
        ("periodic", 13.2065463814522, -0.122933042734445),
        ("free", 12.4692943430046, -0.00595637207620509),
    ],
)
def test_check_values_with_a_field(boundary, exact, error):
    value = log_z(4, 4, 0.3, 0.1, boundary)
    assert_allclose(value, exact, rtol=1e-14)
    assert_allclose(log_z(4, 4, 0.3, 0.1, boundary, strip=3) - value, error, rtol=1e-11)


@pytest.mark.parametrize("shape", SMALL)
def test_torus_against_enumeration(shape):
    betas = np.append(BETAS, [30, -30, 500, -500, 1e6, -1e6])
    expected = [enumerated_jet(*shape, beta) for beta in betas]
    assert_allclose(jet(*shape, betas), expected, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("boundary", ["free", "periodic"])
@pytest.mark.parametrize("shape", SMALL)
def test_transfer_matrix_against_enumeration(shape, boundary):
    for field in (0, 0.2, -1.3):
        expected = []
        for beta in BETAS:
            value, mean, cov = enumerated(*shape, beta, field, boundary)
            expected.append([value, mean[0], cov[0, 0], mean[1], cov[0, 1], cov[1, 1]])
        found = jets(*shape, BETAS, field, boundary == "periodic", 6, 2)
        assert_allclose(found, expected, rtol=1e-11, atol=1e-12)
        found = jet(*shape, BETAS, field, boundary)
        assert_allclose(found, np.array(expected)[:, :3], rtol=1e-11, atol=1e-12)


@pytest.mark.parametrize("boundary", ["free", "periodic"])
def test_huge_parameters_do_not_overflow(boundary):
    for beta, field in ((500, 0.3), (500, -400), (0.2, 900), (-0.2, 900)):
        expected = enumerated_jet(3, 4, beta, field, boundary)
        assert_allclose(jet(3, 4, beta, field, boundary), expected, rtol=1e-13, atol=1e-12)


@pytest.mark.parametrize("boundary", ["free", "periodic"])
@pytest.mark.parametrize("shape", [(1, 2), (1, 7), (2, 3), (2, 7), (3, 3), (3, 5), (4, 4)])
def test_opposed_beta_and_field_up_to_the_limit(shape, boundary):
    for ratio in (0.01, 0.9, 1.7, 2.5, 3.3, 4.2, 50):
        beta = -75 / (min(shape) + 1) / (1 if boundary == "periodic" else min(ratio, 1)) * 0.9999
        expected = enumerated_jet(*shape, beta, ratio * beta, boundary)
        assert_allclose(jet(*shape, beta, ratio * beta, boundary), expected, 1e-12, 1e-11)


@pytest.mark.parametrize("shape", [(20, 20), (7, 300), (5, 10**6), (41, 40)])
def test_relative_accuracy_against_mpmath(shape):
    for beta in (1e-9, -1e-5, 2e-4, -0.3, 0.44, BETA_C, 0.6, 1.49, 1.5, 6):
        assert_allclose(jet(*shape, beta), precise(*shape, beta, 160), rtol=2e-11)


def test_many_modes_against_mpmath():
    assert_allclose(jet(601, 700, BETA_C), precise(601, 700, BETA_C, 60), rtol=1e-12)


@pytest.mark.parametrize("shape", [(15, 15), (14, 15), (15, 16), (3, 101), (4, 101), (21, 23)])
def test_frustrated_torus_where_the_four_products_cancel(shape):
    for beta in (-BETA_C, -0.47, -0.6, -1, -2):
        expected = precise(*shape, beta, 120 + int(-4 * beta * sum(shape)))
        assert_allclose(jet(*shape, beta), expected, rtol=1e-9)


def test_large_frustrated_torus_pays_the_interface_tension():
    """Onsager's tension along an axis, and Fisher and Ferdinand's along the diagonal."""
    side, beta = 999_999, 0.6
    for shape, tension in [
        ((side, side + 1), 2 * beta + np.log(np.tanh(beta))),
        ((side - 1, side), 2 * beta + np.log(np.tanh(beta))),
        ((side, side), 2 * np.log(np.sinh(2 * beta))),
    ]:
        assert_allclose((log_z(*shape, beta) - log_z(*shape, -beta)) / side, tension, rtol=1e-4)


@pytest.mark.parametrize("beta", [0.1, 0.4, 0.5, 1.2, 1.6])
def test_onsager_limit(beta):
    def bulk(b):
        k = 2 * mp.sinh(2 * b) / mp.cosh(2 * b) ** 2
        mean = mp.quad(lambda x: mp.log(1 + mp.sqrt(1 - (k * mp.sin(x)) ** 2)), [0, 1.2, mp.pi / 2])
        return mp.log(mp.sqrt(2) * mp.cosh(2 * b)) + mean / mp.pi

    with mp.workdps(20):
        expected = [float(value) for value in mp.diffs(bulk, beta, 2)]
    expected[0] += np.log(2) / 1e12 * (beta > BETA_C)
    assert_allclose(jet(10**6, 10**6, beta) / 1e12, expected, rtol=1e-11)


def test_critical_point_of_the_largest_torus():
    """The free energy and energy are Onsager's, and the variance grows as (8/π) log(side)."""
    large, small = jet(10**6, 10**6, BETA_C) / 1e12, jet(10**5, 10**5, BETA_C) / 1e10
    assert_allclose(large[0], float(np.log(2) / 2 + 2 * mp.catalan / mp.pi), rtol=1e-11)
    assert_allclose(large[1], np.sqrt(2), rtol=1e-6)
    assert_allclose(large[2] - small[2], 8 / np.pi * np.log(10), rtol=1e-5)


def plain_transfer(width, length, beta, field):
    """log Z of a free strip, one spin at a time."""
    spins = np.meshgrid(*[[1.0, -1.0]] * width, indexing="ij", sparse=True)
    column = np.exp(field * sum(spins) + beta * sum(map(np.multiply, spins, spins[1:])))
    x, total = column, 0.0
    for _ in range(length - 1):
        for axis in range(width):
            x = np.exp(beta) * x + np.exp(-beta) * np.flip(x, axis)
        total += np.log(x.max())
        x = x / x.max() * column
    return total + np.log(x.sum())


@pytest.mark.parametrize(
    ("width", "length", "beta"),
    [(5, 901, 0.5), (6, 400, -0.7), (7, 403, -0.4), (9, 30, 0.4), (12, 13, -0.5), (17, 17, -0.3)],
)
def test_wide_and_long_free_strips(width, length, beta):
    found = jet(length, width, beta, 0.07, "free")
    assert_allclose(found[0], plain_transfer(width, length, beta, 0.07), rtol=1e-13)
    above, below = jet(width, length, [beta + 1e-5, beta - 1e-5], 0.07, "free")
    assert_allclose(found[1:], (above - below)[:2] / 2e-5, rtol=1e-7)


def test_threads_share_a_wide_strip_and_change_nothing():
    one, two = (log_z(19, 19, 0.3, 0.1, "free", 1, threads=threads) for threads in (1, 2))
    assert one == two
    expected = 361 * np.log(2 * np.cosh(0.4))
    assert_allclose(log_z(19, 19, 0, 0.4, "free"), expected, rtol=1e-14)


@pytest.mark.parametrize("shape", [(6, 2001), (9, 10), (11, 11)])
def test_periodic_transfer_matrix_meets_kaufman_at_zero_field(shape):
    betas = np.array([0.3, -0.3, 0.6, -0.6])
    assert_allclose(jet(*shape, betas, 1e-12), jet(*shape, betas), rtol=1e-10)


def test_strips_follow_their_definition():
    for boundary, field in (("periodic", 0), ("periodic", 0.2), ("free", 0)):
        wide, narrow = (jet(k, 30, 0.3, field, boundary) for k in (5, 4))
        assert_allclose(jet(40, 30, 0.3, field, boundary, strip=5), 36 * wide - 35 * narrow)
    assert log_z(9, 30, 0.3, strip=9) == log_z(9, 30, 0.3)


def test_result_takes_the_shape_of_beta():
    betas = np.linspace(0, 1, 24).reshape(4, 6)[:, ::2]
    for boundary in ("periodic", "free"):
        each = [[log_z(5, 6, beta, boundary=boundary) for beta in row] for row in betas]
        assert_allclose(log_z(5, 6, betas, boundary=boundary), each, rtol=1e-15)
        assert log_z(5, 6, [], boundary=boundary).shape == (0,)
        assert isinstance(log_z(5, 6, 1, boundary=boundary), float)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rows": 0}, "rows must be a whole number"),
        ({"rows": 4.5}, "rows must be a whole number"),
        ({"cols": 10**6 + 1}, "1,000,000"),
        ({"beta": np.nan}, "beta must be finite"),
        ({"beta": [0.1, np.inf]}, "beta must be finite"),
        ({"beta": "0.3"}, "real numbers"),
        ({"field": [0.1, 0.2]}, "one number"),
        ({"boundary": "torus"}, "'periodic', 'free'"),
        ({"derivative": 3}, "derivative"),
        ({"strip": 1}, "strip"),
        ({"strip": 31}, "strip"),
        ({"boundary": "free"}, "limited to 24.*strip=k"),
        ({"boundary": "free", "strip": 25}, "limited to 24"),
        ({"field": 0.1}, "limited to 16.*strip=k"),
        ({"rows": 5, "beta": -40.0, "field": 90}, "underflows"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(fs.InputError, match=message):
        log_z(**{"rows": 30, "cols": 30, "beta": 0.3} | change)


def test_an_array_without_axes_is_a_side():
    assert fs.ising.log_z(np.array(4), 5, 0.0) == pytest.approx(20 * np.log(2))
