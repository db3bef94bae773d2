cdef void mirror(double* matrix, Py_ssize_t size, Py_ssize_t ld) noexcept nogil
