"""The error of the reduced-dependence approximation, and the widths at which it is harmless."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.ising_reference import precise_error

import fastsandwich as fs
from fastsandwich.ising import (
    BETA_C,
    check,
    decay_rate,
    error,
    log_z,
    min_strip,
    sample,
    score_error,
)


@pytest.mark.parametrize(
    ("m", "k", "beta", "expected"),
    [
        (16, 4, 0.3, (-3.65309031536365, -22.7183279363286)),
        (100, 40, 0.2, (-6.69004357015071e-19, -1.74550301344698e-16)),
        (50, 10, BETA_C, (-4.96730283949983, -2.35311193007208)),
        (50, 10, 0.6, (-0.0122906417317043, 0.626387006799672)),
        (100, 40, 0.6, (-1.18786342993441e-17, 2.96519294280779e-15)),
    ],
)
def test_check_values(m, k, beta, expected):
    assert_allclose((error(m, k, beta), score_error(m, k, beta)), expected, rtol=1e-12)


@pytest.mark.parametrize(("m", "k"), [(3, 2), (4, 2), (16, 5), (13, 6), (9, 8)])
def test_against_mpmath(m, k):
    for beta in (1e-3, 0.2, -0.2, 0.44, -0.43, BETA_C, -BETA_C, 0.4407, 0.6, -0.6, 3):
        found = error(m, k, beta), score_error(m, k, beta)
        assert_allclose(found, precise_error(m, k, beta, 260)[:2], rtol=1e-11)


def test_tiny_errors_keep_their_digits():
    expected = precise_error(90, 80, 0.01, 400)[:2]
    assert abs(expected[1]) < 1e-140
    assert_allclose((error(90, 80, 0.01), score_error(90, 80, 0.01)), expected, rtol=1e-12)


def test_critical_error_of_a_huge_torus_follows_conformal_theory():
    m, k = 10**6, 10**4
    assert_allclose(error(m, k, BETA_C), -np.pi / 12 * m * (m - 2 * k + 1) / (k * (k - 1)), 1e-3)
    assert_allclose(score_error(m, k, BETA_C), -0.62244 * m, rtol=1e-3)


def test_errors_vanish_where_they_must():
    assert not error(9, 9, [0.3, -0.7, BETA_C]).any()
    assert not score_error(9, 9, [0.3, -0.7, BETA_C]).any()
    assert not error(9, [2, 3, 4], 0).any()
    # A torus of one row has an edge from each site to itself.
    assert_allclose(score_error(9, [2, 3, 4], 0), [-63, 0, 0], atol=1e-12)
    assert error(9, 4, 1e5) == score_error(9, 4, 1e5) == 0


def test_decay_rate():
    beta = np.array([0.01, 0.3, 0.6, 3])
    s = np.sinh(2 * beta)
    assert_allclose(decay_rate(beta), np.arccosh(s + 1 / s - 1), rtol=1e-14)
    assert_allclose(decay_rate([0, BETA_C, 1e4]), [np.inf, 0, 2e4], atol=1e-15)
    assert decay_rate(-0.3) == decay_rate(0.3)


@pytest.mark.parametrize("beta", [0.2, 0.3, 0.4])
def test_score_error_falls_at_half_the_published_rate(beta):
    k = np.array([150, 200])
    scaled = np.log(np.abs(score_error(10**5, k, beta)) / np.sqrt(k))
    rate, published = (scaled[0] - scaled[1]) / 50, 2 * decay_rate(beta)
    assert_allclose(rate, published / 2, rtol=2e-3)


def test_check_is_the_score_error_in_standard_errors():
    information = log_z(50, 50, 0.3, derivative=2, strip=6)
    result = check(50, 6, 0.3, lattices=4)
    assert_allclose(result.shifts, 2 * precise_error(50, 6, 0.3)[1] / np.sqrt(information))
    assert not result.valid
    assert check(50, 50, 0.3).shift == 0


@pytest.mark.parametrize("lattices", [1, 30, 10**9])
@pytest.mark.parametrize("beta", [0, 0.2, -0.3, 0.43, BETA_C, 0.46, 0.6])
def test_min_strip_is_one_past_the_widest_invalid_strip(beta, lattices):
    def valid(k):
        return log_z(60, 60, beta, derivative=2, strip=k) > 0 and check(60, k, beta, lattices).valid

    k = min_strip(60, beta, lattices)
    assert all(map(valid, range(k, 61)))
    assert k == 2 or not valid(k - 1)


def test_min_strip_ignores_a_narrow_strip_that_passes_by_luck():
    assert check(100, 7, 0.41).valid
    assert not check(100, 12, 0.41).valid
    assert min_strip(100, 0.41) > 12


def test_narrow_strips_fail_at_the_critical_point_by_their_information():
    result = check(1000, 3, BETA_C)
    assert result.shift < 0.29
    assert not result.valid
    assert "too small by a factor" in result.verdict
    assert min_strip(1000, BETA_C) > 50 < 4 * min_strip(250, BETA_C)


@pytest.mark.parametrize(("m", "k", "beta"), [(32, 3, BETA_C), (32, 4, 0.38)])
def test_coverage_is_that_of_sampled_lattices(m, k, beta):
    """The share of lattices whose score statistic, from the strips, is within 1.96."""
    spins = sample(m, m, beta, seed=0, size=1500).astype(int)
    sums = (spins * (np.roll(spins, 1, 1) + np.roll(spins, 1, 2))).sum(axis=(1, 2))
    mean, variance = (log_z(m, m, beta, derivative=order, strip=k) for order in (1, 2))
    covered, result = np.mean(np.abs(sums - mean) < 1.96 * np.sqrt(variance)), check(m, k, beta)
    assert_allclose([*result.coverage, result.joint_coverage], covered, atol=0.02)


def test_strips_of_a_frustrated_antiferromagnet_are_never_valid():
    assert min_strip(30, -0.6) == 30


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: error(10, 1, 0.3), "k must be"),
        (lambda: error(10, [2, 11], 0.3), "k must be"),
        (lambda: error(10, 2.5, 0.3), "k must be"),
        (lambda: score_error(10, [2, 3], [0.1, 0.2, 0.3]), "broadcast"),
        (lambda: check(10, 3, 0.3, lattices=0), "lattices"),
        (lambda: check(100, 4, 1e3), "no positive information"),
        (lambda: min_strip(10, np.nan), "finite"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(fs.InputError, match=message):
        call()
