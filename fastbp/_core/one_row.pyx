"""One row's outputs and Jacobian, with the units on the lanes.

Both return 0, or 1 if an input was not finite, or -1 if a very wide network got no memory.
"""
from libc.stdlib cimport free
from libc.string cimport memset

from .kernels cimport FBP_LINE, FBP_OUTPUT_LINEAR, FBP_OUTPUT_SOFTMAX
from .passes cimport Block, forward_row, line, real_at, set_real


cdef int predict_row(const Net* net, const fbp_columns* x, const fbp_columns* y,
                     ptrdiff_t row) noexcept nogil:
    cdef ptrdiff_t size = net.k.itemsize, row_bytes = net.row_length * size
    cdef bint linear = net.output == FBP_OUTPUT_LINEAR
    cdef Scratch scratch
    cdef char* values = reserve(&scratch, row_bytes + (0 if linear else net.n_outputs * FBP_LINE))
    if values == NULL:
        return -1
    cdef int not_finite = net.k.read_row(x, row, values, 1)
    forward_row(net, values, NULL)
    if linear:
        net.k.write_row(values + net.row_raw * size, 1, y, row)
    else:
        net.k.spread(values + net.row_raw * size, net.n_outputs, values + row_bytes)
        net.k.output(net.output, values + row_bytes, NULL, net.n_outputs, 1)
        net.k.write_row(values + row_bytes, net.k.rows_per_tile, y, row)
    if scratch.heap != NULL:
        free(scratch.heap)
    return not_finite


cdef void seed_output(const Net* net, ptrdiff_t output, char* tile, char* deltas) noexcept nogil:
    """Sets the raw outputs' deltas to one row of the output function's Jacobian.

    `tile` has three runs of n_outputs lines: the outputs, their roots, and scratch.
    """
    cdef ptrdiff_t n = net.n_outputs
    cdef char* seed = line(tile, 2 * n)
    if net.output == FBP_OUTPUT_LINEAR:
        memset(deltas, 0, n * net.k.itemsize)
        set_real(net, deltas, output, 1)
        return
    net.k.fill(seed, n, 0)
    net.k.fill(line(seed, output), 1, 1)
    net.k.factor(line(tile, n), tile if net.output == FBP_OUTPUT_SOFTMAX else NULL, True, n, 1,
                 seed)
    net.k.collect(seed, n, deltas)


cdef void add_input_slopes(const Net* net, const char* slopes, char* deltas, double share,
                           double* out) noexcept nogil:
    """Backpropagates one row from the raw outputs, and adds `share` of the result to `out`."""
    cdef const Block* block
    cdef ptrdiff_t i, size = net.k.itemsize
    cdef int b
    for b in reversed(range(net.n_blocks)):
        block = &net.blocks[b]
        net.k.row_backward(net.weights + block.offset * size, block.n_in,
                           deltas + block.row_out * size, block.n_out,
                           slopes + block.row_in * size if block.inputs > 0 else NULL,
                           deltas + block.row_in * size)
        if block.inputs == 0:
            for i in range(net.n_inputs):
                out[i] += share * net.x_gain[i] * real_at(net, deltas, i)


cdef int add_jacobian(const Net* net, const fbp_columns* x, ptrdiff_t row, double share,
                      double* out) noexcept nogil:
    """Adds `share` of dy/dx to `out`."""
    cdef ptrdiff_t o, n = net.n_outputs, size = net.k.itemsize
    cdef ptrdiff_t row_bytes = net.row_length * size
    cdef ptrdiff_t tile_bytes = 0 if net.output == FBP_OUTPUT_LINEAR else 3 * n * FBP_LINE
    cdef Scratch scratch
    cdef char* tile = reserve(&scratch, tile_bytes + 3 * row_bytes)
    if tile == NULL:
        return -1
    cdef char* values = tile + tile_bytes
    cdef char* slopes = values + row_bytes
    cdef char* deltas = slopes + row_bytes
    cdef int not_finite = net.k.read_row(x, row, values, 1)
    forward_row(net, values, slopes)
    if tile_bytes:
        net.k.spread(values + net.row_raw * size, n, tile)
        net.k.output(net.output, tile, line(tile, n), n, 1)
    for o in range(n):
        seed_output(net, o, tile, deltas + net.row_raw * size)
        add_input_slopes(net, slopes, deltas, share * net.y_scale[o], out + o * net.n_inputs)
    free(scratch.heap)
    return not_finite
