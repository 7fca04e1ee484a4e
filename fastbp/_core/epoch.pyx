"""SGD and Adam: single updates, and whole epochs of mini-batches without the GIL."""
import numpy as np

cimport cython
cimport numpy as cnp
from libc.math cimport pow, sqrt
from libc.stdint cimport int64_t, uint64_t

from .engine cimport Engine
from .kernels cimport FBP_ADD, FBP_SET, fbp_kernels, fbp_update
from .passes cimport (Frame, Net, backward, backward_row, forward, forward_row, frame_bytes, line,
                      open_frame, work_for)
from .rows cimport Rows, Source, load_tile, locate, score_tile
from .runtime cimport Memory, ceiling, kernels_for, real_type, run_tasks, vector_data
from .sums cimport add_losses, clear_losses

cnp.import_array()

cdef extern from *:
    void __builtin_prefetch(const void*) noexcept nogil

cdef enum:
    # Up to this many rows leave most lanes of a tile empty, so they go one by one.
    FEW_ROWS = 2
    # Rows whose losses are summed in the network's dtype.
    ROWS_PER_TASK = 1024
    # Shuffled rows are fetched this far ahead.
    LOOK_AHEAD = 16


cdef struct Rule:
    const fbp_kernels* k
    fbp_update update
    double rate, epsilon
    double mean_power, square_power     # Adam's decays to the power of the steps taken


cdef inline void take_step(Rule* rule) noexcept nogil:
    if rule.update.square == NULL:
        rule.k.sgd(&rule.update)
        return
    rule.mean_power *= rule.update.mean_decay
    rule.square_power *= rule.update.square_decay
    cdef double correction = sqrt(1 - rule.square_power)
    rule.update.rate = rule.rate * correction / (1 - rule.mean_power)
    rule.update.epsilon = rule.epsilon * correction
    rule.k.adam(&rule.update)


cdef void step_task(void* rule, ptrdiff_t item, int thread) noexcept nogil:
    take_step(<Rule*>rule)


@cython.final
@cython.auto_pickle(False)
cdef class Updater:
    """Changes the weights and moments in place. With `square` it is Adam, else SGD.

    Every vector has the weights' dtype. `mean` is None for SGD without momentum; `penalty` and
    `trainable` are both None or both given.
    """
    cdef Rule rule
    cdef tuple vectors

    def __cinit__(self, cnp.ndarray weights not None, *, double rate, mean, square, penalty,
                  trainable, double mean_decay, double square_decay, double epsilon, double steps):
        cdef Rule* rule = &self.rule
        self.vectors = weights, mean, square, penalty, trainable
        if (penalty is None) != (trainable is None) or (mean is None and square is not None):
            raise ValueError("A vector is missing.")
        rule.k = kernels_for(cnp.PyArray_ITEMSIZE(weights))
        rule.update.n = len(weights)
        rule.update.weights = self.data(weights)
        rule.update.mean, rule.update.square = self.data(mean), self.data(square)
        rule.update.penalty, rule.update.trainable = self.data(penalty), self.data(trainable)
        rule.update.rate = rule.rate = rate
        rule.update.mean_decay, rule.update.square_decay = mean_decay, square_decay
        rule.epsilon = epsilon
        rule.mean_power, rule.square_power = pow(mean_decay, steps), pow(square_decay, steps)

    cdef char* data(self, vector) except? NULL:
        if vector is None:
            return NULL
        return vector_data(vector, self.rule.update.n, real_type(self.rule.k))

    def step(self, gradient not None):
        self.rule.update.gradient, self.rule.update.gradient_scale = self.data(gradient), 1
        run_tasks(step_task, NULL, &self.rule, 1, 0, 1)


cdef struct Job:
    Net net
    Source source
    Rule* rule
    Frame frame
    const int64_t* order
    ptrdiff_t n_rows, batch_size, batches_per_task
    char* row_buffers
    char* gradient
    double* losses


cdef inline void fetch_ahead(const Job* job, ptrdiff_t first, ptrdiff_t stop) noexcept nogil:
    cdef ptrdiff_t position
    cdef int64_t row
    for position in range(first, min(stop, job.n_rows)):
        row = locate(&job.source, job.order[position])
        __builtin_prefetch(job.source.x.data + row * job.source.x.row_bytes)
        __builtin_prefetch(job.source.x.data + (row + 1) * job.source.x.row_bytes - 1)
        __builtin_prefetch(job.source.y.data + row * job.source.y.row_bytes)


cdef inline void add_row(const Job* job, ptrdiff_t position, int mode) noexcept nogil:
    cdef const Net* net = &job.net
    cdef const Frame* frame = &job.frame
    cdef ptrdiff_t raw = net.row_raw * net.k.itemsize
    cdef char* values = job.row_buffers
    cdef char* deltas = values + net.row_length * net.k.itemsize
    cdef int64_t row = locate(&job.source, job.order[position])
    fetch_ahead(job, position + LOOK_AHEAD, position + LOOK_AHEAD + 1)
    net.k.read_row(&job.source.x, row, values, 1)
    net.k.read_row(&job.source.y, row, frame.targets, net.k.rows_per_tile)
    if job.source.weights.data != NULL:
        net.k.read_row(&job.source.weights, row, frame.row_weights, 1)
    forward_row(net, values, deltas)
    net.k.spread(values + raw, net.n_outputs, line(frame.values, net.raw))
    score_tile(net, &job.source, frame, 1, False)
    net.k.collect(line(frame.deltas, net.raw), net.n_outputs, deltas + raw)
    backward_row(net, values, deltas, deltas, job.gradient, mode)


cdef inline void add_tile(const Job* job, ptrdiff_t first, ptrdiff_t rows,
                          int mode) noexcept nogil:
    load_tile(&job.net, &job.source, job.order, first, rows, &job.frame)
    fetch_ahead(job, first + rows, first + 2 * rows)
    forward(&job.net, &job.frame, rows, True)
    score_tile(&job.net, &job.source, &job.frame, rows, False)
    backward(&job.net, &job.frame, rows, job.gradient, mode, False)


cdef inline void train_batch(const Job* job, ptrdiff_t first, ptrdiff_t stop) noexcept nogil:
    cdef ptrdiff_t rows
    cdef int mode = FBP_SET
    job.rule.update.gradient_scale = 1.0 / (stop - first)
    while first < stop:
        rows = min(job.net.k.rows_per_tile, stop - first)
        if rows <= FEW_ROWS:
            rows = 1
            add_row(job, first, mode)
        else:
            add_tile(job, first, rows, mode)
        first += rows
        mode = FBP_ADD
    take_step(job.rule)


cdef void train_batches(void* context, ptrdiff_t task, int thread) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef ptrdiff_t first = task * job.batches_per_task * job.batch_size
    cdef ptrdiff_t stop = min(first + job.batches_per_task * job.batch_size, job.n_rows)
    clear_losses(&job.net, &job.frame)
    while first < stop:
        train_batch(job, first, min(first + job.batch_size, stop))
        first += job.batch_size
    add_losses(&job.net, &job.frame, job.losses)


cdef void shuffle(int64_t* order, ptrdiff_t n, uint64_t state) noexcept nogil:
    """Fisher-Yates on the SplitMix64 generator, for fewer than 2 ** 32 entries."""
    cdef uint64_t bits
    cdef ptrdiff_t i, j
    for i in range(n - 1, 0, -1):
        state += 0x9e3779b97f4a7c15ULL
        bits = (state ^ (state >> 30)) * 0xbf58476d1ce4e5b9ULL
        bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebULL
        j = ((bits >> 32) * <uint64_t>(i + 1)) >> 32
        order[i], order[j] = order[j], order[i]


def run_batches(Engine engine not None, Updater updater not None, Rows rows not None, criterion,
                order, ptrdiff_t batch_size, seed):
    """Trains on the rows that `order` lists, shuffled in place unless `seed` is None.

    Returns the sum of the losses that the rows had when their batch came.
    """
    cdef Job job
    cdef Net* net = &job.net
    job.net = engine.bind(updater.vectors[0])
    job.source = rows.bind(net, criterion)
    job.n_rows, job.batch_size = len(order), batch_size
    cdef int64_t* positions = <int64_t*>vector_data(order, job.n_rows, cnp.NPY_INT64)
    if batch_size < 1 or job.source.y.data == NULL or order.min() < 0 or order.max() >= len(rows):
        raise ValueError("The batches name rows or targets that do not exist.")
    cdef uint64_t state = seed or 0
    if seed is not None:
        with nogil:
            shuffle(positions, job.n_rows, state)
    job.order = positions

    cdef ptrdiff_t row_bytes = 2 * net.row_length * net.k.itemsize
    cdef Memory memory = Memory(frame_bytes(net, 1) + row_bytes + net.n_weights * net.k.itemsize)
    job.frame = open_frame(net, memory.data)
    job.frame.deltas = job.frame.slopes
    net.k.fill(job.frame.targets, net.n_outputs + 1, 0)  # one row leaves the other lanes alone
    job.row_buffers = memory.data + frame_bytes(net, 1)
    job.gradient = job.row_buffers + row_bytes
    job.rule = &updater.rule
    job.rule.update.gradient = job.gradient
    losses = np.zeros(net.n_outputs)
    job.losses = <double*>cnp.PyArray_DATA(losses)

    # An update moves as much memory as about this many rows do work.
    cdef double batch_work = work_for(net, 3 * batch_size + 64)
    job.batches_per_task = max(1, min(ROWS_PER_TASK // batch_size, <ptrdiff_t>(1e9 / batch_work)))
    cdef ptrdiff_t batches = ceiling(job.n_rows, batch_size)
    run_tasks(train_batches, NULL, &job, ceiling(batches, job.batches_per_task),
              batch_work * batches, 1)
    return float(losses.sum())
