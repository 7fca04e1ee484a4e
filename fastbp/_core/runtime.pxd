cimport numpy as cnp

from .kernels cimport fbp_kernels

ctypedef void (*Task)(void* context, ptrdiff_t item, int thread) noexcept nogil

cdef const fbp_kernels* kernels_for(int itemsize) noexcept nogil
cdef int team_size(object threads, double work) except -1
cdef void parallel_for(Task task, void* context, ptrdiff_t n_items, int team) noexcept nogil
cdef ptrdiff_t count_waves(double work, int team) noexcept nogil
cdef int run_tasks(Task task, Task merge, void* context, ptrdiff_t n_items, double work,
                   int team) except -1
cdef char* vector_data(object vector, ptrdiff_t length, int type_number) except NULL
cdef cnp.ndarray new_vector(cnp.npy_intp n, int itemsize)
cdef cnp.ndarray vector_in(Memory memory, cnp.npy_intp n, int itemsize)


cdef class Memory:
    cdef void* block
    cdef char* data
    cdef size_t size


cdef inline ptrdiff_t ceiling(ptrdiff_t n, ptrdiff_t size) noexcept nogil:
    """How many pieces of `size` hold n."""
    return (n + size - 1) // size


cdef inline int real_type(const fbp_kernels* k) noexcept nogil:
    return cnp.NPY_FLOAT32 if k.itemsize == 4 else cnp.NPY_FLOAT64
