from fastsandwich.kernels.absorb.effects cimport Effects
from fastsandwich.kernels.absorb.schur cimport Schur
from fastsandwich.kernels.fitting.sweep cimport Sweep


cdef struct Share:  # a worker's
    double* table
    double* columns  # scratch
    Py_ssize_t low, high  # the first factor's levels that it has added to
    double lightest


cdef class LevelSweep(Sweep):
    cdef readonly Effects effects
    cdef Schur schur
    cdef Share** shares
    cdef Py_ssize_t levels
    cdef bint fresh
