from fastsandwich.kernels.base.factor cimport Factor
from fastsandwich.kernels.fitting.model cimport Model
from fastsandwich.kernels.fitting.newton cimport Newton
from fastsandwich.kernels.fitting.sweep cimport Sweep


cdef struct Report:
    double typical
    int rank  # of the coefficients
    int clusters  # with rows in use
    int collinear
    int separated
    int irregular  # the values are not final: only a full fit can settle this case


cdef class Variances:
    cdef readonly Newton newton
    cdef Model model
    cdef Sweep sweep
    cdef bint expected, inverse, discounted
    cdef double[4] discount
    cdef double stretch, unseen_share
    cdef Factor bread, other
    cdef list memory
    cdef double* information
    cdef double* meat
    cdef double* transform
    cdef double* scratch
    cdef double* root
    cdef double* vector

    cdef int run(self, double* out, Report* report) noexcept nogil
    cdef void estimate(self, double* params, Report* report) noexcept nogil
    cdef void take_meat(self, Report* report) noexcept nogil
    cdef bint singular(self, double squares) noexcept nogil
    cdef int expect(self) noexcept nogil
    cdef int screen_clusters(self, Report* report) noexcept nogil
    cdef int discount_meat(self, double ratio) noexcept nogil
    cdef void blank_lone_rows(self, const double* model, double* robust) noexcept nogil
