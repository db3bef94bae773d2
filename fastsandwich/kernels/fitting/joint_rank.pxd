from fastsandwich.kernels.fitting.separation cimport Rank


cdef class JointRank(Rank):
    cdef void project_jointly(self) noexcept nogil
