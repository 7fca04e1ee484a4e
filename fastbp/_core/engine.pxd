from .passes cimport Net
from .runtime cimport Memory


cdef class Engine:
    cdef Net net
    cdef Memory blocks
    cdef object constants
    cdef readonly object weights

    cdef Net bind(self, object weights) except *
