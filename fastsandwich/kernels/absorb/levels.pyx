"""Questions about the levels of absorbed factors."""

import numpy as np

from libc.stdint cimport int32_t

from fastsandwich.kernels.base cimport parallel
from fastsandwich.kernels.base.buffers cimport address


cdef struct Tally:
    int32_t rows  # a repeated row counts twice
    int32_t rising  # rows whose y is above its floor
    int32_t falling  # ... below its ceiling


cdef inline void count(Tally* tally, unsigned char flags, int sign) noexcept nogil:
    tally.rows += sign * (1 + (flags >> 2))
    tally.rising += sign * (flags & 1)
    tally.falling += sign * (flags >> 1 & 1)


def prune(list codes, sizes, used, flags):
    """Clear from `used` the singletons and the levels with no finite effect, until none is left.

    A row's flags are 1 if y is above its floor, 2 if below its ceiling and 4 if it is repeated.
    Returns the number of rows dropped, and for each factor a mask of the levels that stay.
    """
    cdef char* use = <char*>address(used)
    cdef const unsigned char* flag = <const unsigned char*>address(flags)
    cdef Py_ssize_t i, f, other, n = len(used), factors = len(codes), dropped = 0
    offsets = np.cumsum([0, *sizes], dtype=np.intp)
    pointers = np.array([<size_t>address(factor) for factor in codes], np.uintp)
    joined = np.zeros((sum(sizes), 3), np.int32)
    cdef const Py_ssize_t* starts = <const Py_ssize_t*>address(offsets)
    cdef const int32_t** columns = <const int32_t**>address(pointers)
    cdef Tally* tally = <Tally*>address(joined)
    cdef Tally* level
    for f in range(factors):
        for i in range(n):
            if use[i]:
                count(tally + starts[f] + columns[f][i], flag[i], 1)
    while doomed(tally, len(joined)):
        parallel.check(parallel.interrupted())
        for i in range(n):
            for f in range(factors if use[i] else 0):
                level = tally + starts[f] + columns[f][i]
                if doomed(level, 1):
                    dropped += 1
                    use[i] = False
                    for other in range(factors):
                        count(tally + starts[other] + columns[other][i], flag[i], -1)
                    break
    return dropped, np.split(joined[:, 0] > 0, offsets[1:factors])


cdef inline bint doomed(Tally* tally, Py_ssize_t levels) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(levels):
        if tally[i].rows == 1 or tally[i].rows and not (tally[i].rising and tally[i].falling):
            return True
    return False


def nested(inner, Py_ssize_t levels, outer, used):
    """Whether, over the rows in `used`, each level of `inner` lies within one of `outer`."""
    cdef const int32_t* level = <const int32_t*>address(inner)
    cdef const int32_t* group = <const int32_t*>address(outer)
    cdef const char* use = <const char*>address(used)
    homes = np.full(levels, -1, np.int32)
    cdef int32_t* home = <int32_t*>address(homes)
    cdef Py_ssize_t i
    for i in range(len(used)):
        if use[i] and home[level[i]] != group[i]:
            if home[level[i]] >= 0:
                return False
            home[level[i]] = group[i]
    return True
