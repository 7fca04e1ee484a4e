from .narx cimport Run


cdef int run_chain(Run* run) except -1
