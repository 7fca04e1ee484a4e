from .narx cimport Run


cdef bint run_stretches(Run* run, ptrdiff_t count, ptrdiff_t length, double lap_cost) except -1
