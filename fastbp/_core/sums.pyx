"""Sums over rows: the loss, its gradient, Gauss-Newton products and a front end's gradient.

A chunk of rows is summed in the network's dtype, a group of chunks in float64, and the groups in
their order. Their sizes depend on the network and the rows alone, so the thread count never
changes a bit.
"""
import numpy as np

cimport numpy as cnp
from libc.string cimport memset

from .engine cimport Engine
from .kernels cimport FBP_ADD, FBP_LINE, FBP_SET, fbp_columns
from .passes cimport (apply_factor, backward, forward, frame_bytes, line, open_frame, real_at,
                      tangent, work_for)
from .rows cimport Rows, Source, load_tile, matrix, score_tile
from .runtime cimport (Memory, ceiling, kernels_for, real_type, run_tasks, team_size, vector_data,
                       vector_in)

cnp.import_array()

# Longer chunks are merged less often; shorter ones share out better and round less in float32.
cdef double CHUNK_WORK = 1e6
cdef ptrdiff_t FEWEST_TILES = 4, MOST_TILES = 32
# Threads take turns to merge their groups. Long groups make few turns, each of which is a long
# wait on a busy machine; many groups share out among many threads.
cdef double GROUP_WORK = 3e8
cdef ptrdiff_t FEWEST_GROUPS = 16


cdef struct Job:
    Net net
    Source source
    const char* direction
    fbp_columns output_gradient, input_gradient
    void (*tile)(const Job*, Frame*, ptrdiff_t first, ptrdiff_t rows, char* gradient,
                 int mode) noexcept nogil
    double* sums                # any gradient, then the loss of each output
    double scale                # of the gradient
    ptrdiff_t n_sums, rows_per_chunk, rows_per_group
    char* memory                # for each thread: its group's sums, a frame, its chunk's gradient
    ptrdiff_t frame_place, gradient_place, thread_bytes


cdef void clear_losses(const Net* net, const Frame* frame) noexcept nogil:
    memset(frame.sums, 0, net.n_outputs * net.k.lanes * net.k.itemsize)


cdef void add_losses(const Net* net, const Frame* frame, double* losses) noexcept nogil:
    """Adds the frame's sums to one double for each output."""
    cdef ptrdiff_t o, i, lanes = net.k.lanes
    cdef double total
    for o in range(net.n_outputs):
        total = losses[o]
        for i in range(o * lanes, (o + 1) * lanes):
            total += real_at(net, frame.sums, i)
        losses[o] = total


cdef void sum_group(void* context, ptrdiff_t group, int thread) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef const Net* net = &job.net
    cdef char* memory = job.memory + thread * job.thread_bytes
    cdef char* gradient = memory + job.gradient_place
    cdef double* sums = <double*>memory if group else job.sums  # the first needs no merge
    cdef Frame frame = open_frame(net, memory + job.frame_place)
    cdef ptrdiff_t first = group * job.rows_per_group, chunk_stop
    cdef ptrdiff_t stop = min(first + job.rows_per_group, job.source.n_rows)
    cdef ptrdiff_t n_slopes = job.n_sums - net.n_outputs
    cdef int mode, sum_mode = FBP_SET
    memset(sums + n_slopes, 0, net.n_outputs * sizeof(double))
    while first < stop:
        chunk_stop, mode = min(first + job.rows_per_chunk, stop), FBP_SET
        clear_losses(net, &frame)
        while first < chunk_stop:
            job.tile(job, &frame, first, min(net.k.rows_per_tile, stop - first), gradient, mode)
            first, mode = first + net.k.rows_per_tile, FBP_ADD
        add_losses(net, &frame, sums + n_slopes)
        net.k.accumulate(gradient, n_slopes, job.scale, sum_mode, sums)
        sum_mode = FBP_ADD


cdef void merge_group(void* context, ptrdiff_t group, int thread) noexcept nogil:
    cdef const Job* job = <Job*>context
    if group:
        kernels_for(8).accumulate(job.memory + thread * job.thread_bytes, job.n_sums, 1, FBP_ADD,
                                  job.sums)


cdef tuple run(Job* job, double passes, bint with_gradient, object threads):
    """The sums of the loss, by output, and of any gradient, both times the job's scale."""
    cdef const Net* net = &job.net
    cdef double work = work_for(net, job.source.n_rows) * passes
    cdef int team = team_size(threads, work)
    cdef ptrdiff_t tiles = <ptrdiff_t>(CHUNK_WORK / work_for(net, net.k.rows_per_tile))
    cdef ptrdiff_t groups = max(
        FEWEST_GROUPS, <ptrdiff_t>(work_for(net, job.source.n_rows) / GROUP_WORK))
    job.rows_per_chunk = net.k.rows_per_tile * max(FEWEST_TILES, min(tiles, MOST_TILES))
    job.rows_per_group = job.rows_per_chunk * max(
        1, job.source.n_rows // (job.rows_per_chunk * groups))
    job.n_sums = net.n_outputs + with_gradient * net.n_weights
    job.frame_place = ceiling(job.n_sums * sizeof(double), FBP_LINE) * FBP_LINE
    job.gradient_place = job.frame_place + frame_bytes(net, 1)
    job.thread_bytes = job.gradient_place + job.frame_place
    cdef Memory sums = Memory(job.n_sums * sizeof(double))
    if job.source.n_rows == 0:
        memset(sums.data, 0, sums.size)
    cdef Memory memory = Memory(team * job.thread_bytes)
    job.sums, job.memory = <double*>sums.data, memory.data
    run_tasks(sum_group, merge_group, job, ceiling(job.source.n_rows, job.rows_per_group), work,
              team)
    cdef cnp.npy_intp n_outputs = net.n_outputs
    losses = cnp.PyArray_EMPTY(1, &n_outputs, cnp.NPY_FLOAT64, 0)
    kernels_for(8).accumulate(job.sums + job.n_sums - n_outputs, n_outputs, job.scale, FBP_SET,
                              <double*>cnp.PyArray_DATA(losses))
    return losses, vector_in(sums, net.n_weights, 8) if with_gradient else None


cdef void loss_tile(const Job* job, Frame* frame, ptrdiff_t first, ptrdiff_t rows, char* gradient,
                    int mode) noexcept nogil:
    cdef bint with_gradient = job.n_sums > job.net.n_outputs
    frame.deltas = frame.slopes
    load_tile(&job.net, &job.source, NULL, first, rows, frame)
    forward(&job.net, frame, rows, with_gradient)
    score_tile(&job.net, &job.source, frame, rows, False)
    if with_gradient:
        backward(&job.net, frame, rows, gradient, mode, False)


def loss_and_gradient(Engine engine not None, weights, Rows rows not None, criterion,
                      bint with_gradient, threads):
    """The mean loss of each output, and the gradient of their sum or None."""
    cdef Job job
    job.net = engine.bind(weights)
    job.source = rows.bind(&job.net, criterion)
    job.tile, job.scale = loss_tile, 1.0 / job.source.n_rows
    return run(&job, 3 if with_gradient else 1, with_gradient, threads)


cdef void product_tile(const Job* job, Frame* frame, ptrdiff_t first, ptrdiff_t rows,
                       char* gradient, int mode) noexcept nogil:
    load_tile(&job.net, &job.source, NULL, first, rows, frame)
    forward(&job.net, frame, rows, True)
    score_tile(&job.net, &job.source, frame, rows, True)
    tangent(&job.net, frame, rows, job.direction)
    apply_factor(&job.net, frame, rows, False)
    apply_factor(&job.net, frame, rows, True)
    backward(&job.net, frame, rows, gradient, mode, False)


def gauss_newton_product(Engine engine not None, weights, Rows rows not None, criterion,
                         direction, threads):
    """The Gauss-Newton matrix times `direction`, which has the dtype of the weights."""
    cdef Job job
    job.net = engine.bind(weights)
    job.source = rows.bind(&job.net, criterion)
    job.direction = vector_data(direction, job.net.n_weights, real_type(job.net.k))
    job.tile, job.scale = product_tile, 1.0 / job.source.n_rows
    return run(&job, 5, True, threads)[1]


cdef void backward_tile(const Job* job, Frame* frame, ptrdiff_t first, ptrdiff_t rows,
                        char* gradient, int mode) noexcept nogil:
    cdef const Net* net = &job.net
    cdef char* deltas = line(frame.slopes, net.raw)
    cdef ptrdiff_t o, size = net.k.itemsize
    frame.deltas = frame.slopes
    load_tile(net, &job.source, NULL, first, rows, frame)
    forward(net, frame, rows, True)
    score_tile(net, &job.source, frame, rows, True)
    net.k.pack(&job.output_gradient, NULL, first, rows, deltas)
    if rows < net.k.rows_per_tile:  # no loss is there to give the padding zero weight
        for o in range(net.n_outputs):
            memset(line(deltas, o) + rows * size, 0, FBP_LINE - rows * size)
    apply_factor(net, frame, rows, True)
    backward(net, frame, rows, gradient, mode, True)
    net.k.unpack(frame.deltas, rows, &job.input_gradient, first)


def backpropagate(Engine engine not None, X, dy, threads):
    """The gradients of sum(dy * predict(X)) for the weights and for X."""
    cdef Job job
    cdef Net* net = &job.net
    job.net = engine.bind(engine.weights)
    job.source = Rows(X).bind(net, (0, 0, None))
    if dy.shape != (len(X), net.n_outputs):
        raise ValueError("dy does not have the shape of the predictions.")
    input_gradient = np.empty(X.shape, engine.weights.dtype)
    job.output_gradient = matrix(dy, net.zeros, net.y_scale)
    job.input_gradient = matrix(input_gradient, net.zeros, net.x_gain)
    job.tile, job.scale = backward_tile, 1
    return run(&job, 3, True, threads)[1], input_gradient
