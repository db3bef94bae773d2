"""NumPy arrays as plain C buffers. Memoryviews would cost more than a whole small fit."""

cimport numpy as cnp

cnp.import_array()


cdef void* address(array) except? NULL:
    """The data of a C-contiguous array whose dtype the caller knows; NULL for None."""
    if array is None:
        return NULL
    if not cnp.PyArray_IS_C_CONTIGUOUS(<cnp.ndarray?>array):
        raise ValueError("the array must be C-contiguous")
    return cnp.PyArray_DATA(<cnp.ndarray>array)


cdef void* allocate(list owner, Py_ssize_t size) except NULL:
    """`size` zeroed bytes on a cache line of their own, which live as long as `owner`."""
    cdef cnp.npy_intp length = size + 128
    array = cnp.PyArray_ZEROS(1, &length, cnp.NPY_UINT8, 0)
    owner.append(array)
    return <void*>((<size_t>cnp.PyArray_DATA(array) + 63) & ~<size_t>63)


cdef double* doubles(list owner, Py_ssize_t count) except NULL:
    return <double*>allocate(owner, 8 * count)


cdef object view(list owner, void* data, tuple shape, bint flags=False):
    """An array of doubles, or of booleans, over memory that `allocate` gave to `owner`."""
    cdef int kind = cnp.NPY_BOOL if flags else cnp.NPY_DOUBLE
    cdef cnp.npy_intp dims[3]
    cdef int axis
    for axis in range(len(shape)):
        dims[axis] = shape[axis]
    cdef cnp.ndarray array = cnp.PyArray_SimpleNewFromData(len(shape), dims, kind, data)
    cnp.set_array_base(array, owner)
    return array
