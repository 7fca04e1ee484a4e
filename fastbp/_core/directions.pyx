"""The steps of the full-batch methods that NumPy would take in many passes: L-BFGS and Rprop."""
import numpy as np

cimport numpy as cnp

from .kernels cimport FBP_ADD, fbp_kernels
from .runtime cimport kernels_for, new_vector, vector_data
from .vectors cimport inner

cnp.import_array()


def two_loop(gradient, steps, changes, curvatures, ptrdiff_t stored):
    """The quasi-Newton direction. The rings have had `stored` pairs written to them in turn."""
    cdef const fbp_kernels* k = kernels_for(8)
    cdef ptrdiff_t n = len(gradient), memory = len(curvatures), age, slot, i
    cdef const double* s = <double*>vector_data(steps, memory * n, cnp.NPY_FLOAT64)
    cdef const double* y = <double*>vector_data(changes, memory * n, cnp.NPY_FLOAT64)
    cdef const double* sy = <double*>vector_data(curvatures, memory, cnp.NPY_FLOAT64)
    if stored < 1 or memory < 1:
        raise ValueError("No step is stored.")
    direction, shares = np.negative(gradient, new_vector(n, 8)), np.empty(memory)
    cdef double* d = <double*>vector_data(direction, n, cnp.NPY_FLOAT64)
    cdef double* share = <double*>cnp.PyArray_DATA(shares)
    cdef double scale
    with nogil:
        for age in range(min(stored, memory)):
            slot = (stored - 1 - age) % memory
            share[slot] = inner(d, s + slot * n, n) / sy[slot]
            k.accumulate(y + slot * n, n, -share[slot], FBP_ADD, d)
        slot = (stored - 1) % memory
        scale = sy[slot] / inner(y + slot * n, y + slot * n, n)
        for i in range(n):
            d[i] *= scale
        for age in reversed(range(min(stored, memory))):
            slot = (stored - 1 - age) % memory
            scale = share[slot] - inner(d, y + slot * n, n) / sy[slot]
            k.accumulate(s + slot * n, n, scale, FBP_ADD, d)
    return direction


def rprop_step(gradient, state, double largest, bint rose):
    """iRprop+'s step and its largest size. `state`, the sizes and last signs, changes in place."""
    cdef ptrdiff_t n = len(gradient)
    cdef const char* slopes = vector_data(gradient, n, cnp.NPY_FLOAT64)
    cdef double* sizes = <double*>vector_data(state, 2 * n, cnp.NPY_FLOAT64)
    step = new_vector(n, 8)
    return step, kernels_for(8).rprop(slopes, n, largest, rose, sizes, sizes + n,
                                      cnp.PyArray_DATA(step))
