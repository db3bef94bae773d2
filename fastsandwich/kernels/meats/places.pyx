# build: per instruction set
"""Points on a sphere, put in an order in which neighbours in the list are neighbours in space."""

import numpy as np

from libc.math cimport M_PI, cos, sin
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from fastsandwich.kernels.base cimport parallel
from fastsandwich.kernels.base.buffers cimport address


cdef enum:
    BLOCK = 512
    BITS = 30  # of each axis

cdef struct Job:
    const double* lat
    const double* lon
    Py_ssize_t n
    double south, west, north_scale, east_scale
    uint64_t* keys
    double* points


cdef int run(parallel.Task task, Job* job, int threads) except -1:
    cdef int workers = min(threads, 1 + job.n // (16 * BLOCK))
    return parallel.each(task, job, (job.n + BLOCK - 1) // BLOCK, workers)


cdef int follow_curve(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef Job job = (<Job*>context)[0]
    cdef Py_ssize_t i, start = block * BLOCK, count = min(<Py_ssize_t>BLOCK, job.n - start)
    cdef uint32_t x[BLOCK]
    cdef uint32_t y[BLOCK]
    cdef uint64_t* keys = job.keys + start
    cdef uint32_t east, north, turn
    cdef int bit
    for i in range(count):
        x[i] = <int32_t>((job.lon[start + i] - job.west) * job.east_scale)
        y[i] = <int32_t>((job.lat[start + i] - job.south) * job.north_scale)
        keys[i] = 0
    for bit in range(BITS - 1, -1, -1):
        for i in range(count):
            east, north = (x[i] >> bit) & 1, (y[i] >> bit) & 1
            keys[i] = (keys[i] << 2) | ((3 * east) ^ north)
            # The two southern quadrants are mirrored, each in one of the diagonals.
            turn = (x[i] ^ y[i] ^ (0 - east)) & (north - 1)
            x[i] ^= turn
            y[i] ^= turn
    return 0


def hilbert_keys(lat, lon, int threads):
    """Each point's distance along Hilbert's curve. Coordinates are finite float64 degrees."""
    cdef Job job
    job.lat, job.lon, job.n = <const double*>address(lat), <const double*>address(lon), len(lat)
    job.south, job.west = lat.min(), lon.min()
    cdef double north = lat.max(), east = lon.max()
    cdef double narrowing = max(cos((north + job.south) * (M_PI / 360)), 0.1)
    cdef double extent = max(north - job.south, (east - job.west) * narrowing, 1e-100)
    job.north_scale = ((1 << BITS) - 1) / extent
    job.east_scale = job.north_scale * narrowing
    keys = np.empty(job.n, np.int64)
    job.keys = <uint64_t*>address(keys)
    run(follow_curve, &job, threads)
    return keys


def find_sites(lat, lon, order):
    """Each row's site (int32), and a row for each site. A site is a run of `order` at one place."""
    cdef const double* north = <const double*>address(lat)
    cdef const double* east = <const double*>address(lon)
    cdef Py_ssize_t i, n = len(lat), count = 0
    codes, firsts = np.empty(n, np.int32), np.empty(n, np.int64)
    cdef const int64_t* rows = <const int64_t*>address(order)
    cdef int64_t* first = <int64_t*>address(firsts)
    cdef int32_t* out = <int32_t*>address(codes)
    with nogil:
        for i in range(n):
            first[count] = rows[i]
            count += not i or (
                north[rows[i]] != north[rows[i - 1]] or east[rows[i]] != east[rows[i - 1]]
            )
            out[rows[i]] = count - 1
    return codes, firsts[:count]


cdef int to_vectors(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef Job job = (<Job*>context)[0]
    cdef Py_ssize_t i
    cdef double lat, lon
    for i in range(block * BLOCK, min((block + 1) * BLOCK, job.n)):
        lat, lon = job.lat[i] * (M_PI / 180), job.lon[i] * (M_PI / 180)
        job.points[i], job.points[job.n + i], job.points[2 * job.n + i] = (
            cos(lat) * cos(lon), cos(lat) * sin(lon), sin(lat)
        )
    return 0


def unit_vectors(lat, lon, int threads):
    """Shape (3, points). In these terms the date line and the poles are like anywhere else."""
    cdef Job job
    points = np.empty((3, len(lat)))
    job.lat, job.lon, job.n = <const double*>address(lat), <const double*>address(lon), len(lat)
    job.points = <double*>address(points)
    run(to_vectors, &job, threads)
    return points
