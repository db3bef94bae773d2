# build: per instruction set
"""What one tile adds to a pass's totals, score, Hessian and meats.

Frequencies `f` and weights may be NULL, for ones. Only lower triangles are added to.
"""

from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, int64_t

from fastsandwich.kernels.base.ahead cimport fetch, queue
from fastsandwich.kernels.base.linalg cimport dots, gram, largest
from fastsandwich.kernels.base.simd cimport (
    LANES, exp, join, log, pair, quad, splat, total, vec, zip_lanes,
)
from fastsandwich.kernels.base.tile cimport LD, TILE, Tile
from fastsandwich.kernels.data.rows cimport Rows
from fastsandwich.kernels.fitting.model cimport Model, multiply


cdef inline double weighted_sum(const double* a, const double* f, int padded) noexcept nogil:
    cdef vec sums[4]
    cdef int i, j
    for j in range(4):
        sums[j] = splat(0)
    for i in range(0, padded // LANES, 4):
        for j in range(4):
            sums[j] += (<const vec*>a)[i + j] * ((<const vec*>f)[i + j] if f else splat(1))
    return total((sums[0] + sums[1]) + (sums[2] + sums[3]))


cdef inline const double* times(Tile* tile, const double* values, const double* f) noexcept nogil:
    if not f:
        return values
    multiply(values, f, tile.padded, tile.multiplier)
    return tile.multiplier


cdef inline int width_of(Model model, int predictor) noexcept nogil:
    return model.k if predictor < model.family.predictors else 1


cdef inline bint factored(Model model) noexcept nogil:
    """Whether each score is the whole row times a scalar, and so need not be written out."""
    return model.m == 1 and model.rank() == model.k


cdef void count_rows(Rows rows, Tile* tile, Totals* totals) noexcept nogil:
    totals.invalid += tile.invalid
    totals.violations += tile.violations
    totals.rows += tile.count
    if rows.f.data or rows.w.data or rows.trials.data:
        totals.count += weighted_sum(tile.f, NULL, tile.padded)
        totals.weight += weighted_sum(tile.w, tile.f, tile.padded)
    else:
        totals.count = totals.weight = totals.rows


cdef void add_design(Model model, Tile* tile, double* out) noexcept nogil:
    """Cross-products that the parameters do not affect, which show the rank of the rows left."""
    cdef const double* f = &tile.f[0] if model.rows.f.data else <double*>NULL
    cdef int i
    if model.family.predictors > 1:
        for i in range(model.m * LD):
            tile.eta[i] = -INFINITY if tile.eta[i] == -INFINITY else 0.0
        model.evaluate(tile)
        add_hessian(model, tile, tile.h, f, out)
    else:
        gram(tile.x, model.k, times(tile, tile.w, f), tile.padded, out, model.size, &tile.ahead)


cdef void evaluate_start(Model model, Tile* tile, bint flat) noexcept nogil:
    """Evaluate at means near each y, or a `flat` one, and make u the weighted working response."""
    cdef int i
    for i in range(tile.padded if flat else 0):
        tile.y[i] = model.typical
    model.family.initial(tile, model.typical)
    model.evaluate(tile)
    for i in range(tile.padded):
        tile.u[i] += tile.expected[i] * (tile.eta[i] - tile.offset[i])


cdef void add_fit(Model model, Tile* tile, const double* f, Totals* totals) noexcept nogil:
    """The totals that only the last pass needs."""
    cdef int i
    totals.constant += model.family.constant(tile)
    if model.family.dispersed:
        for i in range(tile.padded):
            tile.multiplier[i] = tile.u[i] * (tile.u[i] / max(tile.expected[i], 1e-300))
        totals.pearson += weighted_sum(tile.multiplier, f, tile.padded)


cdef void add_score(
    Model model, Tile* tile, const double* f, Totals* totals, double* out
) noexcept nogil:
    cdef int a, i
    totals.loglik += weighted_sum(tile.loglik, f, tile.padded)
    for i in range(tile.padded):
        tile.loglik[i] = fabs(tile.loglik[i])
    totals.magnitude += weighted_sum(tile.loglik, f, tile.padded)
    totals.squares += weighted_sum(tile.u, times(tile, tile.u, f), tile.padded)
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
    if not factored(model):
        width = model.scores(tile, NULL)
        gram(tile.s, width, weight, n, out, width, &tile.ahead)
        return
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
    """Fetch ahead the rows of the table that the tile at `start` will add to."""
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


cdef inline void scatter_two(
    const double* x, int width, double u, double v, double* first, double* second
) noexcept nogil:
    """Add u times a row of a block of columns to `first`, then v times the next to `second`."""
    cdef Py_ssize_t j, whole = width - width % 4 if LANES > 2 else 0
    cdef quad even, odd
    for j in range(0, whole, 4):
        even = join((<const pair*>x)[0], (<const pair*>(x + 2 * LD))[0])
        odd = join((<const pair*>(x + LD))[0], (<const pair*>(x + 3 * LD))[0])
        (<quad*>(first + j))[0] += u * zip_lanes(even, odd, 0)
        (<quad*>(second + j))[0] += v * zip_lanes(even, odd, 1)
        x += 4 * LD
    for j in range(whole, whole + width % 4 if LANES > 2 else width):
        first[j] += u * x[0]
        second[j] += v * x[1]
        x += LD


cdef void add_to_groups(
    Model model, Tile* tile, const double* f, int ways, const int32_t** codes, double** tables
) noexcept nogil:
    """Add each row's scores, then a count of 1, to its group's row in each table."""
    cdef double* target[TILE]
    cdef const double* x = tile.x
    cdef const double* u = tile.x  # the column of ones
    cdef Py_ssize_t way, i, count = tile.count
    cdef int width = model.k
    if factored(model):
        u = times(tile, tile.u, f)
    else:
        x, width = tile.s, model.scores(tile, f)
    for way in range(ways):
        for i in range(tile.padded):  # a row that only pads has a score of zero
            target[i] = tables[way] + <Py_ssize_t>max(codes[way][tile.row[i]], 0) * (width + 1)
        for i in range(0, count, 2):
            if i % 16 == 0:
                fetch(&tile.ahead, 2 + width // 2)
            scatter_two(x + i, width, u[i], u[i + 1], target[i], target[i + 1])
            target[i][width] += 1
            target[i + 1][width] += i + 1 < count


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
