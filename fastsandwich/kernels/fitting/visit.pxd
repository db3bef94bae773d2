from fastsandwich.kernels.base.tile cimport Tile
from fastsandwich.kernels.fitting.model cimport Model

# Loads the tile at position `start` and works on it. `scratch` belongs to the worker, like `tile`.
ctypedef void (*Visit)(
    void* job, Model model, Tile* tile, Py_ssize_t start, double* scratch
) noexcept nogil

cdef int useful_workers(Model model, Py_ssize_t rows, int threads) noexcept nogil
cdef int each_tile(
    Visit visit, void* job, Model model, int threads, Py_ssize_t scratch_columns=*
) except -1
