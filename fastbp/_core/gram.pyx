"""The Gauss-Newton matrix from pair products, with the Jacobian never stored.

In a block of weights, a row of the Jacobian is the outer product of the block's inputs a and its
deltas d. So for blocks P and Q the matrix holds the sum over rows of

    a_P[i] a_Q[j] * (sum over channels of d_P[h] d_Q[k]),

where a channel is one row of the loss's curvature factor: a product of two lists of pairs.

The curvature is *separable* if it is a weight for the row times a weight for the output. Then the
last hidden layer's deltas are V[h, channel] * slope[h] * root, the outputs' are I * root, and for
those blocks the channels leave the sum over rows as one constant factor.
"""
import numpy as np

cimport cython
cimport numpy as cnp
from libc.string cimport memcpy, memset

from .engine cimport Engine
from .kernels cimport fbp_gram_part, fbp_kernels, fbp_pairs
from .pairs cimport PairSums, add_share, batch_rows, pair_sums, scratch_bytes
from .passes cimport (Block, Frame, Net, backward_channel, channel_bytes, forward, frame_bytes,
                      line, open_frame, real_at)
from .rows cimport Rows, Source, load_tile, score_tile
from .runtime cimport Memory, ceiling, count_waves, kernels_for, run_tasks, team_size, vector_data
from .vectors cimport inner

cnp.import_array()

# Moving one entry into the matrix costs about this many multiply-adds; far more, the first time.
cdef double ENTRY_WORK = 150, FIRST_TOUCH = 30


# The part of the matrix for two blocks of weights.
cdef struct Part:
    fbp_gram_part sums
    const Block* first
    const Block* second
    const ptrdiff_t* input_places
    const ptrdiff_t* delta_places
    double* factors
    bint factored               # whether the channels have left the sums for the factors

cdef struct Job:
    Net net
    Source source
    Part* parts
    ptrdiff_t n_parts, channels, frame_bytes
    bint separable
    const Block* last_hidden
    char* planned               # the frame whose lines the parts name
    char* memory                # for each thread, the frames of a batch and then scratch
    ptrdiff_t thread_bytes, first_row, stop_row, shares
    double* matrix


cdef void fill_tile(const Job* job, char* memory, ptrdiff_t first, ptrdiff_t rows) noexcept nogil:
    cdef const Net* net = &job.net
    cdef Frame frame = open_frame(net, memory)
    cdef ptrdiff_t channel
    cdef char* slopes
    load_tile(net, &job.source, NULL, first, rows, &frame)
    forward(net, &frame, rows, True)
    score_tile(net, &job.source, &frame, rows, True)
    for channel in range(job.channels):
        backward_channel(net, &frame, rows, channel, False)
        frame.deltas += channel_bytes(net)
    if job.separable and job.last_hidden != NULL:
        slopes = line(frame.slopes, job.last_hidden.outputs)
        net.k.multiply(slopes, frame.roots, 0, job.last_hidden.n_out, rows, slopes)


cdef void add_rows(void* context, ptrdiff_t share, int thread) noexcept nogil:
    """Adds the job's stretch of rows to one share of the sums.

    Each share repeats the passes, which cost little beside the sums, so threads never wait for
    each other or read each other's caches.
    """
    cdef const Job* job = <Job*>context
    cdef const fbp_kernels* k = job.net.k
    cdef char* frames = job.memory + thread * job.thread_bytes
    cdef ptrdiff_t first = job.first_row, rows, tile, done, p
    cdef fbp_gram_part sums
    while first < job.stop_row:
        rows = min(batch_rows(k), job.stop_row - first)
        for tile in range(ceiling(rows, k.rows_per_tile)):
            done = tile * k.rows_per_tile
            fill_tile(job, frames + tile * job.frame_bytes, first + done,
                      min(k.rows_per_tile, rows - done))
        for p in range(job.n_parts):
            sums = job.parts[p].sums
            rebase(&sums.held, job.planned, frames)
            rebase(&sums.streamed, job.planned, frames)
            add_share(k, &sums, share, job.shares, rows, job.frame_bytes,
                      frames + job.thread_bytes - scratch_bytes(k))
        first += rows


cdef inline void rebase(fbp_pairs* pairs, const char* old, const char* new) noexcept nogil:
    pairs.left, pairs.right = new + (pairs.left - old), new + (pairs.right - old)


cdef void assemble_row(const Job* job, const Part* part, ptrdiff_t i) noexcept nogil:
    """The rows of the matrix for the weights that leave input i of the first block."""
    cdef ptrdiff_t n_j = part.second.n_in + part.second.biased, n_k = part.second.n_out, h, j, k
    cdef const ptrdiff_t* places
    cdef const double* factors
    cdef const double* sums
    cdef double* row
    for h in range(part.first.n_out):
        row = (job.matrix + (part.first.offset + i * part.first.n_out + h) * job.net.n_weights
               + part.second.offset)
        places, factors = part.delta_places + h * n_k, part.factors + h * n_k
        for j in range(i if part.first == part.second else 0, n_j):
            sums = part.sums.sums + part.input_places[i * n_j + j]
            if part.factored and not part.first.hidden:  # outputs never meet
                memset(row + j * n_k, 0, n_k * sizeof(double))
                row[j * n_k + h] = sums[places[h]] * factors[h]
                continue
            for k in range(n_k):
                row[j * n_k + k] = sums[places[k]] * factors[k]


cdef void assemble(void* context, ptrdiff_t share, int thread) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef ptrdiff_t p, i
    for p in range(job.n_parts):
        for i in range(job.parts[p].first.n_in + job.parts[p].first.biased):
            if i % job.shares == share:
                assemble_row(job, &job.parts[p], i)


cdef void mirror(double* matrix, ptrdiff_t n) noexcept nogil:
    """Copies the upper triangle to the lower, eight columns at a time to use whole cache lines."""
    cdef ptrdiff_t strip, i, j
    for strip in range(ceiling(n, 8)):
        for i in range(8 * strip + 1, n):
            for j in range(8 * strip, min(8 * strip + 8, i)):
                matrix[i * n + j] = matrix[j * n + i]


cdef inline ptrdiff_t output_doubles(const Job* job) noexcept:
    """Room for `scale_outputs`."""
    return (2 * (job.last_hidden.n_out if job.last_hidden else 0) + 1) * job.net.n_outputs


cdef void scale_outputs(const Job* job, double* scale) noexcept:
    """Writes each output's factor and then, for each last hidden unit, V and V * scale."""
    cdef const Net* net = &job.net
    cdef const double* given = job.source.loss.output_weights
    cdef ptrdiff_t h, o, n = net.n_outputs
    for o in range(n):  # the sums carry the weight of the first output already
        scale[o] = given[o] / given[0] / job.source.n_rows
    for h in range(job.last_hidden.n_out if job.last_hidden else 0):
        for o in range(n):
            scale[(2 * h + 1) * n + o] = real_at(net, net.weights,
                                                 job.last_hidden[1].offset + h * n + o)
            scale[(2 * h + 2) * n + o] = scale[(2 * h + 1) * n + o] * scale[o]


cdef void set_factors(const Job* job, const Part* part, const double* scale) noexcept:
    cdef ptrdiff_t h, k, n = job.net.n_outputs, n_k = part.second.n_out
    cdef double* row
    for h in range(part.first.n_out):
        row = part.factors + h * n_k
        if not part.factored:
            for k in range(n_k):
                row[k] = 1.0 / job.source.n_rows
        elif not part.first.hidden:
            row[h] = scale[h]
        elif not part.second.hidden:
            memcpy(row, scale + (2 * h + 2) * n, 8 * n)
        else:
            for k in range(n_k):
                row[k] = inner(scale + (2 * h + 2) * n, scale + (2 * k + 1) * n, n)


cdef inline int count_layers(const Net* net) noexcept:
    return net.n_blocks - (not net.blocks[net.n_blocks - 1].biased)


cdef inline ptrdiff_t count_channels(const Net* net, bint separable) noexcept:
    """The backward passes that each tile needs."""
    return 0 if separable and count_layers(net) <= 2 else net.n_outputs


@cython.final
@cython.auto_pickle(False)
cdef class Gram:
    """Working memory for the matrix of one network, in one dtype. For one thread at a time."""
    cdef Job job
    cdef Engine engine
    cdef Memory planned, parts
    cdef list plans
    cdef double row_work

    def __cinit__(self, Engine engine not None, int itemsize, bint separable):
        cdef Job* job = &self.job
        cdef const Net* net = &job.net
        cdef int p, q, n_layers = count_layers(&engine.net)
        self.engine = engine
        job.net = engine.net
        job.net.k = kernels_for(itemsize)
        job.separable = separable
        job.last_hidden = &net.blocks[n_layers - 2] if n_layers > 1 else NULL
        job.channels = count_channels(net, separable)
        job.frame_bytes = frame_bytes(net, max(1, job.channels))
        job.thread_bytes = (job.frame_bytes * batch_rows(net.k) // net.k.rows_per_tile
                            + scratch_bytes(net.k))
        self.planned = Memory(job.frame_bytes)
        job.planned = self.planned.data
        self.parts = Memory(net.n_blocks * net.n_blocks * sizeof(Part))
        job.parts = <Part*>self.parts.data
        self.plans = []
        for p in range(net.n_blocks):
            for q in range(p, net.n_blocks):
                self.plan(&net.blocks[p], &net.blocks[q], separable and p >= n_layers - 2)

    @staticmethod
    def bytes_needed(Engine engine not None, bint separable):
        """A bound on the memory of the frames, the sums and their tables of places."""
        cdef const Net* net = &engine.net
        cdef double n = net.n_weights, lines = net.n_lines
        frames = frame_bytes(net, max(1, count_channels(net, separable)))
        return 4 * n * n + 16 * lines * lines + frames * (batch_rows(net.k) // net.k.rows_per_tile)

    cdef plan(self, const Block* first, const Block* second, bint factored):
        cdef Job* job = &self.job
        cdef Frame frame = open_frame(&job.net, job.planned)
        cdef fbp_pairs inputs = fbp_pairs(
            line(frame.values, first.inputs), line(frame.values, second.inputs),
            first.n_in + first.biased, second.n_in + second.biased, 1, 0, first == second)
        cdef fbp_pairs deltas = fbp_pairs(
            line(frame.deltas, first.outputs), line(frame.deltas, second.outputs),
            first.n_out, second.n_out, job.channels, channel_bytes(&job.net), first == second)
        if factored:
            deltas.channels = 1
            deltas.left = line(frame.slopes, first.outputs) if first.hidden else frame.roots
            deltas.right = line(frame.slopes, second.outputs) if second.hidden else frame.roots
            deltas.n_left = first.n_out if first.hidden else 1
            deltas.n_right = second.n_out if second.hidden else 1
        cdef PairSums sums
        delta_places = np.zeros((first.n_out, second.n_out), np.intp)
        if factored and not first.hidden:
            # One delta would meet every pair of inputs. Pairing each input with it builds fewer.
            sums = pair_sums(
                job.net.k, fbp_pairs(inputs.left, frame.roots, inputs.n_left, 1, 1, 0, False),
                fbp_pairs(inputs.right, frame.roots, inputs.n_right, 1, 1, 0, False))
            sums.first_places = sums.first_places + sums.second_places.T
        else:
            sums = pair_sums(job.net.k, inputs, deltas)
            delta_places[:] = sums.second_places
        factors = np.empty((first.n_out, second.n_out))
        job.parts[job.n_parts] = Part(
            sums.whole, first, second, <ptrdiff_t*>cnp.PyArray_DATA(sums.first_places),
            <ptrdiff_t*>cnp.PyArray_DATA(delta_places), <double*>cnp.PyArray_DATA(factors),
            factored)
        job.n_parts += 1
        self.row_work += sums.row_work
        self.plans.append((sums, delta_places, factors))

    cdef reset(self):
        """Zeroes the sums and sets their factors."""
        cdef PairSums sums
        cdef Part* part = self.job.parts
        cdef Memory scratch = Memory(8 * output_doubles(&self.job))
        scale_outputs(&self.job, <double*>scratch.data)
        for sums, _, _ in self.plans:
            memset(part.sums.sums, 0, cnp.PyArray_NBYTES(sums.sums))
            set_factors(&self.job, part, <double*>scratch.data)
            part += 1

    def build(self, weights, Rows rows not None, criterion, out, threads, bint symmetric=False):
        """Writes the mean matrix into `out`: all if `symmetric`, else its upper triangle."""
        cdef Job* job = &self.job
        cdef Net net = self.engine.bind(weights)
        if net.k != job.net.k:
            raise ValueError("The weights do not have the dtype that this was planned for.")
        job.net = net
        job.source = rows.bind(&net, criterion)
        job.matrix = <double*>vector_data(out, net.n_weights * net.n_weights, cnp.NPY_FLOAT64)
        self.reset()

        cdef ptrdiff_t n_rows = job.source.n_rows, per_batch = batch_rows(net.k)
        cdef double batch_work = self.row_work * min(per_batch, n_rows)
        cdef double entry_work = ENTRY_WORK * net.n_weights * net.n_weights / 2
        cdef int team = team_size(threads, self.row_work * n_rows)
        cdef Memory memory = Memory(team * job.thread_bytes)
        cdef ptrdiff_t stretches = count_waves(self.row_work * n_rows, team)
        job.memory, job.stop_row = memory.data, 0
        job.shares = team * count_waves(batch_work, team)
        while job.stop_row < n_rows:
            job.first_row = job.stop_row
            job.stop_row = min(
                job.first_row + per_batch * ceiling(n_rows, per_batch * stretches), n_rows)
            run_tasks(add_rows, NULL, job, job.shares, batch_work, team)
        team = team_size(threads, entry_work)
        job.shares = team * count_waves(FIRST_TOUCH * entry_work, team)
        run_tasks(assemble, NULL, job, job.shares, FIRST_TOUCH * entry_work, team)
        if symmetric:
            with nogil:
                mirror(job.matrix, net.n_weights)
