# build: per instruction set
"""Weighted sums of lagged products of scores, in one pass that holds only a window of them.

Each score is multiplied by the weighted sum of those before it. For weights that fall in a straight
line, that sum follows from two running totals, so the cost does not depend on the lag.
"""

import numpy as np

from libc.stdint cimport int64_t
from libc.string cimport memcpy, memmove, memset

from fastsandwich.kernels.base cimport parallel
from fastsandwich.kernels.base.buffers cimport address, allocate, doubles, view
from fastsandwich.kernels.base.products cimport Strided, cross, whole_vectors
from fastsandwich.kernels.base.simd cimport LANES, splat, vec
from fastsandwich.kernels.base.tile cimport LD, TILE, Tile
from fastsandwich.kernels.fitting.model cimport Model
from fastsandwich.kernels.fitting.visit cimport useful_workers


cdef struct Window:  # one worker's
    Tile* tile
    double* scores  # row-major; rows `oldest` to `end` are within reach of the last
    int64_t* ticks
    Py_ssize_t oldest, end
    double* plain  # the sum of those rows
    double* aged  # the same, each times its lag behind the last
    Py_ssize_t updates  # of those two, since they were summed afresh
    double* past  # for each row of the tile, the weighted sum of the scores before it
    double* products
    double* total
    double* first
    Py_ssize_t seen

cdef struct Job:
    void* model
    const int64_t* ticks
    int64_t reach
    const double* weights
    double slope
    Py_ssize_t k, width, capacity
    Window** windows


cdef inline int64_t tick_at(const Job* job, Py_ssize_t position) noexcept nogil:
    cdef const int64_t* order = (<Model>job.model).rows.order
    cdef int64_t row = order[position] if order else position
    return job.ticks[row] if job.ticks else row


cdef void append(const Job* job, Window* w, Py_ssize_t start) noexcept nogil:
    """Put the scores of the tile at `start` after the window's end."""
    cdef Py_ssize_t i, j, width = job.width
    cdef Tile* tile = w.tile
    (<Model>job.model).load(tile, start)
    (<Model>job.model).evaluate(tile)
    (<Model>job.model).scores(tile, NULL)
    if w.end + tile.count > job.capacity:
        w.end -= w.oldest
        memmove(w.scores, w.scores + w.oldest * width, 8 * w.end * width)
        memmove(w.ticks, w.ticks + w.oldest, 8 * w.end)
        w.oldest = 0
    cdef double* rows = w.scores + w.end * width
    cdef const double* column
    for j in range(job.k):
        column = tile.s + j * LD
        for i in range(tile.count):
            rows[i * width + j] = column[i]
    for i in range(tile.count):
        w.ticks[w.end + i] = job.ticks[tile.row[i]] if job.ticks else tile.row[i]


cdef void warm_up(const Job* job, Window* w, Py_ssize_t start) noexcept nogil:
    """Fill the window with the rows that a worker's first tile can reach."""
    cdef Py_ssize_t position = start
    cdef int64_t earliest = tick_at(job, start) - job.reach
    while position and tick_at(job, position - 1) >= earliest:
        position -= TILE
    while position < start:
        append(job, w, position)
        w.end += w.tile.count
        position += TILE
    w.updates = job.capacity + 1024


cdef void sum_afresh(const Job* job, Window* w) noexcept nogil:
    """Rounding must not build up in the running totals."""
    cdef Py_ssize_t r, j
    cdef double lag
    memset(w.plain, 0, 8 * job.width)
    memset(w.aged, 0, 8 * job.width)
    for r in range(w.oldest, w.end):
        lag = w.ticks[w.end - 1] - w.ticks[r]
        for j in range(job.width // LANES):
            (<vec*>w.plain)[j] += (<vec*>(w.scores + r * job.width))[j]
            (<vec*>w.aged)[j] += lag * (<vec*>(w.scores + r * job.width))[j]
    w.updates = 0


cdef inline void slide(
    const Job* job, Window* w, const Py_ssize_t* starts, Py_ssize_t column, int vectors
) noexcept nogil:
    """Fill so many vectors of each row of `past` from the running totals."""
    cdef vec plain[2]
    cdef vec aged[2]
    cdef Py_ssize_t i, j, oldest = w.oldest, end = w.end, width = job.width
    cdef const int64_t* ticks = w.ticks
    cdef const double* scores = w.scores + column
    cdef double* past = w.past + column
    cdef double lag, slope = job.slope
    for j in range(vectors):
        plain[j], aged[j] = (<vec*>(w.plain + column))[j], (<vec*>(w.aged + column))[j]
    for i in range(w.tile.count):
        if starts[i] == end + i:
            oldest = end + i
            for j in range(vectors):
                plain[j] = aged[j] = splat(0)
        else:
            while oldest < starts[i]:
                lag = ticks[end + i - 1] - ticks[oldest]
                for j in range(vectors):
                    plain[j] -= (<const vec*>(scores + oldest * width))[j]
                    aged[j] -= lag * (<const vec*>(scores + oldest * width))[j]
                oldest += 1
            lag = ticks[end + i] - ticks[end + i - 1]
            for j in range(vectors):
                aged[j] += lag * plain[j]
        for j in range(vectors):
            (<vec*>(past + i * width))[j] = plain[j] - slope * aged[j]
            plain[j] += (<const vec*>(scores + (end + i) * width))[j]
    for j in range(vectors):
        (<vec*>(w.plain + column))[j], (<vec*>(w.aged + column))[j] = plain[j], aged[j]


cdef void convolve(const Job* job, Window* w, const Py_ssize_t* starts) noexcept nogil:
    """Fill `past` from the table of weights, four rows at a time."""
    cdef double weights[4][TILE]
    cdef Py_ssize_t first, rows, source, last, count, i, r
    cdef int64_t tick, lag, reach = job.reach
    cdef const int64_t* ticks = w.ticks
    cdef Strided band
    memset(w.past, 0, 8 * w.tile.count * job.width)
    for first in range(0, w.tile.count, 4):
        rows, source = min(4, w.tile.count - first), starts[first]
        last = w.end + first + rows - 1
        while source < last:
            count = min(<Py_ssize_t>TILE, last - source)
            if ticks[last] - ticks[source] == last - source:  # no gaps: read the table in place
                band = Strided(job.weights + (w.end + first - source), -1, 1)
            else:
                band = Strided(&weights[0][0], 1, TILE)
                for i in range(rows):
                    tick = ticks[w.end + first + i]
                    for r in range(count):
                        lag = tick - ticks[source + r]
                        weights[i][r] = job.weights[lag if 0 < lag <= reach else 0]
            cross(
                band, rows, w.scores + source * job.width, job.width, count,
                w.past + first * job.width,
            )
            source += count


cdef int add_tile(void* context, int worker, Py_ssize_t block) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef Window* w = job.windows[worker]
    cdef Py_ssize_t starts[TILE]  # each row's oldest neighbour
    cdef Py_ssize_t i, j, oldest, column = 0, width = job.width
    cdef vec total
    if w.updates < 0:
        warm_up(job, w, block * TILE)
    append(job, w, block * TILE)
    if not w.tile.count:
        return 0
    oldest = w.oldest
    for i in range(w.tile.count):
        while w.ticks[oldest] < w.ticks[w.end + i] - job.reach:
            oldest += 1
        starts[i] = oldest
    if job.weights:
        convolve(job, w, starts)
    else:
        if w.updates >= max(1024, w.end - w.oldest):
            sum_afresh(job, w)
        while column + LANES < width:
            slide(job, w, starts, column, 2)
            column += 2 * LANES
        if column < width:
            slide(job, w, starts, column, 1)
        w.updates += w.tile.count
    cdef const double* rows = w.scores + w.end * width
    cross(Strided(rows, width, 1), job.k, w.past, width, w.tile.count, w.products)
    for j in range(width // LANES):
        total = splat(0)
        for i in range(w.tile.count):
            total += (<const vec*>(rows + i * width))[j]
        (<vec*>w.total)[j] += total
    if not w.seen:
        memcpy(w.first, rows, 8 * width)
    w.seen += w.tile.count
    w.oldest, w.end = oldest, w.end + w.tile.count
    return 0


def lagged_products(Model model not None, ticks, int64_t reach, weights, double slope, int threads):
    """The sum of w(t - u) s_t s_u' over 0 < t - u <= reach; the total, first and last score.

    `ticks` (int64, or None for positions) belong to the caller's rows, and must rise strictly along
    the model's. w(j) is weights[j - 1], or without them 1 - slope j.
    """
    cdef list memory = []
    cdef Py_ssize_t n = model.rows.n, k = model.rank(), width = whole_vectors(k)
    cdef Py_ssize_t capacity = min(n, 2 * min(reach, n) + 3 * TILE)
    cdef int worker, workers = useful_workers(model, n, threads)
    workers = parallel.affordable(workers, capacity * (width + 1))
    cdef Window* w
    cdef Job job = Job(
        <void*>model, <const int64_t*>address(ticks), reach, NULL, slope, k, width, capacity,
        <Window**>allocate(memory, 8 * workers),
    )
    if weights is not None:  # with zeros for the lags that four rows reach beyond either end
        weights = np.concatenate([np.zeros(4), weights, np.zeros(4)])
        job.weights = <const double*>address(weights) + 3
    for worker in range(workers):
        w = job.windows[worker] = <Window*>allocate(memory, sizeof(Window))
        w.tile, w.updates = model.new_tile(memory), -1
        w.scores = doubles(memory, job.capacity * width)
        w.ticks = <int64_t*>doubles(memory, job.capacity)
        w.products = doubles(memory, (k + 4 + TILE) * width)
        w.total = w.products + k * width
        w.first, w.plain, w.aged = w.total + width, w.total + 2 * width, w.total + 3 * width
        w.past = w.aged + width
    parallel.each(add_tile, &job, (n + TILE - 1) // TILE, workers)
    sums, first, last = np.zeros((k + 1, k)), None, None
    for worker in range(workers):
        w = job.windows[worker]
        if w.seen:
            sums += view(memory, w.products, (k + 1, width))[:, :k]
            first = view(memory, w.first, (k,)).copy() if first is None else first
            last = view(memory, w.scores + (w.end - 1) * width, (k,)).copy()
    return sums[:k], sums[k], first, last
