# A tile is up to TILE rows as float64 columns, small enough to stay in cache while the family and
# the sums work on it. Column j of a block starts at j * LD; the gap avoids cache aliasing.

from libc.stdint cimport int64_t

from fastsandwich.kernels.base.ahead cimport Ahead


cdef enum:
    TILE = 128
    LD = 136
    PAD = 32  # loops run to a multiple of this, over rows that add nothing

cdef struct Tile:
    int64_t row[TILE]  # each row's index in the caller's arrays
    double y[TILE]
    double w[TILE]  # weight times trials
    double f[TILE]  # frequency
    double trials[TILE]
    double offset[TILE]
    double loglik[TILE]
    double multiplier[TILE]  # scratch
    char gone[TILE]  # marks rows for `compact`
    double* x  # the design; column 0 is all ones
    double* eta  # a column per linear predictor, straight after x
    double* u  # d loglik / d eta, a column per predictor
    double* h  # -d2 loglik / d eta_a d eta_b in column a(a+1)/2 + b, for b <= a
    double* expected  # the expectation of h; the same memory for a canonical family
    double* s  # the scores, a column per free parameter; scratch until then
    double* spare  # one more column of scratch
    Ahead ahead
    Py_ssize_t skip  # positions between the end of this tile and the next one to be loaded
    int count
    int padded
    int invalid  # rows with a value that is not finite or out of range
    int violations  # rows that contradict the last separating direction


cdef inline int round_up(int count) noexcept nogil:
    return (count + PAD - 1) // PAD * PAD
