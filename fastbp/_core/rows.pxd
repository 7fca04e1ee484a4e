from libc.stdint cimport int64_t

from .kernels cimport fbp_columns, fbp_loss
from .passes cimport Frame, Net


# Rows bound to a network's scaling and a loss. y.data and weights.data may be NULL.
cdef struct Source:
    fbp_columns x, y, weights
    fbp_loss loss
    const int64_t* index
    ptrdiff_t n_rows
    int run_bits


cdef class Rows:
    cdef Source source
    cdef double weight_gain
    cdef object arrays

    cdef Source bind(self, const Net* net, object criterion) except *


cdef bint describe(object array, fbp_columns* columns) noexcept
cdef fbp_columns matrix(object array, const double* offset, const double* gain) except *
cdef void load_tile(const Net* net, const Source* source, const int64_t* order, ptrdiff_t first,
                    ptrdiff_t rows, const Frame* frame) noexcept nogil
cdef void score_tile(const Net* net, const Source* source, const Frame* frame, ptrdiff_t rows,
                     bint roots) noexcept nogil


cdef inline int64_t locate(const Source* source, int64_t position) noexcept nogil:
    """The row of the arrays that is this row of the source."""
    if source.index == NULL:
        return position
    cdef int64_t within = position & ((<int64_t>1 << source.run_bits) - 1)
    return (source.index[position >> source.run_bits] << source.run_bits) + within
