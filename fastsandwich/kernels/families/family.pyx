"""Family: one row's likelihood as a function of its linear predictors, a tile at a time."""

from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, NAN, fabs

from fastsandwich.kernels.base.tile cimport Tile


cdef class Family:
    """The base class. Its score is the row itself, which serves a caller's own scores."""

    def __cinit__(self, *args):
        self.predictors, self.canonical, self.unit = 1, True, INFINITY
        self.low, self.high = -DBL_MAX, DBL_MAX
        self.floor = self.ceiling = NAN

    cdef void evaluate(self, Tile* tile) noexcept nogil:
        """Fill loglik, u, h and expected from y and eta, at unit weight, for the padded rows.

        Terms free of eta may be left out of loglik. An impossible eta gives NaN or -infinity.
        """
        cdef int i
        for i in range(tile.padded):
            tile.loglik[i], tile.u[i], tile.h[i] = 0, 1, 1

    cdef void initial(self, Tile* tile, double typical) noexcept nogil:
        """Set eta to the link of a mean near each y. `typical` is a positive mean of |y|."""

    cdef double constant(self, Tile* tile) noexcept nogil:
        """The sum over the tile that the full log-likelihood needs besides loglik."""
        return 0

    cdef int escape(self, Tile* tile, const double* change, double tolerance) noexcept nogil:
        """Mark as gone the rows fitted perfectly once eta moves by `change` without limit.

        Returns how many others it would move, and so fit ever worse.
        """
        cdef int i, violations = 0
        for i in range(tile.count):
            tile.gone[i] = (
                (tile.y[i] <= self.floor) & (change[i] < -tolerance)
                | (tile.y[i] >= self.ceiling) & (change[i] > tolerance)
            )
            violations += (fabs(change[i]) > tolerance) - tile.gone[i]
        return violations
