# build: per instruction set
"""The functions of special.pxd over arrays."""

import numpy as np

cimport numpy as cnp

from fastsandwich.kernels.base.special cimport (
    digamma, digamma_difference, lgamma, lgamma_difference, trigamma, trigamma_difference
)

cnp.import_array()


def values(x):
    """lgamma, digamma and trigamma of x, stacked along a new first axis."""
    cdef cnp.ndarray points = np.array(x, dtype=np.float64, order="C")
    cdef cnp.ndarray result = np.empty((3, *np.shape(points)))
    cdef const double* z = <double*>cnp.PyArray_DATA(points)
    cdef double* out = <double*>cnp.PyArray_DATA(result)
    cdef Py_ssize_t i, n = cnp.PyArray_SIZE(points)
    for i in range(n):
        out[i] = lgamma(z[i])
        out[n + i] = digamma(z[i])
        out[2 * n + i] = trigamma(z[i])
    return result


def differences(double a, x):
    """The same three at a + x, less their values at a."""
    cdef cnp.ndarray points = np.array(x, dtype=np.float64, order="C")
    cdef cnp.ndarray result = np.empty((3, *np.shape(points)))
    cdef const double* z = <double*>cnp.PyArray_DATA(points)
    cdef double* out = <double*>cnp.PyArray_DATA(result)
    cdef Py_ssize_t i, n = cnp.PyArray_SIZE(points)
    for i in range(n):
        out[i] = lgamma_difference(a, z[i])
        out[n + i] = digamma_difference(a, z[i])
        out[2 * n + i] = trigamma_difference(a, z[i])
    return result
