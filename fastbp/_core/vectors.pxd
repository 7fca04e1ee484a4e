cdef double inner(const double* a, const double* b, ptrdiff_t n) noexcept nogil
cpdef double dot(a, b) except? -1
cdef double* doubles(object vector, ptrdiff_t n) except NULL
cpdef double total(object a) except? -1
