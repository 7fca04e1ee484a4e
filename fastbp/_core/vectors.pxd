cdef double inner(const double* a, const double* b, ptrdiff_t n) noexcept nogil
cpdef double dot(a, b) except? -1
