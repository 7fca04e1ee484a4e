"""Every row's derivatives of the outputs by the inputs, in whichever way takes the least work."""
import numpy as np

cimport numpy as cnp
from libc.string cimport memcpy

from .engine cimport Engine
from .kernels cimport FBP_LINE, FBP_OUTPUT_LINEAR, FBP_SET, fbp_columns, fbp_product
from .one_row cimport add_jacobian
from .passes cimport (Block, Frame, Net, apply_factor, backward, backward_channel, forward,
                      frame_bytes, line, set_real, tangent)
from .predict cimport Job, run
from .rows cimport Rows, matrix, score_tile
from .runtime cimport ceiling, new_vector, real_type, team_size

cnp.import_array()

# Narrow rows of the Jacobian are gathered up to this many lines, to be transposed together.
cdef ptrdiff_t GATHERED_LINES = 96
# In vector multiply-adds: transposing a vector, starting a strip of a product, and a store to the
# result, of one cell or of an unaligned vector.
cdef double TURN_WORK = 5, CALL_WORK = 60, STORE_WORK = 3


cdef struct Waist:
    Job job
    int layer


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


cdef void by_waist(Job* job, const Frame* frame, ptrdiff_t first, ptrdiff_t rows) noexcept nogil:
    """All paths cross a hidden layer, so a row's Jacobian is a product of those on either side.

    Each unit of that layer takes one pass back to the inputs, and one on to the outputs.
    """
    cdef const Net* net = &job.net
    cdef const Block* block = &net.blocks[(<Waist*>job).layer]
    cdef ptrdiff_t h, r, size = net.k.itemsize, width = block.n_out
    cdef Net lower = job.net, upper = job.net
    lower.n_blocks, lower.raw = (<Waist*>job).layer + 1, block.outputs
    upper.n_blocks, upper.blocks = net.n_blocks - lower.n_blocks, block + 1
    cdef char* below = frame.values + frame_bytes(net, 1)
    cdef char* above = line(below, width * net.n_inputs)
    cdef fbp_columns by_x = fbp_columns(below, width * net.n_inputs * size, size, net.n_inputs,
                                        job.out.type, net.zeros, job.out.gain)
    cdef fbp_columns of_y = fbp_columns(above, width * net.n_outputs * size, size, net.n_outputs,
                                        job.out.type, net.zeros, job.out.gain + net.n_inputs)
    find_slopes(job, frame, first, rows)
    for h in range(width):
        memcpy(line(frame.deltas, lower.raw + h), line(frame.slopes, lower.raw + h), FBP_LINE)
        backward(&lower, frame, rows, NULL, FBP_SET, True, h)
        net.k.unpack(frame.deltas, rows, &by_x, 0)
        net.k.fill(line(frame.deltas, lower.raw + h), 1, 1)
        tangent(&upper, frame, rows, NULL, h)
        if net.output != FBP_OUTPUT_LINEAR:
            apply_factor(net, frame, rows, False)
        net.k.unpack(line(frame.deltas, net.raw), rows, &of_y, 0)
        by_x.data += net.n_inputs * size
        of_y.data += net.n_outputs * size
    cdef fbp_product p = fbp_product(
        net.n_outputs, net.n_inputs, width, NULL, 1, net.n_outputs, NULL, NULL, net.n_inputs,
        FBP_SET, NULL, net.n_inputs - net.k.rows_per_tile)
    for r in range(rows):
        p.a, p.b = above + r * of_y.row_bytes, below + r * by_x.row_bytes
        p.c = job.out.data + (first + r) * job.out.row_bytes
        net.k.product(&p)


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
    run(job, tile_passes(net), threads, cells if net.n_inputs < net.n_outputs else GATHERED_LINES)
    return not job.not_finite


cdef bint fill_by_waist(Waist* waist, cnp.ndarray result, threads) except -1:
    cdef Job* job = &waist.job
    cdef const Net* net = &job.net
    # The gains of the inputs, then of the outputs. Alone, an input's might leave float32's range.
    constants = new_vector(net.n_inputs + net.n_outputs, 8)
    cdef double* gains = <double*>cnp.PyArray_DATA(constants)
    cdef double largest = 0
    cdef ptrdiff_t i
    for i in range(net.n_outputs):
        largest = max(largest, net.y_scale[i])
    for i in range(net.n_inputs):
        gains[i] = net.x_gain[i] * largest
    for i in range(net.n_outputs):
        gains[net.n_inputs + i] = net.y_scale[i] / largest
    job.out = matrix(result.reshape(job.source.n_rows, net.n_outputs * net.n_inputs), NULL, gains)
    job.tile = by_waist
    run(job, waist_passes(net, waist.layer), threads,
        net.blocks[waist.layer].n_out * (net.n_inputs + net.n_outputs))
    return not job.not_finite


# The work of each way, in passes over one vector. These two are for one row.
cdef double row_passes(const Net* net) noexcept:
    """A row alone takes about two lanes' worth."""
    return (2.0 * (1 + net.n_outputs) / net.k.lanes
            + STORE_WORK * net.n_inputs * net.n_outputs / net.n_weights)


cdef double lane_passes(const Net* net) noexcept:
    return 2 * ceiling(net.n_outputs, net.k.lanes) * (1 + TURN_WORK * net.n_inputs / net.n_weights)


# These are for a vector of rows. A pass from one unit skips the weights of that unit's neighbours.
cdef double tile_passes(const Net* net) noexcept:
    cdef const Block* end = &net.blocks[0 if net.n_inputs < net.n_outputs else net.n_blocks - 1]
    cdef double weights = net.n_weights - end.n_in * end.n_out
    return 1 + (min(net.n_inputs, net.n_outputs) * weights
                + TURN_WORK * net.n_inputs * net.n_outputs) / net.n_weights


cdef double waist_passes(const Net* net, int layer) noexcept:
    cdef const Block* block = &net.blocks[layer]
    cdef double width = block.n_out, vectors = ceiling(net.n_inputs, net.k.lanes)
    cdef double weights = net.n_weights - (width - 2) * (block.n_in + block[1].n_out)
    cdef double product = (CALL_WORK * ceiling(net.n_inputs, net.k.rows_per_tile)
                           + (width + STORE_WORK) * net.n_outputs * vectors)
    return 1 + (width * (weights + TURN_WORK * (net.n_inputs + net.n_outputs))
                + net.k.lanes * product) / net.n_weights


def jacobian(Engine engine not None, X, threads):
    """dy/dx as (n, n_outputs, n_inputs). None if X is not finite."""
    cdef Waist waist
    cdef Job* job = &waist.job
    cdef Net* net = &job.net
    job.net = engine.bind(engine.weights)
    job.source = Rows(X).bind(net, (0, 0, None))
    cdef cnp.npy_intp[3] shape = [job.source.n_rows, net.n_outputs, net.n_inputs]
    cdef double passes = tile_passes(net)
    cdef int layer
    waist.layer = -1
    for layer in range(net.n_blocks - 1 if net.blocks[net.n_blocks - 1].biased else 0):
        if waist_passes(net, layer) < passes:
            waist.layer, passes = layer, waist_passes(net, layer)
    cdef double on_lanes = shape[0] * lane_passes(net)
    cdef double in_tiles = passes * ceiling(shape[0], net.k.lanes)
    if shape[0] * row_passes(net) < min(on_lanes, in_tiles):
        team_size(threads, 0)  # which checks it
        return by_rows(job, shape)
    result = cnp.PyArray_EMPTY(3, shape, real_type(net.k), 0)
    if on_lanes < in_tiles:
        finite = fill_by_lanes(job, result, threads)
    elif waist.layer < 0:
        finite = fill_by_tiles(job, result, threads)
    else:
        finite = fill_by_waist(&waist, result, threads)
    return result if finite else None
