"""SGD and Adam: single updates, and whole epochs of mini-batches without the GIL."""
import numpy as np

cimport cython
cimport numpy as cnp
from libc.math cimport pow, sqrt
from libc.stdint cimport int64_t, uint64_t

from .engine cimport Engine
from .kernels cimport FBP_ADD, FBP_SET, fbp_kernels, fbp_update
from .passes cimport (Block, Frame, Net, backward, backward_row, forward, forward_row, frame_bytes,
                      gradient_of_rows, lay_frame, line, open_frame, real_at, set_real, work_for)
from .rows cimport Rows, Source, load_tile, locate, score_tile
from .runtime cimport (Memory, ceiling, kernels_for, parallel_for, real_type, run_tasks, team_size,
                       vector_data)
from .sums cimport add_losses, clear_losses
from .vectors cimport total

cnp.import_array()

cdef extern from *:
    void __builtin_prefetch(const void*) noexcept nogil

cdef enum:
    # In a network with fewer weights, a row alone costs mostly its calls and their waits.
    FEWEST_WEIGHTS = 1000
    # Rows whose losses are summed in the network's dtype.
    ROWS_PER_TASK = 1024
    # Shuffled rows are fetched this far ahead.
    LOOK_AHEAD = 16
    # Tiles that a team has in hand at once. Each has its own sum of losses, with or without a team.
    TEAM_TILES = 16
    # Each share of a layer's gradient repeats the work on the deltas, so it has this many inputs.
    FEWEST_INPUTS = 16


cdef struct Rule:
    const fbp_kernels* k
    fbp_update update
    double rate, epsilon
    double mean_power, square_power     # Adam's decays to the power of the steps taken


cdef inline void count_step(Rule* rule) noexcept nogil:
    """Folds Adam's corrections for the coming step into its rate and epsilon."""
    if rule.update.square == NULL:
        return
    rule.mean_power *= rule.update.mean_decay
    rule.square_power *= rule.update.square_decay
    cdef double correction = sqrt(1 - rule.square_power)
    rule.update.rate = rule.rate * correction / (1 - rule.mean_power)
    rule.update.epsilon = rule.epsilon * correction


cdef inline void apply_update(const Rule* rule, const fbp_update* update) noexcept nogil:
    if update.square == NULL:
        rule.k.sgd(update)
    else:
        rule.k.adam(update)


cdef inline void* advanced(const void* vector, ptrdiff_t n_bytes) noexcept nogil:
    return <char*>vector + n_bytes if vector != NULL else NULL


cdef void update_range(const Rule* rule, ptrdiff_t first, ptrdiff_t n) noexcept nogil:
    cdef fbp_update part = rule.update
    cdef ptrdiff_t skip = first * rule.k.itemsize
    part.n = n
    part.weights, part.gradient = advanced(part.weights, skip), advanced(part.gradient, skip)
    part.mean, part.square = advanced(part.mean, skip), advanced(part.square, skip)
    part.penalty, part.trainable = advanced(part.penalty, skip), advanced(part.trainable, skip)
    apply_update(rule, &part)


cdef void step_task(void* context, ptrdiff_t item, int thread) noexcept nogil:
    cdef Rule* rule = <Rule*>context
    count_step(rule)
    apply_update(rule, &rule.update)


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

    @property
    def weights(self):
        return self.vectors[0]

    def step(self, gradient not None):
        self.rule.update.gradient, self.rule.update.gradient_scale = self.data(gradient), 1
        run_tasks(step_task, NULL, &self.rule, 1, 0, 1)


cdef struct Job:
    Net net
    Source source, targets      # the second has no inputs
    Rule* rule
    Frame frame
    const int64_t* order
    ptrdiff_t n_rows, batch_size, batches_per_task, few_rows
    char* row_buffers
    char* gradient
    double* losses
    # A team shares out a stretch of a batch, with a frame for each of its tiles.
    int team, mode
    char* frames
    ptrdiff_t tiles, frame_bytes, first, stop
    bint ends_batch


cdef inline void fetch_ahead(const Job* job, ptrdiff_t first, ptrdiff_t stop) noexcept nogil:
    cdef ptrdiff_t position
    cdef int64_t row
    for position in range(first, min(stop, job.n_rows)):
        row = locate(&job.source, job.order[position])
        __builtin_prefetch(job.source.x.data + row * job.source.x.row_bytes)
        __builtin_prefetch(job.source.x.data + (row + 1) * job.source.x.row_bytes - 1)
        __builtin_prefetch(job.source.y.data + row * job.source.y.row_bytes)


cdef inline void run_rows(const Job* job, ptrdiff_t first, ptrdiff_t rows) noexcept nogil:
    """A few rows, each with its units on the lanes. They share the lanes only for the loss."""
    cdef const Net* net = &job.net
    cdef const Frame* frame = &job.frame
    cdef ptrdiff_t r, o, size = net.k.itemsize, row_bytes = net.row_length * size
    cdef char* values = job.row_buffers
    cdef char* deltas = values + rows * row_bytes
    cdef int64_t row
    fetch_ahead(job, first + LOOK_AHEAD, first + LOOK_AHEAD + rows)
    for r in range(rows):
        row = locate(&job.source, job.order[first + r])
        net.k.read_row(&job.source.x, row, values + r * row_bytes, 1)
        forward_row(net, values + r * row_bytes, deltas + r * row_bytes)
    if rows == 1:
        net.k.read_row(&job.source.y, row, frame.targets, net.k.rows_per_tile)
        if job.source.weights.data != NULL:
            net.k.read_row(&job.source.weights, row, frame.row_weights, 1)
        net.k.spread(values + net.row_raw * size, net.n_outputs, line(frame.values, net.raw))
    else:
        load_tile(net, &job.targets, job.order, first, rows, frame)
        for o in range(net.n_outputs):
            for r in range(rows):
                set_real(net, line(frame.values, net.raw + o), r,
                         real_at(net, values + r * row_bytes, net.row_raw + o))
    score_tile(net, &job.source, frame, rows, False)
    for r in range(rows):
        net.k.collect(line(frame.deltas, net.raw) + r * size, net.n_outputs,
                      deltas + r * row_bytes + net.row_raw * size)
        backward_row(net, deltas + r * row_bytes)
    gradient_of_rows(net, values, deltas, rows, job.gradient)


cdef inline void run_tile(const Job* job, const Frame* frame, ptrdiff_t first, ptrdiff_t rows,
                          char* gradient, int mode) noexcept nogil:
    load_tile(&job.net, &job.source, job.order, first, rows, frame)
    fetch_ahead(job, first + rows, first + 2 * rows)
    forward(&job.net, frame, rows, True)
    score_tile(&job.net, &job.source, frame, rows, False)
    backward(&job.net, frame, rows, gradient, mode, False)


cdef inline void train_batch(const Job* job, ptrdiff_t first, ptrdiff_t stop) noexcept nogil:
    cdef ptrdiff_t tile, per_tile = job.net.k.rows_per_tile
    cdef Frame frame = job.frame
    if stop - first <= job.few_rows:
        run_rows(job, first, stop - first)
    else:
        for tile in range(ceiling(stop - first, per_tile)):
            frame.sums = job.frame.sums + tile % job.tiles * job.frame_bytes
            run_tile(job, &frame, first, min(per_tile, stop - first), job.gradient,
                     FBP_ADD if tile else FBP_SET)
            first += per_tile
    apply_update(job.rule, &job.rule.update)


cdef inline Frame team_frame(const Job* job, ptrdiff_t tile) noexcept nogil:
    cdef Frame frame = lay_frame(&job.net, job.frames + tile * job.frame_bytes)
    frame.deltas = frame.slopes
    return frame


cdef void team_passes(void* context, ptrdiff_t tile, int thread) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef Frame frame = team_frame(job, tile)
    cdef ptrdiff_t first = job.first + tile * job.net.k.rows_per_tile
    cdef ptrdiff_t rows = min(job.net.k.rows_per_tile, job.stop - first)
    run_tile(job, &frame, first, rows, NULL, FBP_SET)


cdef void team_gradient(void* context, ptrdiff_t share, int thread) noexcept nogil:
    """The gradient, and then the update, of the weights that leave one share of each layer."""
    cdef const Job* job = <Job*>context
    cdef const Net* net = &job.net
    cdef const Block* block
    cdef Frame frame
    cdef ptrdiff_t per_tile = net.k.rows_per_tile, shares, first, n_in, offset, tile
    cdef int b
    for b in range(net.n_blocks):
        block = &net.blocks[b]
        shares = max(1, min(job.team, block.n_in // FEWEST_INPUTS))
        if share >= shares:
            continue
        first = (block.n_in + block.biased) * share // shares
        n_in = (block.n_in + block.biased) * (share + 1) // shares - first
        offset = block.offset + first * block.n_out
        for tile in range(ceiling(job.stop - job.first, per_tile)):
            frame = team_frame(job, tile)
            net.k.outer(line(frame.values, block.inputs + first), n_in, block.n_in + block.biased,
                        line(frame.deltas, block.outputs), block.n_out,
                        min(per_tile, job.stop - job.first - tile * per_tile),
                        FBP_ADD if tile else job.mode, job.gradient + offset * net.k.itemsize,
                        team_frame(job, share).scratch)
        if job.ends_batch:
            update_range(job.rule, offset, n_in * block.n_out)


cdef void train_batch_as_team(Job* job, ptrdiff_t first, ptrdiff_t stop) noexcept nogil:
    """Each weight's gradient adds the tiles in the order of `train_batch`: the bits are equal."""
    cdef ptrdiff_t per_tile = job.net.k.rows_per_tile
    job.stop, job.mode = first, FBP_SET
    while job.stop < stop:
        job.first, job.stop = job.stop, min(job.stop + TEAM_TILES * per_tile, stop)
        job.ends_batch = job.stop == stop
        parallel_for(team_passes, job, ceiling(job.stop - job.first, per_tile), job.team)
        parallel_for(team_gradient, job, job.team, job.team)
        job.mode = FBP_ADD


cdef void train_batches(void* context, ptrdiff_t task, int thread) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef ptrdiff_t first = task * job.batches_per_task * job.batch_size, rows, tile
    cdef ptrdiff_t stop = min(first + job.batches_per_task * job.batch_size, job.n_rows)
    cdef Frame frame
    for tile in range(job.tiles):
        frame = team_frame(job, tile)
        clear_losses(&job.net, &frame)
    while first < stop:
        rows = min(job.batch_size, stop - first)
        job.rule.update.gradient_scale = 1.0 / rows
        count_step(job.rule)
        if job.team > 1 and rows > job.net.k.rows_per_tile:
            train_batch_as_team(job, first, first + rows)
        else:
            train_batch(job, first, first + rows)
        first += rows
    for tile in range(job.tiles):
        frame = team_frame(job, tile)
        add_losses(&job.net, &frame, job.losses)


cdef ptrdiff_t count_few_rows(const Net* net) noexcept:
    """Up to this many rows are quicker one by one than on the lanes of a tile."""
    return 2 if net.n_weights < FEWEST_WEIGHTS else max(2, (net.k.lanes + 1) // 3)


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
                order, ptrdiff_t batch_size, seed, threads):
    """Trains on the rows that `order` lists, shuffled in place unless `seed` is None.

    Returns the sum of the losses that the rows had when their batch came.
    """
    cdef Job job
    cdef Net* net = &job.net
    job.net = engine.bind(updater.vectors[0])
    job.source = rows.bind(net, criterion)
    job.n_rows, job.batch_size = len(order), batch_size
    cdef int64_t* positions = <int64_t*>vector_data(order, job.n_rows, cnp.NPY_INT64)
    cdef bint usable = batch_size >= 1 and job.source.y.data != NULL
    cdef ptrdiff_t i
    for i in range(job.n_rows):
        usable &= 0 <= positions[i] < job.source.n_rows
    if not usable:
        raise ValueError("The batches name rows or targets that do not exist.")
    cdef uint64_t state = seed or 0
    if seed is not None:
        with nogil:
            shuffle(positions, job.n_rows, state)
    job.order = positions

    job.targets, job.few_rows = job.source, count_few_rows(net)
    job.targets.x.count = 0
    cdef ptrdiff_t row_bytes = 2 * job.few_rows * net.row_length * net.k.itemsize
    job.frame_bytes = frame_bytes(net, 1)
    job.tiles = min(TEAM_TILES, ceiling(batch_size, net.k.rows_per_tile))
    job.team = min(job.tiles, team_size(threads, work_for(net, min(batch_size, 512)) * 2))
    cdef Memory memory = Memory(
        job.tiles * job.frame_bytes + row_bytes + net.n_weights * net.k.itemsize)
    job.frames = memory.data
    for i in range(job.tiles):
        open_frame(net, job.frames + i * job.frame_bytes)
    job.frame = team_frame(&job, 0)
    net.k.fill(job.frame.targets, net.n_outputs + 1, 0)  # one row leaves the other lanes alone
    net.k.fill(line(job.frame.values, net.raw), net.n_outputs, 0)
    job.row_buffers = job.frames + job.tiles * job.frame_bytes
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
    return total(losses)
