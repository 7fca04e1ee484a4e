"""The dual solver's passes over upper triangles, of which NumPy would make several each."""
from .vectors cimport doubles


def add_strip(by_inputs, by_deltas, weight_kernel, bias_kernel):
    """Adds a strip of (a aᵀ) ∘ (δ δᵀ) to one kernel, and of δ δᵀ to the other unless it is None.

    The strip runs from the diagonal to the last column. Each data row has one row and column in
    `by_inputs`, and one for each of its outputs in the other matrices.
    """
    cdef ptrdiff_t m = len(weight_kernel), rows, columns, channels, i, j, c
    rows, columns = by_inputs.shape
    channels = len(by_deltas) // max(rows, 1)
    cdef ptrdiff_t width = columns * channels, corner = (m - width) * (m + 1)
    if not rows <= columns <= width <= m:
        raise ValueError("The strip does not fit the kernels.")
    cdef const double* inputs = doubles(by_inputs, rows * columns)
    cdef const double* deltas = doubles(by_deltas, rows * channels * width)
    cdef double* weights = doubles(weight_kernel, m * m) + corner
    cdef bint biased = bias_kernel is not None
    cdef double* biases = doubles(bias_kernel, m * m) + corner if biased else NULL
    with nogil:
        for i in range(rows * channels):
            for j in range(width if biased else 0):
                biases[i * m + j] += deltas[j]
            if channels == 1:
                for j in range(width):
                    weights[i * m + j] += inputs[j] * deltas[j]
            else:
                for j in range(columns):
                    for c in range(j * channels, (j + 1) * channels):
                        weights[i * m + c] += inputs[j] * deltas[c]
            deltas += width
            if (i + 1) % channels == 0:
                inputs += columns


def mix(weight_kernel, bias_kernel, double share, out):
    """The upper triangle of weight_kernel + share * bias_kernel."""
    cdef ptrdiff_t m = len(out), i, j
    cdef const double* weights = doubles(weight_kernel, m * m)
    cdef const double* biases = doubles(bias_kernel, m * m)
    cdef double* mixed = doubles(out, m * m)
    with nogil:
        for i in range(m):
            for j in range(i * (m + 1), (i + 1) * m):
                mixed[j] = weights[j] + share * biases[j]
