from .kernels cimport FBP_LINE, fbp_kernels


# One matrix of weights: a layer, or the bypass. A frame has a line for every unit, and after the
# units of each layer a line of ones, which meets the next layer's biases.
cdef struct Block:
    ptrdiff_t inputs, n_in      # first line, and units without the ones
    ptrdiff_t outputs, n_out
    ptrdiff_t row_in, row_out   # the same places in a one-row buffer, in reals
    ptrdiff_t offset            # into the weights
    int activation
    bint biased, hidden

cdef struct Net:
    const fbp_kernels* k
    char* weights
    const Block* blocks         # the layers, then the bypass
    int n_blocks, output
    ptrdiff_t n_inputs, n_outputs, n_weights
    ptrdiff_t n_lines, raw      # lines in all, and the first line of the outputs
    ptrdiff_t row_length, row_raw
    double row_work             # of a float32 forward pass
    const double* x_offset
    const double* x_gain
    const double* y_offset
    const double* y_gain
    const double* y_scale       # 1 / y_gain
    const double* zeros         # n_lines of each, for columns that are not scaled
    const double* ones

# The working memory of one tile.
cdef struct Frame:
    char* values
    char* slopes
    char* deltas                # may be `slopes`, if one backward pass is all that needs them
    char* targets
    char* row_weights
    char* roots
    char* sums
    char* scratch

cdef ptrdiff_t frame_bytes(const Net* net, ptrdiff_t channels) noexcept nogil
cdef Frame lay_frame(const Net* net, char* memory) noexcept nogil
cdef Frame open_frame(const Net* net, char* memory) noexcept nogil
cdef void forward(const Net* net, const Frame* frame, ptrdiff_t rows, bint slopes) noexcept nogil
cdef void backward(const Net* net, const Frame* frame, ptrdiff_t rows, char* gradient, int mode,
                   bint to_inputs, ptrdiff_t only=*) noexcept nogil
cdef void tangent(const Net* net, const Frame* frame, ptrdiff_t rows, const char* direction,
                  ptrdiff_t only=*) noexcept nogil
cdef void apply_factor(const Net* net, const Frame* frame, ptrdiff_t rows,
                       bint transposed) noexcept nogil
cdef void backward_channel(const Net* net, const Frame* frame, ptrdiff_t rows, ptrdiff_t channel,
                           bint to_inputs) noexcept nogil
cdef void forward_row(const Net* net, char* values, char* slopes) noexcept nogil
cdef void backward_row(const Net* net, char* slopes) noexcept nogil
cdef void gradient_of_rows(const Net* net, const char* values, const char* deltas, ptrdiff_t rows,
                           char* gradient) noexcept nogil


cdef inline char* line(const char* tile, ptrdiff_t number) noexcept nogil:
    return <char*>tile + number * FBP_LINE


cdef inline double real_at(const Net* net, const char* values, ptrdiff_t i) noexcept nogil:
    return (<float*>values)[i] if net.k.itemsize == 4 else (<double*>values)[i]


cdef inline void set_real(const Net* net, char* values, ptrdiff_t i, double value) noexcept nogil:
    if net.k.itemsize == 4:
        (<float*>values)[i] = <float>value
    else:
        (<double*>values)[i] = value


cdef inline ptrdiff_t channel_bytes(const Net* net) noexcept nogil:
    """From one channel's deltas to the next. The inputs have none, so their lines overlap."""
    return (net.n_lines - net.n_inputs - 1) * FBP_LINE


cdef inline double work_for(const Net* net, double rows) noexcept nogil:
    return rows * net.row_work * net.k.itemsize / 4
