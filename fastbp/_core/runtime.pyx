"""The kernels in use, threads and working memory.

Work is counted in float32 multiply-adds, of which a core does about 1e11 a second.
"""
import os

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.stdlib cimport free, malloc
from libc.string cimport memmove

from .kernels cimport FBP_ALIGNMENT

cnp.import_array()


cdef extern from "kernels.h" nogil:
    const fbp_kernels* fbp_supported(int rank, int itemsize)

cdef extern from "parallel.h" nogil:
    void fbp_parallel_for(Task, Task, void*, ptrdiff_t, ptrdiff_t, int)
    int fbp_default_threads()
    int fbp_most_threads()
    int fbp_has_openmp()
    void fbp_release_threads()

# With less work than this each, waking another thread costs more than it saves.
cdef double WORK_PER_THREAD = 6e6
# Work between looks at Ctrl-C. Each look takes the GIL.
cdef double WORK_PER_WAVE = 5e9

# Freed blocks wait here for their next use, guarded by the GIL. malloc would hand large ones back
# to the system, and faulting their pages in again can take longer than the work done in them.
cdef enum:
    MOST_SPARES = 32
    SMALLEST_SPARE = 1 << 15
    SPARE_BYTES = 1 << 25

cdef struct Spare:
    void* block
    size_t size

cdef Spare[MOST_SPARES] spares
cdef int n_spares = 0
cdef size_t spare_bytes = 0

cdef const fbp_kernels* single
cdef const fbp_kernels* twice


def supported_isas():
    """The instruction sets that this machine can run, best first."""
    names = []
    while fbp_supported(len(names), 4) != NULL:
        names.append(fbp_supported(len(names), 4).isa.decode())
    return names


def use_isa(name):
    """Switches the kernels. No other thread may be inside fastbp."""
    global single, twice
    names = supported_isas()
    if name not in names:
        raise ValueError(
            f"FASTBP_ISA is {name!r}, but this machine runs only: {', '.join(names)}."
        )
    single = fbp_supported(names.index(name), 4)
    twice = fbp_supported(names.index(name), 8)


def current_isa():
    return single.isa.decode()


def has_openmp():
    return fbp_has_openmp() != 0


def count_threads(threads):
    """The number of threads that a `threads=` argument allows."""
    if threads is None:
        return fbp_default_threads()
    if isinstance(threads, bool) or not hasattr(threads, "__index__"):
        raise TypeError(f"threads must be a whole number or None, not {threads!r}.")
    if threads < 1:
        raise ValueError(f"threads must be at least 1, or None for every core, not {threads}.")
    return 1 if threads == 1 else min(int(threads), fbp_most_threads())


def _release_threads():
    fbp_release_threads()


cdef const fbp_kernels* kernels_for(int itemsize) noexcept nogil:
    return single if itemsize == 4 else twice


cdef int team_size(object threads, double work) except -1:
    if work < 2 * WORK_PER_THREAD and (threads is None or (type(threads) is int and threads > 0)):
        return 1  # without asking the system what it allows
    cdef double allowed = count_threads(threads)
    return <int>max(1.0, min(allowed, work / WORK_PER_THREAD))


cdef void parallel_for(Task task, void* context, ptrdiff_t n_items, int team) noexcept nogil:
    fbp_parallel_for(task, NULL, context, 0, n_items, team)


cdef ptrdiff_t count_waves(double work, int team) noexcept nogil:
    """Into how many pieces each thread's work must be cut for Ctrl-C to be heard in time."""
    return 1 + <ptrdiff_t>(work / (WORK_PER_WAVE * team))


cdef int run_tasks(Task task, Task merge, void* context, ptrdiff_t n_items, double work,
                   int team) except -1:
    """Runs the items without the GIL, in waves between which Ctrl-C can raise."""
    cdef ptrdiff_t first = 0, per_wave = n_items
    if work > WORK_PER_WAVE * team:
        per_wave = team * max(1, <ptrdiff_t>(n_items * WORK_PER_WAVE / work))
    while first < n_items:
        with nogil:
            fbp_parallel_for(task, merge, context, first, min(first + per_wave, n_items), team)
        PyErr_CheckSignals()
        first += per_wave
    return 0


cdef char* vector_data(object vector, ptrdiff_t length, int type_number) except NULL:
    """The data of a contiguous array, once its size and dtype are checked."""
    if not (cnp.PyArray_Check(vector) and cnp.PyArray_ISCARRAY_RO(vector)
            and cnp.PyArray_ISNOTSWAPPED(vector) and cnp.PyArray_SIZE(vector) == length
            and cnp.PyArray_EquivTypenums(cnp.PyArray_TYPE(vector), type_number)):
        raise ValueError(
            f"Expected {length} contiguous values of {cnp.PyArray_DescrFromType(type_number)}."
        )
    return <char*>cnp.PyArray_DATA(vector)


@cython.final
@cython.auto_pickle(False)
@cython.freelist(8)
cdef class Memory:
    """Uninitialised bytes, aligned for tiles."""

    def __cinit__(self, size_t n_bytes):
        self.size = n_bytes
        self.block = take_spare(n_bytes) if n_bytes >= SMALLEST_SPARE else NULL
        if self.block == NULL:
            self.block = malloc(n_bytes + FBP_ALIGNMENT)
        if self.block == NULL:
            raise MemoryError(f"Could not get {n_bytes:,} bytes of working memory.")
        self.data = <char*>self.block + FBP_ALIGNMENT - <size_t>self.block % FBP_ALIGNMENT

    def __dealloc__(self):
        if self.block != NULL and SMALLEST_SPARE <= self.size <= SPARE_BYTES // 2:
            keep_spare(self.block, self.size)
        else:
            free(self.block)


cdef void* remove_spare(int place) noexcept:
    global n_spares, spare_bytes
    cdef void* block = spares[place].block
    n_spares, spare_bytes = n_spares - 1, spare_bytes - spares[place].size
    memmove(&spares[place], &spares[place] + 1, (n_spares - place) * sizeof(Spare))
    return block


cdef void* take_spare(size_t size) noexcept:
    """The latest block of this size, which is the likeliest to be in the cache, or NULL."""
    cdef int place
    for place in reversed(range(n_spares)):
        if spares[place].size == size:
            return remove_spare(place)
    return NULL


cdef void keep_spare(void* block, size_t size) noexcept:
    global n_spares, spare_bytes
    while n_spares == MOST_SPARES or spare_bytes + size > SPARE_BYTES:
        free(remove_spare(0))
    spares[n_spares] = Spare(block, size)
    n_spares, spare_bytes = n_spares + 1, spare_bytes + size


cdef cnp.ndarray new_vector(cnp.npy_intp n, int itemsize):
    """Uninitialised float32 or float64 values that start on a cache line."""
    return vector_in(Memory.__new__(Memory, n * (4 if itemsize == 4 else 8)), n, itemsize)


cdef cnp.ndarray vector_in(Memory memory, cnp.npy_intp n, int itemsize):
    """The first n values of this memory, which the vector keeps alive."""
    cdef cnp.ndarray vector = cnp.PyArray_SimpleNewFromData(
        1, &n, cnp.NPY_FLOAT32 if itemsize == 4 else cnp.NPY_FLOAT64, memory.data)
    cnp.set_array_base(vector, memory)
    return vector


use_isa(os.environ.get("FASTBP_ISA") or supported_isas()[0])
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_release_threads)
