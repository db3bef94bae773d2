# build: per instruction set
"""What one evaluated tile adds to the score, the Hessian and the meats.

Frequencies `f` and weights may be NULL, for ones. Only lower triangles are added to.
"""

from libc.stdint cimport int32_t, int64_t

from fastsandwich.kernels.base.ahead cimport fetch, queue
from fastsandwich.kernels.base.linalg cimport dots, gram, largest
from fastsandwich.kernels.base.simd cimport exp, log
from fastsandwich.kernels.base.tile cimport LD, TILE, Tile, add_row
from fastsandwich.kernels.data.rows cimport Rows
from fastsandwich.kernels.fitting.model cimport Model, multiply


cdef inline const double* times(Tile* tile, const double* values, const double* f) noexcept nogil:
    if not f:
        return values
    multiply(values, f, tile.padded, tile.multiplier)
    return tile.multiplier


cdef inline int width_of(Model model, int predictor) noexcept nogil:
    return model.k if predictor < model.family.predictors else 1


cdef void add_score(Model model, Tile* tile, const double* f, double* out) noexcept nogil:
    cdef int a
    for a in range(model.m):
        dots(
            tile.x, width_of(model, a), times(tile, tile.u + a * LD, f), tile.padded, out,
            &tile.ahead,
        )
        out += width_of(model, a)


cdef void add_hessian(
    Model model, Tile* tile, const double* h, const double* f, double* out
) noexcept nogil:
    """Between two full predictors the block is symmetric, and gets only its own lower triangle."""
    cdef int a, b, n = tile.padded
    cdef Py_ssize_t size = model.size
    cdef double* block
    if model.family.linear and tile.count == n and not (f or model.rows.w.data):
        gram(tile.x, model.k, NULL, n, out, size, &tile.ahead)
        return
    for a in range(model.m):
        block = out
        for b in range(a + 1):
            if a < model.family.predictors:
                gram(tile.x, model.k, times(tile, h, f), n, block, size, &tile.ahead)
            else:
                dots(tile.x, width_of(model, b), times(tile, h, f), n, block, &tile.ahead)
            h += LD
            block += width_of(model, b)
        out += size * width_of(model, a)


cdef void add_outer(Model model, Tile* tile, const double* weight, double* out) noexcept nogil:
    cdef int width = model.k, n = tile.padded
    if model.m > 1 or model.rank() < width:
        width = model.scores(tile, NULL)
        gram(tile.s, width, weight, n, out, width, &tile.ahead)
        return
    # Left as a row times a scalar, the scores do not push the tile out of the nearest cache.
    multiply(tile.u, tile.u, n, tile.loglik)
    if weight:
        multiply(tile.loglik, weight, n, tile.loglik)
    gram(tile.x, width, tile.loglik, n, out, width, &tile.ahead)


cdef void discount_leverage(Tile* tile, const double* rule, double* top) noexcept nogil:
    """Turn the hat values h in `multiplier` into f / (1 - h)**delta; 0 where h is 1.

    With rule = (slope, cap, second cap, constant), delta is the constant plus min(slope h, cap)
    for each cap. `top` rises to the largest h.
    """
    cdef double slope = rule[0], cap = rule[1], second = rule[2], constant = rule[3], h, delta
    cdef double rough = 0
    cdef int i
    largest(tile.multiplier, 1, tile.padded, &rough)
    if rough > 0.9999 * top[0]:  # HC5 needs every digit, and `largest` gives six
        for i in range(tile.padded):
            top[0] = max(top[0], tile.multiplier[i])
    if slope == 0 and (constant == 1 or constant == 2):
        for i in range(tile.padded):
            h = tile.multiplier[i]
            delta = (1 - h) * (1 - h if constant == 2 else 1.0)
            tile.multiplier[i] = tile.f[i] / delta if h < 1 - 1e-10 else 0.0
        return
    for i in range(tile.padded):
        h = tile.multiplier[i]
        delta = constant + min(slope * h, cap) + min(slope * h, second)
        tile.multiplier[i] = tile.f[i] * exp(-delta * log(1 - h)) if h < 1 - 1e-10 else 0.0


cdef void queue_groups(
    Rows rows, Tile* tile, Py_ssize_t start, int width, const int32_t* codes, const double* table
) noexcept nogil:
    """Fetch ahead the rows of the table that `scatter` will add to for the tile at `start`."""
    cdef Py_ssize_t i, size = 8 * (width + 1), count = min(<Py_ssize_t>TILE, rows.n - start)
    cdef Py_ssize_t lines = (size + 63) // 64, line
    cdef const char** out = tile.ahead.lines + tile.ahead.count
    if rows.order or count <= 0 or tile.ahead.count + TILE * (lines + 1) > tile.ahead.capacity:
        return
    codes += rows.first + start
    for i in range(count):
        out[i] = <const char*>table + codes[i] * size + size - 8
    for line in range(lines):
        out += count
        for i in range(count):
            out[i] = <const char*>table + codes[i] * size + 64 * line
    tile.ahead.count += count * (lines + 1)
    queue(&tile.ahead, codes + TILE, 4 * TILE)


cdef void scatter(Tile* tile, int width, const int32_t* codes, double* table) noexcept nogil:
    """Add each row's scores, then a count of 1, to its group's row."""
    cdef double* target[TILE]
    cdef Py_ssize_t i
    for i in range(tile.count):
        target[i] = table + <Py_ssize_t>max(codes[tile.row[i]], 0) * (width + 1)
        tile.s[width * LD + i] = 1
    for i in range(tile.count):
        if i % 8 == 0:
            fetch(&tile.ahead, 2 + width // 2)
        add_row(tile.s + i, width + 1, target[i])


cdef void tag(Tile* tile, const int32_t* codes, int64_t origin, bint squared) noexcept nogil:
    """Multiples of the golden ratio, modulo 1, keep the units' tags as far apart as can be."""
    cdef int i
    cdef int64_t unit
    cdef double value
    for i in range(tile.padded):
        unit = codes[tile.row[i]] if codes else origin + tile.row[i]
        value = <int64_t>((unit * 0x9E3779B97F4A7C15ULL) >> 11) / 9007199254740992.0
        if squared:  # the copies of a repeated row are different units
            value = value * value + (not codes and tile.f[i] > 1)
        tile.f[i] *= value
