"""A free run step by step, with as little as possible left to wait for the last output.

The inputs, and outputs at long lags, are *far* taps: they are known for several steps ahead, so
their part of the first layer and of the bypass is one product for all those steps. Only the *near*
taps are added one step at a time.
"""
from libc.string cimport memcpy, memset

from .narx cimport cell, scaled, unscaled
from .kernels cimport FBP_LINE, FBP_SET, fbp_product
from .passes cimport Block, Net, forward_row, line, real_at, set_real
from .runtime cimport Memory, ceiling, run_tasks

cdef enum:
    # More near lags lengthen each step; fewer shorten the products.
    NEAR_LAGS = 11
    # Steps whose signals are in hand at once: few enough for the cache and for Ctrl-C.
    CHUNK_STEPS = 1024


# A block of weights that reads the taps.
cdef struct Feed:
    const Block* block
    char* far                   # for each line's width of units: a line for each far tap and 1
    char* near                  # a row for each output at each near lag, the longest lag first
    char* sums                  # the far part: a row of whole lines for each step
    ptrdiff_t panels

cdef struct Job:
    Run* run
    Net rest                    # the layers after the first
    Feed[2] feeds
    int n_feeds
    ptrdiff_t n_far, reach, ahead   # the longest near lag, and the steps in one product
    ptrdiff_t chunk, capacity
    char* series                # `capacity` scaled values of each signal
    char* recent                # the outputs again, row by row
    char* taps                  # a line of steps for each far tap, then ones
    char* values
    char* direct                # the bypass's part of the outputs


cdef inline bint is_near(const Run* run, ptrdiff_t tap) noexcept nogil:
    return run.signals[tap] >= run.u.count and run.lags[tap] <= NEAR_LAGS


cdef void arrange_weights(const Job* job, const Feed* feed) noexcept nogil:
    cdef const Run* run = job.run
    cdef ptrdiff_t row_bytes = feed.block.n_out * run.net.k.itemsize, far = 0, tap, panel, place
    cdef const char* row = run.net.weights + feed.block.offset * run.net.k.itemsize
    memset(feed.far, 0, feed.sums - feed.far)
    for tap in range(run.net.n_inputs + feed.block.biased):
        if tap < run.net.n_inputs and is_near(run, tap):
            place = (job.reach - run.lags[tap]) * run.net.n_outputs + run.signals[tap] - run.u.count
            memcpy(feed.near + place * row_bytes, row, row_bytes)
        else:
            for panel in range(feed.panels):
                memcpy(line(feed.far, panel * (job.n_far + 1) + far), line(row, panel),
                       min(FBP_LINE, row_bytes - panel * FBP_LINE))
            far += 1
        row += row_bytes


cdef void look_ahead(const Job* job, ptrdiff_t position, ptrdiff_t steps) noexcept nogil:
    """The far part of these steps."""
    cdef const Run* run = job.run
    cdef ptrdiff_t tap, panel, far = 0, size = run.net.k.itemsize, width = run.net.k.rows_per_tile
    cdef fbp_product p
    cdef const Feed* feed
    cdef int f
    for tap in range(run.net.n_inputs):
        if not is_near(run, tap):
            memcpy(line(job.taps, far),
                   job.series + (run.signals[tap] * job.capacity + position - run.lags[tap]) * size,
                   steps * size)
            far += 1
    for f in range(job.n_feeds):
        feed = &job.feeds[f]
        for panel in range(feed.panels):
            p = fbp_product(steps, min(width, feed.block.n_out - panel * width), far + 1, job.taps,
                            1, width, line(feed.far, panel * (far + 1)), line(feed.sums, panel),
                            feed.panels * width, FBP_SET, NULL, 0)
            run.net.k.product(&p)


cdef inline void add_near(const Job* job, const Feed* feed, const char* recent, ptrdiff_t step,
                          char* out) noexcept nogil:
    job.rest.k.row_forward(recent, job.reach * job.rest.n_outputs, feed.near, feed.block.n_out,
                           line(feed.sums, step * feed.panels), out)


cdef void run_chunk(void* context, ptrdiff_t chunk, int thread) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef Run run = job.run[0]
    cdef const Net* net = &run.net
    cdef ptrdiff_t first = run.first + chunk * job.chunk, steps = min(job.chunk, run.stop - first)
    cdef ptrdiff_t signal, t, o, step = job.ahead, size = net.k.itemsize, n = net.n_outputs
    cdef char* hidden = job.values + net.blocks[0].row_out * size
    cdef double value
    for signal in range(run.n_signals):
        for t in range(-run.history, steps if signal < run.u.count else 0):
            set_real(net, job.series, signal * job.capacity + run.history + t,
                     scaled(&run, signal, first + t))
    for t in range(job.reach * n):
        set_real(net, job.recent, t, scaled(&run, run.u.count + t % n, first - job.reach + t // n))

    for t in range(steps):
        if step == job.ahead:
            look_ahead(job, run.history + t, min(job.ahead, steps - t))
            step = 0
        add_near(job, &job.feeds[0], job.recent + t * n * size, step, hidden)
        if net.blocks[0].hidden:
            net.k.activate(net.blocks[0].activation, hidden, NULL, 1, net.blocks[0].n_out)
            forward_row(&job.rest, job.values, NULL)
        if job.n_feeds == 2:
            add_near(job, &job.feeds[1], job.recent + t * n * size, step, job.direct)
        for o in range(n):
            value = real_at(net, job.values, net.row_raw + o)
            if job.n_feeds == 2:
                value += real_at(net, job.direct, o)
            set_real(net, job.recent, (job.reach + t) * n + o, value)
            set_real(net, job.series, (run.u.count + o) * job.capacity + run.history + t, value)
            cell(&run, run.u.count + o, first + t)[0] = unscaled(&run, o, value)
        step += 1


cdef inline char* take(char* memory, ptrdiff_t* used, ptrdiff_t n_bytes) noexcept:
    cdef char* start = <char*>(<size_t>memory + used[0])
    used[0] += ceiling(n_bytes, FBP_LINE) * FBP_LINE
    return start


cdef ptrdiff_t lay_out(Job* job, char* memory) noexcept:
    """Places the buffers in this memory, which is not touched. Returns their size."""
    cdef const Net* net = &job.run.net
    cdef ptrdiff_t used = 0, size = net.k.itemsize
    cdef Feed* feed
    cdef int f
    for f in range(job.n_feeds):
        feed = &job.feeds[f]
        feed.block = &net.blocks[f * (net.n_blocks - 1)]
        feed.panels = ceiling(feed.block.n_out, net.k.rows_per_tile)
        feed.far = take(memory, &used, feed.panels * (job.n_far + 1) * FBP_LINE)
        feed.near = take(memory, &used, job.reach * net.n_outputs * feed.block.n_out * size)
        feed.sums = take(memory, &used, feed.panels * job.ahead * FBP_LINE)
    job.series = take(memory, &used, job.run.n_signals * job.capacity * size)
    job.recent = take(memory, &used, (job.reach + job.chunk) * net.n_outputs * size)
    job.taps = take(memory, &used, (job.n_far + 1) * FBP_LINE)
    job.values = take(memory, &used, net.row_length * size)
    job.direct = take(memory, &used, net.n_outputs * size)
    return used


cdef int run_chain(Run* run) except -1:
    cdef Job job
    cdef const Net* net = &run.net
    cdef ptrdiff_t tap
    job.run, job.rest = run, run.net
    job.n_feeds = 1 if net.blocks[net.n_blocks - 1].biased else 2
    job.rest.blocks, job.rest.n_blocks = net.blocks + 1, net.n_blocks - job.n_feeds
    job.n_far, job.reach, job.ahead = 0, 0, net.k.rows_per_tile
    for tap in range(net.n_inputs):
        if is_near(run, tap):
            job.reach = max(job.reach, run.lags[tap])
            continue
        job.n_far += 1
        if run.signals[tap] >= run.u.count:
            job.ahead = min(job.ahead, run.lags[tap])
    job.chunk = min(CHUNK_STEPS, run.stop - run.first)
    job.capacity = run.history + job.chunk
    cdef Memory memory = Memory(lay_out(&job, NULL))
    lay_out(&job, memory.data)
    net.k.fill(line(job.taps, job.n_far), 1, 1)
    for tap in range(job.n_feeds):
        arrange_weights(&job, &job.feeds[tap])
    # A row alone uses little of the processor, so its work counts several times.
    return run_tasks(run_chunk, NULL, &job, ceiling(run.stop - run.first, job.chunk),
                     8 * net.row_work * (run.stop - run.first), 1)
