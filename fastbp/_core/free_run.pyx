"""A NARX network's simulation: in stretches side by side where it forgets, and else as a chain."""
cimport numpy as cnp
from libc.math cimport isfinite

from .chain cimport run_chain
from .engine cimport Engine
from .kernels cimport FBP_F64, fbp_columns
from .narx cimport Run, cell
from .passes cimport Net, work_for
from .rows cimport describe
from .runtime cimport Memory, kernels_for, vector_data
from .stretches cimport run_stretches

cnp.import_array()

cdef enum:
    # Past this many signals times lags, the stepper's compact history serves better.
    MOST_HISTORY = 1 << 15
    # Long stretches let slow models forget. Only beyond this length are more lanes filled.
    FEWEST_STRETCHES = 8
    FEWEST_ROWS = 40
    WANTED_ROWS = 400

# The wait for one step of a chain costs as much as this work. Ctrl-C waits for the second.
cdef double WAIT_WORK = 4000, MOST_WORK = 1e10


cdef bint describe_series(object array, fbp_columns* columns) noexcept:
    """As `describe`, for float64, and with a vector as one column."""
    if not describe(array, columns) or columns.type != FBP_F64:
        return False
    if cnp.PyArray_NDIM(array) == 1:
        columns.row_bytes, columns.count = columns.column_bytes, 1
    return True


cdef bint read_scales(Run* run) noexcept:
    """False unless all lags of a signal have one scale, as they do if the user set no other."""
    cdef ptrdiff_t tap, signal
    for signal in range(run.n_signals):
        run.offsets[signal], run.gains[signal] = 0, 0
    for tap in range(run.net.n_inputs):
        run.offsets[run.signals[tap]] = run.net.x_offset[tap]
        run.gains[run.signals[tap]] = run.net.x_gain[tap]
    for signal in range(run.net.n_outputs):
        run.offsets[run.u.count + signal] = run.net.y_offset[signal]
        run.gains[run.u.count + signal] = run.net.y_gain[signal]
    for tap in range(run.net.n_inputs):
        if (run.offsets[run.signals[tap]] != run.net.x_offset[tap]
                or run.gains[run.signals[tap]] != run.net.x_gain[tap]):
            return False
    return True


cdef bint are_finite(const Run* run, ptrdiff_t first_signal, ptrdiff_t stop_signal,
                     ptrdiff_t first, ptrdiff_t stop) noexcept:
    cdef ptrdiff_t signal, row
    for signal in range(first_signal, stop_signal):
        for row in range(first, stop):
            if not isfinite(cell(run, signal, row)[0]):
                return False
    return True


cdef int run_to(Run* run, ptrdiff_t n_rows) except -1:
    cdef const Net* net = &run.net
    cdef double work = work_for(net, 1), left, most
    # What a row saves by going side by side: the wait, and streaming the later layers' weights.
    cdef double saving = WAIT_WORK + work / 8 + (net.n_weights - net.blocks[1].offset) * (
        net.k.itemsize / 4.0 if net.blocks[0].hidden else 0)
    cdef ptrdiff_t count, length, fewest = max(FEWEST_ROWS, 8 * run.history)
    cdef bint forgets = False
    while run.u.count:
        left, count = n_rows - run.first, FEWEST_STRETCHES
        # Until it is known to forget, a try may waste half of what success would save.
        most = left if forgets else min(left, left * saving / (4 * work))
        most = min(most, MOST_WORK / work)
        while 2 * count <= net.k.rows_per_tile and most >= 2 * count * max(WANTED_ROWS, 2 * fewest):
            count *= 2
        length = (<ptrdiff_t>(most / count) - 1) | 1    # odd, to spread the lanes over the cache
        if length < fewest:
            break
        forgets = run_stretches(run, count, length, (WAIT_WORK + count * work) / (work + saving))
        run.first, fewest = run.stop, fewest if forgets else 4 * length
    run.stop = n_rows
    return run_chain(run) if run.first < n_rows else 0


def simulate(Engine engine not None, ptrdiff_t n_inputs, signals, lags, u, y_start):
    """y_start and then the free run, and whether that stayed finite.

    None unless both are finite float64 arrays that fit the model, and the model suits this way.
    """
    cdef Run run
    cdef fbp_columns start
    cdef ptrdiff_t tap, row, o
    run.net = engine.net
    run.net.k = kernels_for(run.net.k.itemsize)
    run.signals = <ptrdiff_t*>vector_data(signals, run.net.n_inputs, cnp.NPY_INTP)
    run.lags = <ptrdiff_t*>vector_data(lags, run.net.n_inputs, cnp.NPY_INTP)
    run.n_signals, run.history, run.depth = n_inputs + run.net.n_outputs, 0, 0
    for tap in range(run.net.n_inputs):
        if not 0 <= run.signals[tap] < run.n_signals or (
                run.lags[tap] < (run.signals[tap] >= n_inputs)):
            raise ValueError("The wiring does not fit the network.")
        run.history = max(run.history, run.lags[tap])
        run.depth = max(run.depth, run.lags[tap] if run.signals[tap] >= n_inputs else 0)
    if not (describe_series(u, &run.u) and describe_series(y_start, &start)
            and run.u.count == n_inputs and start.count == run.net.n_outputs
            and run.history <= len(y_start) < len(u)
            and run.n_signals * (run.history + 16) <= MOST_HISTORY):
        return None

    cdef cnp.npy_intp[2] shape = [len(u), start.count]
    cdef Memory scales = Memory(16 * run.n_signals)
    run.offsets, run.gains = <double*>scales.data, <double*>scales.data + run.n_signals
    run.first, run.y = len(y_start), start
    if not (read_scales(&run) and are_finite(&run, 0, n_inputs, 0, shape[0])
            and are_finite(&run, n_inputs, run.n_signals, 0, run.first)):
        return None
    result = cnp.PyArray_EMPTY(2, shape, cnp.NPY_FLOAT64, 0)
    for row in range(run.first):
        for o in range(start.count):
            (<double*>cnp.PyArray_DATA(result))[row * start.count + o] = cell(
                &run, n_inputs + o, row)[0]
    describe(result, &run.y)
    run_to(&run, shape[0])
    return result, are_finite(&run, n_inputs, run.n_signals, shape[0] - 1, shape[0])
