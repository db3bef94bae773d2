cdef void* address(array) except? NULL
cdef void* allocate(list owner, Py_ssize_t size) except NULL
cdef double* doubles(list owner, Py_ssize_t count) except NULL
cdef object view(list owner, void* data, tuple shape, bint flags=*)
