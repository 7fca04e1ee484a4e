"""The user's arrays, read in place one tile at a time."""
cimport cython
cimport numpy as cnp

from .kernels cimport FBP_F32, FBP_F64, FBP_I8, FBP_I16, FBP_I32, FBP_I64, FBP_U8, FBP_U16
from .passes cimport line
from .runtime cimport ceiling, vector_data

cnp.import_array()

cdef enum:
    MOST_ROWS_PER_TILE = 64


cdef int element_type(cnp.ndarray array) noexcept:
    cdef int number = cnp.PyArray_TYPE(array), size = cnp.PyArray_ITEMSIZE(array)
    if number == cnp.NPY_FLOAT64:
        return FBP_F64
    if number == cnp.NPY_FLOAT32:
        return FBP_F32
    if cnp.PyArray_ISSIGNED(array):
        return FBP_I8 if size == 1 else FBP_I16 if size == 2 else FBP_I32 if size == 4 else FBP_I64
    if (cnp.PyArray_ISUNSIGNED(array) or number == cnp.NPY_BOOL) and size <= 2:
        return FBP_U8 if size == 1 else FBP_U16
    return -1


cdef bint describe(object array, fbp_columns* columns) noexcept:
    """Points `columns` at a matrix, or at a vector as one row. False if no kernel can read it."""
    if not cnp.PyArray_CheckExact(array):
        return False
    cdef cnp.ndarray values = <cnp.ndarray>array
    cdef int last = cnp.PyArray_NDIM(values) - 1
    columns.type = element_type(values)
    if not (0 <= last <= 1 and columns.type >= 0 and cnp.PyArray_ISBEHAVED_RO(values)):
        return False
    columns.data = <char*>cnp.PyArray_DATA(values)
    columns.row_bytes = cnp.PyArray_STRIDE(values, 0) if last else 0
    columns.column_bytes = cnp.PyArray_STRIDE(values, last)
    columns.count = cnp.PyArray_DIM(values, last)
    return True


def is_readable(array):
    """Whether the kernels can read this vector or matrix where it lies."""
    cdef fbp_columns columns
    return describe(array, &columns)


cdef fbp_columns matrix(object array, const double* offset, const double* gain) except *:
    cdef fbp_columns columns
    if not describe(array, &columns) or cnp.PyArray_NDIM(array) != 2:
        raise TypeError("Expected an aligned matrix of numbers.")
    columns.offset, columns.gain = offset, gain
    return columns


@cython.final
@cython.auto_pickle(False)
cdef class Rows:
    """Rows of X and y with their weights, which the passes see divided by `mean_weight`.

    Each entry of `index` picks a run of 2 ** run_bits rows; only the last run may be cut short by
    the end of the arrays.
    """

    def __cinit__(self, X, y=None, weights=None, double mean_weight=1, index=None, int run_bits=0):
        cdef Source* source = &self.source
        cdef ptrdiff_t n_runs
        self.arrays = X, y, weights, index
        self.weight_gain = 1 / mean_weight
        source.x = matrix(X, NULL, NULL)
        source.n_rows = len(X)
        if y is not None:
            source.y = matrix(y, NULL, NULL)
        if weights is not None:
            source.weights = matrix(weights[:, None], NULL, &self.weight_gain)
        for other in (y, weights):
            if other is not None and len(other) != len(X):
                raise ValueError("The arrays differ in length.")
        if index is not None:
            source.index = <int64_t*>vector_data(index, len(index), cnp.NPY_INT64)
            source.run_bits = run_bits
            n_runs = ceiling(len(X), 1 << run_bits)
            if index.min() < 0 or index.max() >= n_runs or (
                    run_bits and n_runs - 1 in index[:len(index) - 1]):
                raise ValueError("The index names rows that do not exist.")
            source.n_rows = len(index) << run_bits
            source.n_rows -= max(0, locate(source, source.n_rows - 1) + 1 - len(X))

    def __len__(self):
        return self.source.n_rows

    cdef Source bind(self, const Net* net, object criterion) except *:
        """`criterion` is (kind, threshold, output weights), which the caller keeps alive."""
        cdef Source source = self.source
        if source.x.count != net.n_inputs or (source.y.data and source.y.count != net.n_outputs):
            raise ValueError("The arrays do not have the network's columns.")
        source.x.offset, source.x.gain = net.x_offset, net.x_gain
        source.y.offset, source.y.gain = net.y_offset, net.y_gain
        source.weights.offset = net.zeros
        source.loss.output, source.loss.output_weights = net.output, net.ones
        source.loss.kind, source.loss.threshold, output_weights = criterion
        if output_weights is not None:
            source.loss.output_weights = <double*>vector_data(
                output_weights, net.n_outputs, cnp.NPY_FLOAT64)
        return source


cdef void load_tile(const Net* net, const Source* source, const int64_t* order, ptrdiff_t first,
                    ptrdiff_t rows, const Frame* frame) noexcept nogil:
    """Packs the source's rows from `first` on, or those that `order` lists from there on."""
    cdef int64_t[MOST_ROWS_PER_TILE] located
    cdef const int64_t* index = NULL
    cdef ptrdiff_t r
    if source.index == NULL:
        index = order + first if order != NULL else NULL
    elif order == NULL and source.run_bits == 0:
        index = source.index + first
    else:
        for r in range(rows):
            located[r] = locate(source, order[first + r] if order != NULL else first + r)
        index = located
    if source.x.count:
        net.k.pack(&source.x, index, first, rows, frame.values)
    if source.y.data != NULL:
        net.k.pack(&source.y, index, first, rows, frame.targets)
    if source.weights.data != NULL:
        net.k.pack(&source.weights, index, first, rows, frame.row_weights)


cdef void score_tile(const Net* net, const Source* source, const Frame* frame, ptrdiff_t rows,
                     bint roots) noexcept nogil:
    """After `forward`: adds the loss to the frame's sums and sets the outputs' deltas.

    With no targets, the roots describe the Jacobian of the output function instead.
    """
    if source.y.data == NULL:
        net.k.output(net.output, line(frame.values, net.raw), frame.roots, net.n_outputs, rows)
        return
    net.k.loss(&source.loss, line(frame.values, net.raw), frame.targets,
               frame.row_weights if source.weights.data != NULL else NULL, net.n_outputs, rows,
               frame.sums, line(frame.deltas, net.raw), frame.roots if roots else NULL)
