from .kernels cimport fbp_columns
from .passes cimport Net


# A NARX network on one record. The signals are the inputs, then the outputs.
cdef struct Run:
    Net net
    fbp_columns u, y            # float64. The rows of y before `first` are known
    const ptrdiff_t* signals    # for each of the network's inputs
    const ptrdiff_t* lags
    double* offsets             # for each signal
    double* gains
    ptrdiff_t n_signals, history, depth     # the longest lag of any signal, and of an output
    ptrdiff_t first, stop       # the rows to fill; afterwards `stop` is how far they are right


cdef inline double* cell(const Run* run, ptrdiff_t signal, ptrdiff_t row) noexcept nogil:
    cdef const fbp_columns* columns = &run.u if signal < run.u.count else &run.y
    cdef ptrdiff_t column = signal if signal < run.u.count else signal - run.u.count
    return <double*>(columns.data + row * columns.row_bytes + column * columns.column_bytes)


cdef inline double scaled(const Run* run, ptrdiff_t signal, ptrdiff_t row) noexcept nogil:
    return (cell(run, signal, row)[0] - run.offsets[signal]) * run.gains[signal]


cdef inline double unscaled(const Run* run, ptrdiff_t output, double value) noexcept nogil:
    return value * run.net.y_scale[output] + run.net.y_offset[output]
