"""The vectorised gamma functions against mpmath."""

import mpmath
import numpy as np
import pytest

from fastsandwich.kernels.base import gammas

FUNCTIONS = [mpmath.loggamma, mpmath.digamma, lambda z: mpmath.polygamma(1, z)]


def test_values():
    x = np.r_[np.geomspace(1e-150, 1e300, 46), np.linspace(0.05, 12, 100), 1, 2, 10]
    with mpmath.workdps(30):
        exact = np.array([[float(f(mpmath.mpf(z))) for z in x] for f in FUNCTIONS])
    got = gammas.values(x)
    np.testing.assert_allclose(got[:2], exact[:2], rtol=2e-15, atol=1e-14)
    np.testing.assert_allclose(got[2], exact[2], rtol=1e-14)


@pytest.mark.parametrize("a", [1e-100, 1e-5, 0.7, 3, 9.5, 10, 57.3, 1e4, 1e9, 1e15])
def test_differences(a):
    x = [0, 0.5, 1, 2, 7, 9.75, 10, 300, 1e7, 1e18]
    with mpmath.workdps(50):
        exact = [[float(f(mpmath.mpf(a) + z) - f(mpmath.mpf(a))) for z in x] for f in FUNCTIONS]
    got = gammas.differences(a, x)
    np.testing.assert_allclose(got, exact, rtol=1e-14, atol=1e-14 if a < 10 else 0)
    assert not got[:, 0].any()
