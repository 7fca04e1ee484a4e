"""Arithmetic on vectors as long as the weights: one pass each, no temporaries and no BLAS."""
cimport numpy as cnp
from cython cimport floating
from libc.math cimport isfinite, isnan, sqrt
from libc.string cimport memcpy, memset

from .kernels cimport FBP_SET, fbp_kernels
from .runtime cimport ceiling, kernels_for, new_vector, real_type, run_tasks, vector_data

cnp.import_array()

cdef enum:
    WIDEST_VECTOR = 8
    SCANNED = 1 << 16
    PIECE = 1024  # doubles that stay in the first cache


def aligned_zeros(ptrdiff_t n, cnp.dtype dtype not None):
    """A float32 or float64 vector that starts on a cache line."""
    cdef cnp.ndarray zeros = new_vector(n, dtype.itemsize)
    memset(cnp.PyArray_DATA(zeros), 0, cnp.PyArray_NBYTES(zeros))
    return zeros


def reused_matrix(ptrdiff_t n):
    """An uninitialised float64 square, in memory that an earlier one may have faulted in."""
    return new_vector(n * n, 8).reshape(n, n)


def largest_diagonal(matrix):
    """Of a float64 square. NaN if any is."""
    cdef ptrdiff_t i, n = len(matrix)
    cdef const double* entries = doubles(matrix, n * n)
    cdef double largest = entries[0]
    for i in range(n):
        if entries[i * (n + 1)] > largest or isnan(entries[i * (n + 1)]):
            largest = entries[i * (n + 1)]
    return largest


def aligned_copy(cnp.ndarray vector not None):
    cdef cnp.ndarray copy = new_vector(cnp.PyArray_SIZE(vector), cnp.PyArray_ITEMSIZE(vector))
    memcpy(cnp.PyArray_DATA(copy), reals(vector, copy), cnp.PyArray_NBYTES(copy))
    return copy


cdef inline char* reals(vector, cnp.ndarray like) except NULL:
    return vector_data(vector, cnp.PyArray_SIZE(like), cnp.PyArray_TYPE(like))


cdef double* doubles(vector, ptrdiff_t n) except NULL:
    return <double*>vector_data(vector, n, cnp.NPY_FLOAT64)


cdef double inner(const double* a, const double* b, ptrdiff_t n) noexcept nogil:
    cdef double[WIDEST_VECTOR] result
    kernels_for(8).row_forward(a, n, b, 1, NULL, result)
    return result[0]


cpdef double dot(a, b) except? -1:
    """Of two float64 vectors."""
    return inner(doubles(a, len(a)), doubles(b, len(a)), len(a))


cdef struct Scan:
    const fbp_kernels* k
    const char* data
    ptrdiff_t n
    bint doubtful


cdef void scan_piece(void* context, ptrdiff_t piece, int thread) noexcept nogil:
    cdef Scan* scan = <Scan*>context
    cdef const char* start = scan.data + piece * SCANNED * scan.k.itemsize
    cdef double[WIDEST_VECTOR] squares
    cdef float single
    scan.k.row_forward(start, min(<ptrdiff_t>SCANNED, scan.n - piece * SCANNED), start, 1, NULL,
                       squares)
    memcpy(&single, squares, 4)
    scan.doubtful |= not isfinite(single if scan.k.itemsize == 4 else squares[0])


def is_surely_finite(cnp.ndarray values not None):
    """By the sums of squares, in one pass. False also if those overflow or there are gaps."""
    if not (cnp.PyArray_TYPE(values) in (cnp.NPY_FLOAT32, cnp.NPY_FLOAT64)
            and cnp.PyArray_ISONESEGMENT(values) and cnp.PyArray_ISBEHAVED_RO(values)):
        return False
    cdef Scan scan = Scan(kernels_for(cnp.PyArray_ITEMSIZE(values)),
                          <char*>cnp.PyArray_DATA(values), cnp.PyArray_SIZE(values), False)
    run_tasks(scan_piece, NULL, &scan, ceiling(scan.n, SCANNED), 100.0 * scan.n, 1)
    return not scan.doubtful


cpdef double total(a) except? -1:
    """Of a float64 vector."""
    cdef ptrdiff_t i, n = len(a)
    cdef const double* values = doubles(a, n)
    cdef double result = 0
    for i in range(n):
        result += values[i]
    return result


def norm(a):
    return sqrt(dot(a, a))


def penalise(cnp.ndarray weights not None, ridge, gradient):
    """Half the sum of ridge * weights ** 2, in float64. Adds its slope to `gradient` if given."""
    cdef ptrdiff_t i, count, first = 0, n = cnp.PyArray_SIZE(weights)
    cdef int size = 4 if cnp.PyArray_ITEMSIZE(weights) == 4 else 8
    cdef const char* values = vector_data(weights, n, real_type(kernels_for(size)))
    cdef const double* curvature = doubles(ridge, n)
    cdef double* slope = NULL if gradient is None else doubles(gradient, n)
    cdef double[PIECE] piece, pull
    cdef double twice = 0
    while first < n:
        count = min(<ptrdiff_t>PIECE, n - first)
        kernels_for(size).accumulate(values + first * size, count, 1, FBP_SET, piece)
        for i in range(count):
            pull[i] = curvature[first + i] * piece[i]
        for i in range(count if slope != NULL else 0):
            slope[first + i] += pull[i]
        twice += inner(pull, piece, count)
        first += count
    return twice / 2


def combine(double a, x, double b, y):
    """a x + b y, for float64 vectors."""
    cdef ptrdiff_t i, n = len(x)
    cdef const double* first = doubles(x, n)
    cdef const double* second = doubles(y, n)
    result = new_vector(n, 8)
    cdef double* out = doubles(result, n)
    for i in range(n):
        out[i] = a * first[i] + b * second[i]
    return result


cdef bint move(const floating* weights, const double* direction, double length, ptrdiff_t n,
               floating* out) noexcept nogil:
    cdef ptrdiff_t i
    for i in range(n):
        out[i] = <floating>(weights[i] + length * direction[i])
    for i in range(n):
        if out[i] != weights[i]:
            return True
    return False


def moved(cnp.ndarray weights not None, direction, double length):
    """weights + length * direction in the weights' dtype, or None if rounding loses the step."""
    cdef ptrdiff_t n = cnp.PyArray_SIZE(weights)
    cdef cnp.ndarray result = new_vector(n, cnp.PyArray_ITEMSIZE(weights))
    cdef const void* start = reals(weights, result)
    cdef const double* along = doubles(direction, n)
    cdef void* out = cnp.PyArray_DATA(result)
    if cnp.PyArray_ITEMSIZE(weights) == 4:
        return result if move(<float*>start, along, length, n, <float*>out) else None
    return result if move(<double*>start, along, length, n, <double*>out) else None
