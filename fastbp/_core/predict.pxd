from .kernels cimport fbp_columns
from .passes cimport Frame, Net
from .rows cimport Source


# A pass that needs more starts its own struct with this one.
cdef struct Job:
    Net net
    Source source
    fbp_columns out
    ptrdiff_t rows_per_task, frame_bytes
    char* frames
    void (*tile)(Job*, const Frame*, ptrdiff_t first, ptrdiff_t rows) noexcept nogil
    bint not_finite


cdef int run(Job* job, double passes, object threads, ptrdiff_t spare_lines=*) except -1
