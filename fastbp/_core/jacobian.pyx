"""Derivatives of every row: the outputs' by the inputs, and the factors of those by the weights."""
import numpy as np

cimport numpy as cnp
from libc.string cimport memcpy

from .engine cimport Engine
from .kernels cimport FBP_LINE, FBP_OUTPUT_LINEAR, FBP_SET, fbp_columns
from .one_row cimport add_jacobian
from .passes cimport (Frame, Net, apply_factor, backward, backward_channel, forward, frame_bytes,
                      line, set_real, tangent)
from .predict cimport Job, run
from .rows cimport Rows, load_tile, matrix, score_tile
from .runtime cimport ceiling, new_vector, real_type, team_size

cnp.import_array()

# Narrow rows of the Jacobian are gathered up to this many lines, to be transposed together.
cdef ptrdiff_t GATHERED_LINES = 96


cdef void find_slopes(Job* job, const Frame* frame, ptrdiff_t first, ptrdiff_t rows) noexcept nogil:
    cdef Net needed = job.net
    if needed.k.pack(&job.source.x, NULL, first, rows, frame.values):
        job.not_finite = True
    while needed.output == FBP_OUTPUT_LINEAR and needed.n_blocks and (
            not needed.blocks[needed.n_blocks - 1].hidden):
        needed.n_blocks -= 1
    forward(&needed, frame, rows, True)
    if needed.output != FBP_OUTPUT_LINEAR:
        score_tile(&job.net, &job.source, frame, rows, True)


cdef inline void write_outputs(const Job* job, const char* lines, ptrdiff_t output, ptrdiff_t count,
                               ptrdiff_t first, ptrdiff_t rows) noexcept nogil:
    """The derivatives of `count` outputs, from a line for each output and input."""
    cdef fbp_columns out = job.out
    out.data += output * job.net.n_inputs * out.column_bytes
    out.gain += output * job.net.n_inputs
    out.count = count * job.net.n_inputs
    job.net.k.unpack(lines, rows, &out, first)


cdef void by_outputs(Job* job, const Frame* frame, ptrdiff_t first, ptrdiff_t rows) noexcept nogil:
    cdef const Net* net = &job.net
    cdef char* gathered = frame.values + frame_bytes(net, 1)
    cdef ptrdiff_t o, place, group = GATHERED_LINES // net.n_inputs
    find_slopes(job, frame, first, rows)
    for o in range(net.n_outputs):
        if net.output == FBP_OUTPUT_LINEAR:
            net.k.fill(line(frame.deltas, net.raw + o), 1, 1)
            backward(net, frame, rows, NULL, FBP_SET, True, o)
        else:
            backward_channel(net, frame, rows, o, True)
        if group < 2:
            write_outputs(job, frame.deltas, o, 1, first, rows)
            continue
        place = o % group
        memcpy(line(gathered, place * net.n_inputs), frame.deltas, net.n_inputs * FBP_LINE)
        if place == group - 1 or o == net.n_outputs - 1:
            write_outputs(job, gathered, o - place, place + 1, first, rows)


cdef void by_inputs(Job* job, const Frame* frame, ptrdiff_t first, ptrdiff_t rows) noexcept nogil:
    cdef const Net* net = &job.net
    cdef char* gathered = frame.values + frame_bytes(net, 1)
    cdef ptrdiff_t i, o
    find_slopes(job, frame, first, rows)
    for i in range(net.n_inputs):
        net.k.fill(line(frame.deltas, i), 1, 1)
        tangent(net, frame, rows, NULL, i)
        if net.output != FBP_OUTPUT_LINEAR:
            apply_factor(net, frame, rows, False)
        for o in range(net.n_outputs):
            memcpy(line(gathered, o * net.n_inputs + i), line(frame.deltas, net.raw + o), FBP_LINE)
    write_outputs(job, gathered, 0, net.n_outputs, first, rows)


cdef void by_lanes(Job* job, const Frame* frame, ptrdiff_t first, ptrdiff_t rows) noexcept nogil:
    """Every lane has the same row of X, and an output of its own."""
    cdef const Net* net = &job.net
    cdef ptrdiff_t o
    find_slopes(job, frame, first, rows)
    net.k.fill(line(frame.deltas, net.raw), net.n_outputs, 0)
    for o in range(first, first + rows):
        set_real(net, line(frame.deltas, net.raw + o), o - first, net.y_scale[o])
    if net.output != FBP_OUTPUT_LINEAR:
        apply_factor(net, frame, rows, True)
    backward(net, frame, rows, NULL, FBP_SET, True)
    net.k.unpack(frame.deltas, rows, &job.out, first)


cdef object by_rows(const Job* job, cnp.npy_intp* shape):
    result = cnp.PyArray_ZEROS(3, shape, cnp.NPY_FLOAT64, 0)
    cdef double* out = <double*>cnp.PyArray_DATA(result)
    cdef ptrdiff_t row
    cdef int status
    for row in range(shape[0]):
        status = add_jacobian(&job.net, &job.source.x, row, 1, out + row * shape[1] * shape[2])
        if status < 0:
            raise MemoryError()
        if status > 0:
            return None
    return result if job.net.k.itemsize == 8 else result.astype(np.float32)


cdef bint fill_by_lanes(Job* job, cnp.ndarray result, threads) except -1:
    cdef const Net* net = &job.net
    cdef ptrdiff_t _, n_rows = job.source.n_rows, row_bytes = job.source.x.row_bytes
    job.out = matrix(result[0], net.zeros, net.x_gain)
    job.tile, job.source.n_rows, job.source.x.row_bytes = by_lanes, net.n_outputs, 0
    for _ in range(n_rows):
        run(job, 2, threads)
        if job.not_finite:
            return False
        job.source.x.data += row_bytes
        job.out.data += cnp.PyArray_STRIDE(result, 0)
    return True


cdef bint fill_by_tiles(Job* job, cnp.ndarray result, threads) except -1:
    """One pass for each input or each output, whichever are fewer."""
    cdef const Net* net = &job.net
    cdef ptrdiff_t o, i, cells = net.n_outputs * net.n_inputs
    constants = new_vector(2 * cells, 8)
    cdef double* gains = <double*>cnp.PyArray_DATA(constants)
    for o in range(net.n_outputs):
        for i in range(o * net.n_inputs, (o + 1) * net.n_inputs):
            gains[i], gains[cells + i] = net.y_scale[o] * net.x_gain[i - o * net.n_inputs], 0
    job.out = matrix(result.reshape(job.source.n_rows, cells), gains + cells, gains)
    job.tile = by_inputs if net.n_inputs < net.n_outputs else by_outputs
    run(job, 1 + min(net.n_inputs, net.n_outputs), threads,
        cells if net.n_inputs < net.n_outputs else GATHERED_LINES)
    return not job.not_finite


def jacobian(Engine engine not None, X, threads):
    """dy/dx as (n, n_outputs, n_inputs). None if X is not finite."""
    cdef Job job
    cdef Net* net = &job.net
    job.net = engine.bind(engine.weights)
    job.source = Rows(X).bind(net, (0, 0, None))
    cdef cnp.npy_intp[3] shape = [job.source.n_rows, net.n_outputs, net.n_inputs]
    # Each way's cost, in passes over one vector of rows. A row alone takes about two lanes' worth.
    cdef ptrdiff_t lanes = net.k.lanes, on_lanes = 2 * shape[0] * ceiling(net.n_outputs, lanes)
    cdef ptrdiff_t in_tiles = (1 + min(net.n_inputs, net.n_outputs)) * ceiling(shape[0], lanes)
    if 2 * shape[0] * (1 + net.n_outputs) < lanes * min(on_lanes, in_tiles):
        team_size(threads, 0)  # which checks it
        return by_rows(&job, shape)
    result = cnp.PyArray_EMPTY(3, shape, real_type(net.k), 0)
    if on_lanes < in_tiles:
        return result if fill_by_lanes(&job, result, threads) else None
    return result if fill_by_tiles(&job, result, threads) else None


cdef struct Factors:
    Job job
    fbp_columns deltas
    ptrdiff_t output_bytes      # from one output's slice of `deltas` to the next


cdef void factor_tile(Job* job, const Frame* frame, ptrdiff_t first,
                      ptrdiff_t rows) noexcept nogil:
    cdef const Net* net = &job.net
    cdef fbp_columns deltas = (<Factors*>job).deltas
    cdef ptrdiff_t channel
    cdef int b
    load_tile(net, &job.source, NULL, first, rows, frame)
    forward(net, frame, rows, True)
    score_tile(net, &job.source, frame, rows, True)
    net.k.unpack(frame.values, rows, &job.out, first)
    for b in range(net.n_blocks):
        net.k.fill(line(frame.deltas, net.blocks[b].inputs + net.blocks[b].n_in), 1, 0)
    for channel in range(net.n_outputs):
        backward_channel(net, frame, rows, channel, False)
        net.k.unpack(line(frame.deltas, net.n_inputs + 1), rows, &deltas, first)
        deltas.data += (<Factors*>job).output_bytes


def factors(Engine engine not None, weights, Rows rows not None, criterion, threads):
    """For each block of weights, its inputs (n, n_in) and deltas (n, n_outputs, n_out).

    Row (r, c) of the Jacobian S J is, in that block, the outer product of inputs[r] and
    deltas[r, c]. For rows with no targets, it is the Jacobian of the scaled outputs.
    """
    cdef Factors task
    cdef Job* job = &task.job
    cdef Net* net = &job.net
    job.net = engine.bind(weights)
    job.source = rows.bind(net, criterion)
    skipped = net.n_inputs + 1
    values = np.empty((len(rows), net.raw), weights.dtype)
    deltas = np.empty((len(rows), net.n_outputs, net.n_lines - skipped), weights.dtype)
    job.out = matrix(values, net.zeros, net.ones)
    task.deltas = matrix(deltas[:, 0], net.zeros, net.ones)
    task.output_bytes = deltas.strides[1]
    job.tile = factor_tile
    run(job, 1 + net.n_outputs, threads)
    return [
        (values[:, inputs], deltas[:, :, outputs.start - skipped:outputs.stop - skipped])
        for inputs, outputs, _ in engine.blocks_of_lines
    ]
