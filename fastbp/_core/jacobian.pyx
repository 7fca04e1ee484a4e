"""Derivatives of every row: the outputs' by the inputs, and the factors of those by the weights."""
import numpy as np

cimport numpy as cnp

from .engine cimport Engine
from .kernels cimport fbp_columns
from .passes cimport Frame, Net, apply_factor, backward_channel, line, tangent
from .predict cimport Job, run, start_tile
from .rows cimport Rows, matrix

cnp.import_array()


cdef struct Slices:
    Job job
    fbp_columns deltas
    ptrdiff_t output_bytes      # from one output's slice of `out` or `deltas` to the next


cdef void jacobian_by_outputs(Job* job, const Frame* frame, ptrdiff_t first,
                              ptrdiff_t rows) noexcept nogil:
    cdef const Net* net = &job.net
    cdef fbp_columns out = job.out
    cdef ptrdiff_t o
    start_tile(job, frame, first, rows)
    for o in range(net.n_outputs):
        backward_channel(net, frame, rows, o, True)
        net.k.unpack(frame.deltas, rows, &out, first)
        out.data += (<Slices*>job).output_bytes
        out.gain += out.count


cdef void jacobian_by_inputs(Job* job, const Frame* frame, ptrdiff_t first,
                             ptrdiff_t rows) noexcept nogil:
    cdef const Net* net = &job.net
    cdef fbp_columns out = job.out
    cdef ptrdiff_t i
    start_tile(job, frame, first, rows)
    for i in range(net.n_inputs):
        net.k.fill(frame.deltas, net.n_inputs, 0)
        net.k.fill(line(frame.deltas, i), 1, 1)
        tangent(net, frame, rows, NULL)
        apply_factor(net, frame, rows, False)
        net.k.unpack(line(frame.deltas, net.raw), rows, &out, first)
        out.data += (<Slices*>job).output_bytes
        out.gain += out.count


def jacobian(Engine engine not None, Rows rows not None, threads):
    """dy/dx as (n, n_outputs, n_inputs), by one pass for each of whichever are fewer."""
    cdef Slices slices_job
    cdef Job* job = &slices_job.job
    cdef Net* net = &job.net
    job.net = engine.bind(engine.weights)
    job.source = rows.bind(net, (0, 0, None))
    result = np.empty((len(rows), net.n_outputs, net.n_inputs), engine.weights.dtype)
    gains = np.outer(engine.constants[4, :net.n_outputs], engine.constants[1, :net.n_inputs])
    slices = result
    job.tile = jacobian_by_outputs
    if net.n_inputs < net.n_outputs:
        slices, gains = result.transpose(0, 2, 1), gains.T.copy()
        job.tile = jacobian_by_inputs
    job.out = matrix(slices[:, 0], net.zeros, <double*>cnp.PyArray_DATA(gains))
    slices_job.output_bytes = slices.strides[1]
    run(job, 1 + len(gains), threads)
    return result


cdef void factor_tile(Job* job, const Frame* frame, ptrdiff_t first,
                      ptrdiff_t rows) noexcept nogil:
    cdef const Net* net = &job.net
    cdef fbp_columns deltas = (<Slices*>job).deltas
    cdef ptrdiff_t channel
    cdef int b
    start_tile(job, frame, first, rows)
    net.k.unpack(frame.values, rows, &job.out, first)
    for b in range(net.n_blocks):
        net.k.fill(line(frame.deltas, net.blocks[b].inputs + net.blocks[b].n_in), 1, 0)
    for channel in range(net.n_outputs):
        backward_channel(net, frame, rows, channel, False)
        net.k.unpack(line(frame.deltas, net.n_inputs + 1), rows, &deltas, first)
        deltas.data += (<Slices*>job).output_bytes


def factors(Engine engine not None, weights, Rows rows not None, criterion, threads):
    """For each block of weights, its inputs (n, n_in) and deltas (n, n_outputs, n_out).

    Row (r, c) of the Jacobian S J is, in that block, the outer product of inputs[r] and
    deltas[r, c]. For rows with no targets, it is the Jacobian of the scaled outputs.
    """
    cdef Slices slices_job
    cdef Job* job = &slices_job.job
    cdef Net* net = &job.net
    job.net = engine.bind(weights)
    job.source = rows.bind(net, criterion)
    skipped = net.n_inputs + 1
    values = np.empty((len(rows), net.raw), weights.dtype)
    deltas = np.empty((len(rows), net.n_outputs, net.n_lines - skipped), weights.dtype)
    job.out = matrix(values, net.zeros, net.ones)
    slices_job.deltas = matrix(deltas[:, 0], net.zeros, net.ones)
    slices_job.output_bytes = deltas.strides[1]
    job.tile = factor_tile
    run(job, 1 + net.n_outputs, threads)
    return [
        (values[:, inputs], deltas[:, :, outputs.start - skipped:outputs.stop - skipped])
        for inputs, outputs, _ in engine.blocks_of_lines
    ]
