from libc.stdlib cimport malloc

from .kernels cimport FBP_ALIGNMENT, fbp_columns
from .passes cimport Net

# Working memory up to this size lies on the caller's stack, which saves a malloc.
cdef enum:
    STACK_BYTES = 16384

cdef struct Scratch:
    void* heap
    char[STACK_BYTES] stack


cdef inline char* reserve(Scratch* scratch, size_t n_bytes) noexcept nogil:
    """Aligned memory, or NULL. The caller frees `scratch.heap`."""
    cdef char* block = scratch.stack
    scratch.heap = NULL
    if n_bytes + FBP_ALIGNMENT > STACK_BYTES:
        scratch.heap = malloc(n_bytes + FBP_ALIGNMENT)
        block = <char*>scratch.heap
    return block + FBP_ALIGNMENT - <size_t>block % FBP_ALIGNMENT if block != NULL else NULL


cdef int predict_row(const Net* net, const fbp_columns* x, const fbp_columns* y,
                     ptrdiff_t row) noexcept nogil
cdef int add_jacobian(const Net* net, const fbp_columns* x, ptrdiff_t row, double share,
                      double* out) noexcept nogil
