"""Sums that keep their rounding errors, by Knuth's two-sum.

A total is an array (2, n) of high and low parts, which together have about 106 bits.
"""
cimport cython


@cython.boundscheck(False)
@cython.wraparound(False)
def add_terms(double[:, ::1] total not None, ptrdiff_t first, const double[:, ::1] terms not None):
    """Adds the upper triangle of `terms`, row by row, from place `first` on."""
    cdef ptrdiff_t i, j, n_rows = terms.shape[0], n_columns = terms.shape[1]
    cdef ptrdiff_t count = n_rows * n_columns - n_rows * (n_rows - 1) // 2
    cdef double before, after, taken
    if total.shape[0] != 2 or n_rows > n_columns or not 0 <= first <= total.shape[1] - count:
        raise ValueError("The terms do not fit the total.")
    with nogil:
        for i in range(n_rows):
            for j in range(i, n_columns):
                before = total[0, first]
                total[0, first] = after = before + terms[i, j]
                taken = after - before
                total[1, first] += (before - (after - taken)) + (terms[i, j] - taken)
                first += 1
