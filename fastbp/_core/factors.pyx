"""The Jacobian by the weights, kept as the factors of its outer products."""
import numpy as np

from .engine cimport Engine
from .kernels cimport fbp_columns
from .passes cimport Frame, Net, backward_channel, forward, line
from .predict cimport Job, run
from .rows cimport Rows, load_tile, matrix, score_tile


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
