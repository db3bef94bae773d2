from libc.stdint cimport int32_t, int64_t

from fastsandwich.kernels.base.tile cimport Tile
from fastsandwich.kernels.data.rows cimport Rows
from fastsandwich.kernels.fitting.model cimport Model


cdef struct Totals:
    double rows  # in use
    double count  # sum of frequencies
    double weight  # sum of weights times frequencies
    double loglik
    double magnitude  # sum of |loglik|, the scale of its rounding
    double squares  # sum of squared scores of the first intercept
    double pearson
    double constant
    double invalid
    double violations


cdef void count_rows(Rows rows, Tile* tile, Totals* totals) noexcept nogil
cdef void add_design(Model model, Tile* tile, double* out) noexcept nogil
cdef void evaluate_start(Model model, Tile* tile, bint flat) noexcept nogil
cdef void add_score(
    Model model, Tile* tile, const double* f, Totals* totals, double* out
) noexcept nogil
cdef void add_fit(Model model, Tile* tile, const double* f, Totals* totals) noexcept nogil
cdef void add_hessian(
    Model model, Tile* tile, const double* h, const double* f, double* out
) noexcept nogil
cdef void add_outer(Model model, Tile* tile, const double* weight, double* out) noexcept nogil
cdef void discount_leverage(Tile* tile, const double* rule, double* top) noexcept nogil
cdef void queue_groups(
    Rows rows, Tile* tile, Py_ssize_t start, int width, const int32_t* codes, const double* table
) noexcept nogil
cdef void add_to_groups(
    Model model, Tile* tile, const double* f, int ways, const int32_t** codes, double** tables
) noexcept nogil
cdef void tag(Tile* tile, const int32_t* codes, int64_t origin, bint squared) noexcept nogil
