"""Sums over windows of a free run: the loss, its gradient and the Gauss-Newton matrix.

With G[t] the gains from earlier channels and D[t] the derivative of one step for the weights,

    sensitivities go forward:  S[t] = D[t] + sum over lags of G[t, lag] S[t - lag]
    adjoints go backward:      a[t] = d loss[t] + sum over lags of a[t + lag] G[t + lag, lag]

and the gradient is the sum of a[t] D[t], one ordinary backward pass. S has the weights on the
lanes, in panels of one line, and is multiplied out a few rows at a time.

Batches of windows depend on the windows alone and are added in order, so the thread count never
changes a bit.
"""
import numpy as np

cimport numpy as cnp
from cython cimport floating
from libc.string cimport memcpy, memset

from .kernels cimport FBP_ADD, FBP_LINE, fbp_product, fbp_recurrence
from .passes cimport Block, Frame, Net, backward, line, work_for
from .runtime cimport Memory, ceiling, run_tasks, team_size, vector_data
from .sums cimport add_losses, clear_losses
from .windows cimport (Batch, Plan, Records, Window, batch_bytes, linearise, open_batch,
                       run_windows, score, span)

cnp.import_array()

cdef enum:
    # Windows in a batch. More fill the lanes better; fewer leave batches for other threads.
    FEWEST_WINDOWS = 8
    MOST_WINDOWS = 32
    WANTED_BATCHES = 4
    # Short windows are batched up to this many positions, to spread the cost of merging.
    FEWEST_POSITIONS = 4096
    # Rows of the Jacobian multiplied at once. More pass over the matrix less often; two panels of
    # them must stay in the level 1 cache.
    JACOBIAN_ROWS = 60
    # Tiles summed in the network's dtype before they are added in float64.
    TILES_PER_SUM = 32


cdef struct Job:
    Plan plan
    const Window* windows
    ptrdiff_t n_windows, per_batch, capacity, n_positions
    bint with_gradient, with_gram
    ptrdiff_t n_panels, ring_rows, jacobian_rows
    const ptrdiff_t* pairs      # for each weight, the lines of its input and its delta
    ptrdiff_t n_sums, thread_bytes
    char* memory
    double* sums                # each output's loss, then the gradient or the matrix

# What one thread works in.
cdef struct Space:
    Batch batch
    double* sums
    char* partial               # the gradient or the matrix, in the network's dtype
    char* adjoints
    char* rings
    char* jacobian
    ptrdiff_t n_bytes


cdef inline ptrdiff_t whole_lines(ptrdiff_t n_bytes) noexcept nogil:
    return ceiling(n_bytes, FBP_LINE) * FBP_LINE


cdef Space open_space(const Job* job, char* memory) noexcept nogil:
    """With no memory, only `n_bytes` is set."""
    cdef Space space
    cdef const Plan* plan = &job.plan
    cdef ptrdiff_t size = plan.net.k.itemsize
    cdef ptrdiff_t sums = batch_bytes(plan, job.capacity)
    cdef ptrdiff_t partial = sums + whole_lines(8 * job.n_sums)
    cdef ptrdiff_t adjoints = partial + whole_lines(size * job.n_sums)
    cdef ptrdiff_t rings = adjoints + job.with_gradient * plan.channels * job.capacity * size
    cdef ptrdiff_t jacobian = rings + job.n_panels * job.ring_rows * plan.channels * FBP_LINE
    space.n_bytes = jacobian + job.n_panels * job.jacobian_rows * FBP_LINE
    if memory != NULL:
        space.batch = open_batch(plan, memory, job.capacity)
        space.sums, space.partial = <double*>(memory + sums), memory + partial
        space.adjoints, space.rings = memory + adjoints, memory + rings
        space.jacobian = memory + jacobian
    return space


cdef void pull_back(const Plan* plan, const Batch* batch, floating* adjoints, ptrdiff_t first,
                    ptrdiff_t rows) noexcept nogil:
    """Passes a tile's adjoints on to earlier positions."""
    cdef const floating* gains = <floating*>batch.gains
    cdef const ptrdiff_t* lags = plan.lags + plan.first_fed
    cdef ptrdiff_t r, c, j, per_tile = plan.net.k.rows_per_tile
    cdef floating* now
    cdef floating total
    for r in range(rows - 1, -1, -1):
        now = adjoints + first + r
        for j in range(plan.n_fed):
            total = now[plan.sources[j] * batch.capacity - lags[j]]
            for c in range(plan.channels):
                total += gains[(c * plan.n_fed + j) * per_tile + r] * now[c * batch.capacity]
            now[plan.sources[j] * batch.capacity - lags[j]] = total


cdef void add_gradient(const Plan* plan, const Space* space, floating* adjoints, ptrdiff_t first,
                       ptrdiff_t rows) noexcept nogil:
    """Backpropagation through time, for a tile whose later tiles are done."""
    cdef Net net = plan.net
    cdef const Batch* batch = &space.batch
    cdef const Frame* frame = &batch.frame
    cdef ptrdiff_t c, r, hidden = net.blocks[0].outputs
    cdef floating* deltas
    cdef const floating* slopes
    for c in range(net.n_outputs):
        deltas = <floating*>line(frame.deltas, net.raw + c)
        for r in range(rows):
            adjoints[c * batch.capacity + first + r] += deltas[r]
    for c in range(plan.channels):
        linearise(plan, batch, first, rows, c)
    pull_back(plan, batch, adjoints, first, rows)
    for c in range(net.n_outputs):
        memcpy(line(frame.deltas, net.raw + c), adjoints + c * batch.capacity + first, FBP_LINE)
    if plan.n_units:  # their adjoints join between the two layers
        net.blocks, net.n_blocks = plan.net.blocks + 1, 1
        backward(&net, frame, rows, space.partial, FBP_ADD, False)
        for c in range(plan.n_units):
            deltas = <floating*>line(frame.deltas, hidden + c)
            slopes = <floating*>line(frame.slopes, hidden + c)
            for r in range(rows):
                deltas[r] += slopes[r] * adjoints[(net.n_outputs + c) * batch.capacity + first + r]
        net.blocks = plan.net.blocks
    backward(&net, frame, rows, space.partial, FBP_ADD, False)


cdef ptrdiff_t extend_jacobian(const Job* job, const Space* space, ptrdiff_t first, ptrdiff_t rows,
                               ptrdiff_t n_held) noexcept nogil:
    """Appends a tile's rows of the Jacobian to those held, and returns how many there are."""
    cdef const Plan* plan = &job.plan
    cdef const Net* net = &plan.net
    cdef const Frame* frame = &space.batch.frame
    cdef ptrdiff_t c, panel, added = 0, width = net.k.rows_per_tile
    cdef ptrdiff_t time = first - plan.history, ring_lines = job.ring_rows * plan.channels
    cdef char* now = line(space.rings, (time & (job.ring_rows - 1)) * plan.channels)
    for c in range(plan.channels):
        linearise(plan, &space.batch, first, rows, c)
        for panel in range(job.n_panels):
            net.k.turn_products(frame.values, frame.deltas, job.pairs + 2 * panel * width,
                                min(width, net.n_weights - panel * width), rows,
                                line(now, panel * ring_lines + c), plan.channels)
    cdef fbp_recurrence step = fbp_recurrence(
        NULL, NULL, space.batch.gains, frame.roots, plan.lags + plan.first_fed, plan.sources, 0,
        rows, time, job.ring_rows - 1, plan.channels, net.n_outputs, plan.n_fed)
    for panel in range(job.n_panels):
        step.ring = line(space.rings, panel * ring_lines)
        step.out = line(space.jacobian, panel * job.jacobian_rows + n_held)
        step.n = min(width, net.n_weights - panel * width)
        added = net.k.recur(&step)
    return n_held + added


cdef void multiply_out(const Job* job, const Space* space, ptrdiff_t n_held) noexcept nogil:
    """Adds the held rows' products to the upper triangle of the partial matrix."""
    cdef const Net* net = &job.plan.net
    cdef ptrdiff_t n = net.n_weights, width = net.k.rows_per_tile, size = net.k.itemsize
    cdef ptrdiff_t panel, row, column
    cdef fbp_product p = fbp_product(0, 0, n_held, NULL, 1, width, NULL, NULL, n, FBP_ADD, NULL, 0)
    for panel in range(job.n_panels):
        row = 0
        while row < min((panel + 1) * width, n):
            # Across the diagonal, strips of one vector leave out most of the lower triangle.
            column = max(row, panel * width)
            p.m = min(width if row < column else net.k.lanes, n - row)
            p.n = min((panel + 1) * width, n) - column
            p.a = line(space.jacobian, row // width * job.jacobian_rows) + row % width * size
            p.b = line(space.jacobian, panel * job.jacobian_rows) + column % width * size
            p.c = space.partial + (row * n + column) * size
            net.k.product(&p)
            row += p.m


cdef void sum_batch(void* context, ptrdiff_t number, int thread) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef const Plan* plan = &job.plan
    cdef const Net* net = &plan.net
    cdef Space space = open_space(job, job.memory + thread * job.thread_bytes)
    cdef Batch* batch = &space.batch
    cdef ptrdiff_t size = net.k.itemsize, width = net.k.rows_per_tile, n_held = 0
    cdef ptrdiff_t n_partial = job.n_sums - net.n_outputs, done, first, rows
    run_windows(plan, batch, job.windows + number * job.per_batch,
                min(job.per_batch, job.n_windows - number * job.per_batch))
    memset(space.sums, 0, space.jacobian - <char*>space.sums)
    clear_losses(net, &batch.frame)
    cdef ptrdiff_t n_tiles = ceiling(batch.stop - plan.history, width)
    for done in range(1, n_tiles + 1):
        first = plan.history + width * (n_tiles - done if job.with_gradient else done - 1)
        rows = min(width, batch.stop - first)
        score(plan, batch, first, rows, job.with_gram)
        if job.with_gram:
            n_held = extend_jacobian(job, &space, first, rows, n_held)
            if n_held >= JACOBIAN_ROWS or (n_held and done == n_tiles):
                multiply_out(job, &space, n_held)
                n_held = 0
        elif job.with_gradient and size == 4:
            add_gradient(plan, &space, <float*>space.adjoints, first, rows)
        elif job.with_gradient:
            add_gradient(plan, &space, <double*>space.adjoints, first, rows)
        if done == n_tiles or (size == 4 and done % TILES_PER_SUM == 0):
            add_losses(net, &batch.frame, space.sums)
            clear_losses(net, &batch.frame)
            net.k.accumulate(space.partial, n_partial, 1, FBP_ADD, space.sums + net.n_outputs)
            memset(space.partial, 0, n_partial * size)


cdef void merge_batch(void* context, ptrdiff_t number, int thread) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef const double* sums = open_space(job, job.memory + thread * job.thread_bytes).sums
    cdef ptrdiff_t i
    for i in range(job.n_sums):
        job.sums[i] += sums[i]


cdef Job plan_job(Records records, weights, windows, criterion, bint with_gradient,
                  bint with_gram) except *:
    cdef Job job
    cdef const Plan* plan = &job.plan
    memset(&job, 0, sizeof(job))
    job.plan = records.bind(weights, criterion)
    job.windows, job.n_windows = records.check(windows), len(windows)
    job.with_gradient, job.with_gram = with_gradient, with_gram
    cdef ptrdiff_t w, n = plan.net.n_weights, width = plan.net.k.rows_per_tile, reach = 0
    job.per_batch = FEWEST_WINDOWS * ceiling(job.n_windows, FEWEST_WINDOWS * WANTED_BATCHES)
    job.per_batch = max(min(job.per_batch, MOST_WINDOWS),
                        FEWEST_POSITIONS // span(plan, job.windows) & -FEWEST_WINDOWS)
    for w in range(job.n_windows):
        job.n_positions += span(plan, &job.windows[w])
        if w < job.per_batch:
            job.capacity = job.n_positions
    # An odd number of lines keeps the series in different cache sets.
    job.capacity = (ceiling(job.capacity, width) + 1 | 1) * width
    job.n_sums = plan.net.n_outputs + (n * n if with_gram else n * with_gradient)
    if with_gram:
        job.n_panels, job.ring_rows = ceiling(n, width), width
        for w in range(plan.first_fed, plan.net.n_inputs):
            reach = max(reach, plan.lags[w])
        while job.ring_rows < width + reach:
            job.ring_rows *= 2
        job.jacobian_rows = JACOBIAN_ROWS + width * plan.net.n_outputs | 1
    job.thread_bytes = open_space(&job, NULL).n_bytes
    return job


cdef object run(Job* job, double row_work, threads):
    """The sums over every window. `row_work` is what a row takes beyond its passes."""
    cdef const Net* net = &job.plan.net
    cdef double work = 8 * work_for(net, job.n_positions) + (
        row_work * job.n_positions * net.k.itemsize / 4)
    cdef ptrdiff_t n_batches = ceiling(job.n_windows, job.per_batch)
    cdef int team = min(team_size(threads, work), n_batches)
    cdef Memory memory = Memory(team * job.thread_bytes)
    sums = np.zeros(job.n_sums)
    job.memory, job.sums = memory.data, <double*>cnp.PyArray_DATA(sums)
    run_tasks(sum_batch, merge_batch, job, n_batches, work, team)
    return sums


def bytes_needed(Records records not None, weights, windows, bint with_gram):
    """The working memory of one thread, for the gradient or the matrix."""
    return plan_job(records, weights, windows, (0, 0, None), not with_gram, with_gram).thread_bytes


def loss_and_gradient(Records records not None, weights, windows, criterion, bint with_gradient,
                      threads):
    """The summed loss of each output, and the gradient of their sum or None."""
    cdef Job job = plan_job(records, weights, windows, criterion, with_gradient, False)
    cdef ptrdiff_t n_outputs = job.plan.net.n_outputs
    # The adjoints move one real at a time, which is worth a few vectors of multiply-adds.
    sums = run(&job, 32.0 * with_gradient * job.plan.channels * job.plan.n_fed, threads)
    return sums[:n_outputs], sums[n_outputs:] if with_gradient else None


def gram(Records records not None, weights, windows, criterion, out, threads):
    """Writes the summed Gauss-Newton matrix into `out`. Only its upper triangle is whole."""
    cdef Job job = plan_job(records, weights, windows, criterion, False, True)
    cdef const Net* net = &job.plan.net
    cdef const Block* block
    cdef ptrdiff_t n = net.n_weights, b, i
    cdef Memory table = Memory(2 * n * sizeof(ptrdiff_t))
    cdef ptrdiff_t* pairs = <ptrdiff_t*>table.data
    for b in range(net.n_blocks):
        block = &net.blocks[b]
        for i in range((block.n_in + block.biased) * block.n_out):
            pairs[2 * (block.offset + i)] = block.inputs + i // block.n_out
            pairs[2 * (block.offset + i) + 1] = block.outputs + i % block.n_out
    job.pairs = pairs
    vector_data(out, n * n, cnp.NPY_FLOAT64)
    cdef double per_weight = n * net.n_outputs / 2.0 + 2 * job.plan.channels * (job.plan.n_fed + 4)
    out[:] = run(&job, n * per_weight, threads)[net.n_outputs:].reshape(n, n)
