from fastsandwich.kernels.base.tile cimport Tile
from fastsandwich.kernels.families.family cimport Family


cdef class LogLink(Family):
    pass


cdef double sum_log_responses(Tile* tile) noexcept nogil
