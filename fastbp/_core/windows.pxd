from libc.stdint cimport int64_t

from .engine cimport Engine
from .kernels cimport fbp_columns, fbp_loss
from .passes cimport Frame, Net


cdef struct Experiment:
    fbp_columns u, y, weights   # weights.data may be NULL
    fbp_columns starts          # y with its gaps filled, for the history before a window
    ptrdiff_t n_rows

# The rows that are scored. The model's history and lead come before them.
cdef struct Window:
    int64_t experiment, first, length

# Signals are the inputs, then the channels that are fed back: the outputs, and any units.
cdef struct Plan:
    Net net
    fbp_loss loss
    const Experiment* experiments
    ptrdiff_t n_inputs, n_units, channels
    ptrdiff_t history, lead     # rows that are given, then rows that run but are not scored
    const ptrdiff_t* signals    # for each of the network's inputs
    const ptrdiff_t* lags
    ptrdiff_t first_fed, n_fed  # the network's inputs that are fed back, which come last
    const ptrdiff_t* sources    # their channels

# Windows laid end to end, as one series of `capacity` reals for each quantity.
cdef struct Batch:
    Frame frame
    ptrdiff_t capacity, stop
    char* signals
    char* targets
    char* weights
    char* gates                 # d signal / d channel: one for each output, then one for the units
    char* spare                 # lines for loading
    char* gains                 # a line for each channel and each input that is fed back


cdef class Records:
    cdef Plan plan
    cdef Engine engine
    cdef double weight_gain
    cdef ptrdiff_t n_experiments
    cdef tuple kept

    cdef Plan bind(self, object weights, object criterion) except *
    cdef const Window* check(self, object windows) except NULL


cdef ptrdiff_t batch_bytes(const Plan* plan, ptrdiff_t capacity) noexcept nogil
cdef Batch open_batch(const Plan* plan, char* memory, ptrdiff_t capacity) noexcept nogil
cdef void run_windows(const Plan* plan, Batch* batch, const Window* windows,
                      ptrdiff_t n_windows) noexcept nogil
cdef void score(const Plan* plan, const Batch* batch, ptrdiff_t first, ptrdiff_t rows,
                bint roots) noexcept nogil
cdef void linearise(const Plan* plan, const Batch* batch, ptrdiff_t first, ptrdiff_t rows,
                    ptrdiff_t channel) noexcept nogil


cdef inline char* place(const Plan* plan, const Batch* batch, const char* first, ptrdiff_t series,
                        ptrdiff_t position) noexcept nogil:
    return <char*>first + (series * batch.capacity + position) * plan.net.k.itemsize


cdef inline ptrdiff_t span(const Plan* plan, const Window* window) noexcept nogil:
    return plan.history + plan.lead + window.length
