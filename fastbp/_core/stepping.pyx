"""One trajectory of a network with feedback, a row at a time, in the user's units.

The history holds a run of slots for each signal, from lag 0 to its longest lag. The signals are
the inputs, the outputs and, for a recurrent layer, its units. With such a layer an output's signal
is its innovation: the measurement less the prediction, or zero.
"""
import numpy as np

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport NAN, isfinite, isinf, isnan
from libc.string cimport memcpy

from .engine cimport Engine
from .kernels cimport FBP_F32, FBP_F64, fbp_columns
from .passes cimport Net, forward_row, real_at, set_real
from .rows cimport describe, matrix
from .runtime cimport Memory, kernels_for, vector_data

cnp.import_array()

# Work between looks at Ctrl-C. A row alone fills few lanes, so this is less than for tiles.
cdef double WORK_PER_WAVE = 2e8


cdef struct Machine:
    Net net
    ptrdiff_t n_inputs, n_units, n_slots
    const ptrdiff_t* heads      # each signal's slot of lag 0
    const ptrdiff_t* taps       # the slot of each of the network's inputs
    char* values
    char* slopes
    double* inputs
    double* measured
    double* outputs


cdef inline void evaluate(const Machine* m, double* history, char* slopes) noexcept nogil:
    """From `inputs` and the history to `outputs`."""
    cdef const Net* net = &m.net
    cdef ptrdiff_t i
    for i in range(m.n_inputs):
        history[m.heads[i]] = m.inputs[i]
    for i in range(net.n_inputs):
        set_real(net, m.values, i, (history[m.taps[i]] - net.x_offset[i]) * net.x_gain[i])
    forward_row(net, m.values, slopes)
    for i in range(net.n_outputs):
        m.outputs[i] = real_at(net, m.values, net.row_raw + i) * net.y_scale[i] + net.y_offset[i]


cdef inline void advance(const Machine* m, double* history, bint measured) noexcept nogil:
    """One step. With `measured`, the cells of m.measured that are not NaN are fed back."""
    cdef const ptrdiff_t* heads = m.heads + m.n_inputs
    cdef ptrdiff_t i
    cdef double value, newer = 0
    evaluate(m, history, NULL)
    for i in range(m.net.n_outputs):
        value = m.measured[i] if measured and not isnan(m.measured[i]) else m.outputs[i]
        history[heads[i]] = value - m.outputs[i] if m.n_units else value
    for i in range(m.n_units):
        history[heads[m.net.n_outputs + i]] = real_at(&m.net, m.values,
                                                      m.net.blocks[0].row_out + i)
    # A vector load of a slot that was just stored alone would stall, so this moves one at a time.
    for i in range(m.n_slots):
        history[i], newer = newer, history[i]


cdef inline void read_cells(const fbp_columns* columns, ptrdiff_t row, double* out) noexcept nogil:
    cdef ptrdiff_t c
    cdef const char* cell = columns.data + row * columns.row_bytes
    for c in range(columns.count):
        out[c] = (<double*>(cell + c * columns.column_bytes))[0]


cdef inline void write_cells(const double* values, const fbp_columns* columns,
                             ptrdiff_t row) noexcept nogil:
    cdef ptrdiff_t c
    cdef char* cell = columns.data + row * columns.row_bytes
    for c in range(columns.count):
        if columns.type == FBP_F64:
            (<double*>(cell + c * columns.column_bytes))[0] = values[c]
        else:
            (<float*>(cell + c * columns.column_bytes))[0] = <float>values[c]


cdef fbp_columns doubles(object array, ptrdiff_t count) except *:
    cdef fbp_columns columns = matrix(array, NULL, NULL)
    if columns.type != FBP_F64 or columns.count != count:
        raise ValueError(f"Expected {count} columns of float64.")
    return columns


cdef inline bint read_plain(object row, ptrdiff_t count, bint allow_nan, double* out) noexcept:
    """Reads a float, or a list or vector of them. False if it needs converting or is refused."""
    cdef fbp_columns columns
    cdef ptrdiff_t c
    if count == 1 and isinstance(row, float):
        out[0] = <double>row
    elif type(row) is list and len(<list>row) == count:
        for c in range(count):
            if not isinstance((<list>row)[c], float):
                return False
            out[c] = <double>(<list>row)[c]
    elif (describe(row, &columns) and cnp.PyArray_NDIM(row) == 1 and columns.count == count
          and columns.type == FBP_F64):
        read_cells(&columns, 0, out)
    else:
        return count == 0 and row is None
    for c in range(count):
        if isinf(out[c]) if allow_nan else not isfinite(out[c]):
            return False
    return True


@cython.auto_pickle(False)
cdef class Trajectory:
    """A subclass gives `_convert(row, name)`, which returns a checked float64 vector."""
    cdef Machine machine
    cdef double* history
    cdef tuple kept
    cdef readonly object _history

    def __init__(self, Engine engine not None, ptrdiff_t n_inputs, ptrdiff_t n_units, heads, taps):
        """`heads` ends with the number of slots."""
        cdef Machine* m = &self.machine
        cdef const Net* net = &engine.net
        if self.kept is not None:
            raise ValueError("A trajectory is set up only once.")
        heads, taps = np.array(heads, np.intp), np.array(taps, np.intp)
        m.heads = <ptrdiff_t*>vector_data(heads, n_inputs + net.n_outputs + n_units + 1,
                                          cnp.NPY_INTP)
        m.taps = <ptrdiff_t*>vector_data(taps, net.n_inputs, cnp.NPY_INTP)
        m.net, m.n_inputs, m.n_units, m.n_slots = engine.net, n_inputs, n_units, heads[-1]
        if (n_inputs < 0 or n_units not in (0, net.blocks[0].n_out) or heads[0] != 0
                or np.diff(heads).min() < 1 or taps.min() < 0 or taps.max() >= m.n_slots):
            raise ValueError("The wiring does not fit the network.")
        cdef ptrdiff_t row_bytes = 8 * net.row_length
        cdef Memory memory = Memory(2 * row_bytes + 8 * (n_inputs + 2 * net.n_outputs))
        m.values, m.slopes = memory.data, memory.data + row_bytes
        m.inputs = <double*>(m.slopes + row_bytes)
        m.measured = m.inputs + n_inputs
        m.outputs = m.measured + net.n_outputs
        self._history = np.zeros(m.n_slots)
        self.history = <double*>cnp.PyArray_DATA(self._history)
        self.kept = engine, heads, taps, memory

    cdef inline Machine* ready(self) except NULL:
        if self.kept is None:
            raise ValueError("Get a stepper from a model's stepper method.")
        self.machine.net.k = kernels_for(self.machine.net.k.itemsize)
        return &self.machine

    cdef inline int read(self, row, str name, ptrdiff_t count, bint allow_nan,
                         double* out) except -1:
        if not (read_plain(row, count, allow_nan, out)
                or read_plain(self._convert(row, name), count, allow_nan, out)):
            raise ValueError(f"{name} is not a row of {count} numbers.")
        return 0

    def step(self, u_t=None, y=None, out=None):
        """Return the prediction y[t], of shape (n_outputs,), and move on to t + 1.

        Parameters
        ----------
        u_t : array of shape (n_inputs,), a number for one input, or None for none
        y : array of shape (n_outputs,), or a number for one output, optional
            The measured y[t], which is fed back in place of the prediction. NaN is not measured.
        out : float32 or float64 array of shape (n_outputs,), optional
            Receives the result, so that nothing is allocated.
        """
        cdef Machine* m = self.ready()
        cdef fbp_columns result
        cdef cnp.npy_intp n = m.net.n_outputs
        self.read(u_t, "u_t", m.n_inputs, False, m.inputs)
        if y is not None:
            self.read(y, "y", n, True, m.measured)
        if out is None:
            out = cnp.PyArray_EMPTY(1, &n, cnp.NPY_FLOAT64, 0)
        if not (describe(out, &result) and result.type in (FBP_F32, FBP_F64) and result.count == n
                and cnp.PyArray_NDIM(out) == 1 and cnp.PyArray_ISWRITEABLE(out)):
            raise ValueError(f"out must be a writable float32 or float64 array of shape ({n},).")
        advance(m, self.history, y is not None)
        write_cells(m.outputs, &result, 0)
        return out

    def _probe(self, u_t):
        """The network's inputs at the next step, and the slopes of its recurrent units."""
        cdef Machine* m = self.ready()
        self.read(u_t, "u_t", m.n_inputs, False, m.inputs)
        evaluate(m, self.history, m.slopes)
        cdef ptrdiff_t first = m.net.blocks[0].row_out
        slopes = [real_at(&m.net, m.slopes, first + i) for i in range(m.n_units)]
        return self._history[self.kept[2]], np.array(slopes)

    def _run(self, u, y, out, ptrdiff_t horizon):
        """Steps through the rows of u, with those of y measured; y may be shorter.

        out[t] is the prediction that has seen y up to row t - horizon; the first horizon - 1 rows
        are NaN. All three are float64 matrices. No other thread may use this trajectory.
        """
        cdef Machine* m = self.ready()
        cdef fbp_columns inputs = doubles(u, m.n_inputs), targets = doubles(y, m.net.n_outputs)
        cdef fbp_columns result = doubles(out, m.net.n_outputs)
        cdef ptrdiff_t n = len(u), n_measured = len(y), t, ahead, first = 0
        if len(out) != n or horizon < 1 or not out.flags.writeable:
            raise ValueError("The result does not fit.")
        cdef Memory memory = Memory(8 * m.n_slots)
        cdef double* fork = <double*>memory.data
        cdef ptrdiff_t per_wave = 1 + <ptrdiff_t>(
            WORK_PER_WAVE / (horizon * (m.net.row_work + m.n_slots)))
        out[:horizon - 1] = NAN
        while first < n:
            with nogil:
                for t in range(first, min(first + per_wave, n)):
                    if horizon > 1 and t + horizon <= n:
                        memcpy(fork, self.history, 8 * m.n_slots)
                        for ahead in range(t, t + horizon):
                            read_cells(&inputs, ahead, m.inputs)
                            advance(m, fork, False)
                        write_cells(m.outputs, &result, t + horizon - 1)
                    read_cells(&inputs, t, m.inputs)
                    if t < n_measured:
                        read_cells(&targets, t, m.measured)
                    advance(m, self.history, t < n_measured)
                    if horizon == 1:
                        write_cells(m.outputs, &result, t)
            PyErr_CheckSignals()
            first += per_wave
