"""Forward, backward and tangent passes over one tile, and over one row."""
from libc.string cimport memcpy

from .kernels cimport (FBP_ADD, FBP_F32, FBP_F64, FBP_OUTPUT_SOFTMAX, FBP_SET, fbp_columns,
                       fbp_product)

cdef enum:
    ALL = -1
    # In vector multiply-adds: what transposing a unit's sums costs, and starting to.
    TURN_WORK = 12
    START_WORK = 300

cdef float SINGLE_ONE = 1
cdef double TWICE_ONE = 1


cdef ptrdiff_t frame_bytes(const Net* net, ptrdiff_t channels) noexcept nogil:
    """The size of a frame that keeps the deltas of `channels` backward passes."""
    cdef ptrdiff_t lines = 3 * net.n_lines + 3 * net.n_outputs + 1 + net.k.rows_per_tile
    # An odd number of lines keeps neighbouring frames in different cache sets.
    return (lines + (channels - 1) * channel_bytes(net) // FBP_LINE | 1) * FBP_LINE


cdef Frame lay_frame(const Net* net, char* memory) noexcept nogil:
    """The places of a frame in this memory, which is not touched."""
    cdef Frame frame
    frame.values = memory
    frame.slopes = line(frame.values, net.n_lines)
    frame.targets = line(frame.slopes, net.n_lines)
    frame.row_weights = line(frame.targets, net.n_outputs)
    frame.roots = line(frame.row_weights, 1)
    frame.sums = line(frame.roots, net.n_outputs)
    frame.scratch = line(frame.sums, net.n_outputs)
    frame.deltas = line(frame.scratch, net.k.rows_per_tile)
    return frame


cdef Frame open_frame(const Net* net, char* memory) noexcept nogil:
    """A frame that is ready for use: its lines of ones are filled."""
    cdef int b
    for b in range(net.n_blocks):
        net.k.fill(line(memory, net.blocks[b].inputs + net.blocks[b].n_in), 1, 1)
    return lay_frame(net, memory)


cdef inline void through(const Net* net, const Block* block, const char* weights, ptrdiff_t rows,
                         const char* source, char* target, bint backwards, bint biased, int mode,
                         const char* slopes, ptrdiff_t only) noexcept nogil:
    """Sends the block's lines of `source` through its weights, to its lines of `target`.

    Unless `only` is ALL, the other lines count as zero.
    """
    cdef fbp_product p
    cdef ptrdiff_t lanes = net.k.lanes
    cdef ptrdiff_t first = block.inputs if backwards else block.outputs
    p.n = (rows + lanes - 1) & -lanes
    p.a = weights + block.offset * net.k.itemsize
    if backwards:
        p.m, p.k, p.a_row, p.a_step = block.n_in, block.n_out, block.n_out, 1
        p.b = line(source, block.outputs)
    else:
        p.m, p.k, p.a_row, p.a_step = block.n_out, block.n_in + biased, 1, block.n_out
        p.b = line(source, block.inputs)
    if only != ALL:
        p.k, p.a, p.b = 1, <char*>p.a + only * p.a_step * net.k.itemsize, line(<char*>p.b, only)
    p.c = line(target, first)
    p.c_row = net.k.rows_per_tile
    p.mode, p.b_gap = mode, 0
    p.slopes = line(slopes, first) if slopes != NULL else NULL
    net.k.product(&p)


cdef inline ptrdiff_t count_stragglers(const Net* net, const Block* block,
                                       ptrdiff_t rows) noexcept nogil:
    """The rows past the last whole vector, if they are too few to be worth one of their own."""
    cdef ptrdiff_t lanes = net.k.lanes, rest = rows & (lanes - 1)
    if rest == 0 or block.n_in <= TURN_WORK or not block.biased:
        return 0
    cdef ptrdiff_t padded = (block.n_out + lanes - 1) & -lanes
    if block.offset + block.n_in * block.n_out + padded > net.n_weights:  # would be read past
        return 0
    # The weights are not aligned and are used only once, which counts as two more rows.
    cdef ptrdiff_t saved = block.n_in * (block.n_out - (rest + 2) * padded // lanes)
    return rest if saved > TURN_WORK * block.n_out + START_WORK else 0


cdef void forward_stragglers(const Net* net, const Block* block, const Frame* frame,
                             ptrdiff_t first, ptrdiff_t rows) noexcept nogil:
    """With the units on the lanes. The sums run in the same order, so they have the same bits."""
    cdef ptrdiff_t size = net.k.itemsize, width = net.k.rows_per_tile, unit = 0
    cdef fbp_product p = fbp_product(
        rows, 0, block.n_in + 1, line(frame.values, block.inputs) + first * size, 1, width, NULL,
        frame.scratch, width, FBP_SET, NULL, block.n_out - width)
    cdef fbp_columns sums = fbp_columns(frame.scratch, FBP_LINE, size, 0,
                                        FBP_F32 if size == 4 else FBP_F64, net.zeros, net.ones)
    while unit < block.n_out:
        p.n = sums.count = min(width, block.n_out - unit)
        p.b = net.weights + (block.offset + unit) * size
        net.k.product(&p)
        net.k.pack(&sums, NULL, 0, rows, line(frame.values, block.outputs + unit) + first * size)
        unit += width


cdef void forward(const Net* net, const Frame* frame, ptrdiff_t rows, bint slopes) noexcept nogil:
    """From the frame's inputs to its raw outputs."""
    cdef const Block* block
    cdef ptrdiff_t rest
    cdef int b
    for b in range(net.n_blocks):
        block = &net.blocks[b]
        rest = count_stragglers(net, block, rows)
        if rest < rows:
            through(net, block, net.weights, rows - rest, frame.values, frame.values, False,
                    block.biased, FBP_SET if block.biased else FBP_ADD, NULL, ALL)
        if rest:
            forward_stragglers(net, block, frame, rows - rest, rest)
        if block.hidden:
            net.k.activate(block.activation, line(frame.values, block.outputs),
                           line(frame.slopes, block.outputs) if slopes else NULL,
                           block.n_out, rows)


cdef void backward(const Net* net, const Frame* frame, ptrdiff_t rows, char* gradient, int mode,
                   bint to_inputs, ptrdiff_t only=ALL) noexcept nogil:
    """From the raw outputs' deltas, or only one's, to every unit's, and to any gradient."""
    cdef const Block* block
    cdef ptrdiff_t n_in
    cdef int b, input_mode = FBP_SET
    for b in reversed(range(net.n_blocks)):
        block = &net.blocks[b]
        if gradient != NULL:
            n_in = block.n_in + block.biased
            net.k.outer(line(frame.values, block.inputs), n_in, n_in,
                        line(frame.deltas, block.outputs), block.n_out, rows, mode,
                        gradient + block.offset * net.k.itemsize, frame.scratch)
        if block.inputs > 0:
            through(net, block, net.weights, rows, frame.deltas, frame.deltas, True, False,
                    FBP_SET, frame.slopes, only if block.outputs == net.raw else ALL)
        elif to_inputs:
            through(net, block, net.weights, rows, frame.deltas, frame.deltas, True, False,
                    input_mode, NULL, only if block.outputs == net.raw else ALL)
            input_mode = FBP_ADD


cdef void tangent(const Net* net, const Frame* frame, ptrdiff_t rows, const char* direction,
                  ptrdiff_t only=ALL) noexcept nogil:
    """Leaves in the deltas how each unit moves when the weights move along `direction`.

    With no direction, the input `only` moves instead, as its own delta says.
    """
    cdef const Block* block
    cdef char* slopes
    cdef bint inputs_move
    cdef int b, mode
    for b in range(net.n_blocks):
        block = &net.blocks[b]
        mode = FBP_SET if block.biased else FBP_ADD
        slopes = frame.slopes if block.hidden else NULL
        inputs_move = block.inputs > 0 or direction == NULL
        if direction != NULL:
            through(net, block, direction, rows, frame.values, frame.deltas, False, block.biased,
                    mode, NULL if inputs_move else slopes, ALL)
            mode = FBP_ADD
        if inputs_move:
            through(net, block, net.weights, rows, frame.deltas, frame.deltas, False, False, mode,
                    slopes, only if block.inputs == net.blocks.inputs else ALL)


cdef void apply_factor(const Net* net, const Frame* frame, ptrdiff_t rows,
                       bint transposed) noexcept nogil:
    """Multiplies the outputs' deltas by the factor S that the frame's roots describe."""
    net.k.factor(frame.roots,
                 line(frame.values, net.raw) if net.output == FBP_OUTPUT_SOFTMAX else NULL,
                 transposed, net.n_outputs, rows, line(frame.deltas, net.raw))


cdef void backward_channel(const Net* net, const Frame* frame, ptrdiff_t rows, ptrdiff_t channel,
                           bint to_inputs) noexcept nogil:
    """Backpropagates one row of S."""
    net.k.fill(line(frame.deltas, net.raw), net.n_outputs, 0)
    if net.output == FBP_OUTPUT_SOFTMAX:
        net.k.fill(line(frame.deltas, net.raw + channel), 1, 1)
        apply_factor(net, frame, rows, True)
        backward(net, frame, rows, NULL, FBP_SET, to_inputs)
    else:  # S is diagonal
        memcpy(line(frame.deltas, net.raw + channel), line(frame.roots, channel), FBP_LINE)
        backward(net, frame, rows, NULL, FBP_SET, to_inputs, channel)


cdef void forward_row(const Net* net, char* values, char* slopes) noexcept nogil:
    """`forward` on buffers of net.row_length reals. `slopes` may be NULL."""
    cdef const Block* block
    cdef const char* weights
    cdef char* out
    cdef ptrdiff_t size = net.k.itemsize
    cdef int b
    for b in range(net.n_blocks):
        block = &net.blocks[b]
        weights = net.weights + block.offset * size
        out = values + block.row_out * size
        net.k.row_forward(values + block.row_in * size, block.n_in, weights, block.n_out,
                          weights + block.n_in * block.n_out * size if block.biased else out, out)
        if block.hidden:
            net.k.activate(block.activation, out,
                           slopes + block.row_out * size if slopes != NULL else NULL,
                           1, block.n_out)


cdef void backward_row(const Net* net, char* slopes) noexcept nogil:
    """Turns the slopes of `forward_row` into deltas, given those of the raw outputs among them."""
    cdef const Block* block
    cdef ptrdiff_t size = net.k.itemsize
    cdef int b
    for b in reversed(range(net.n_blocks)):
        block = &net.blocks[b]
        if block.inputs > 0:
            net.k.row_backward(net.weights + block.offset * size, block.n_in,
                               slopes + block.row_out * size, block.n_out,
                               slopes + block.row_in * size, slopes + block.row_in * size)


cdef void gradient_of_rows(const Net* net, const char* values, const char* deltas, ptrdiff_t rows,
                           char* gradient) noexcept nogil:
    """From a buffer of values and one of deltas for each row, laid end to end."""
    cdef const Block* block
    cdef ptrdiff_t size = net.k.itemsize
    cdef fbp_product p
    cdef int b
    for b in reversed(range(net.n_blocks)):
        block = &net.blocks[b]
        p.a, p.b = values + block.row_in * size, deltas + block.row_out * size
        p.c = gradient + block.offset * size
        if rows == 1:
            net.k.row_outer(p.a, block.n_in, block.biased, p.b, block.n_out, p.c)
            continue
        p = fbp_product(block.n_in, block.n_out, rows, p.a, 1, net.row_length, p.b, p.c,
                        block.n_out, FBP_SET, NULL, net.row_length - net.k.rows_per_tile)
        if block.n_out == 1:  # its weights are contiguous, so the inputs go on the lanes
            p.m, p.n, p.a, p.b = 1, p.m, p.b, p.a
        net.k.product(&p)
        if block.biased:
            p.m, p.n, p.a_step, p.b = 1, block.n_out, 0, deltas + block.row_out * size
            p.a = <void*>&SINGLE_ONE if size == 4 else <void*>&TWICE_ONE
            p.c = <char*>p.c + block.n_in * block.n_out * size
            net.k.product(&p)
