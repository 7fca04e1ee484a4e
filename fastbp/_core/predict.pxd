from .kernels cimport fbp_columns
from .passes cimport Net

cdef int predict_row(const Net* net, const fbp_columns* x, const fbp_columns* y,
                     ptrdiff_t row) noexcept nogil
