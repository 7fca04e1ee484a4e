from .passes cimport Frame, Net

cdef void clear_losses(const Net* net, const Frame* frame) noexcept nogil
cdef void add_losses(const Net* net, const Frame* frame, double* losses) noexcept nogil
