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
from cpython.exc cimport PyErr_CheckSignals

from .engine cimport Engine
from .kernels cimport fbp_gram_part, fbp_pairs
from .pairs cimport PairSums, add_share, batch_rows, pair_sums, scratch_bytes
from .passes cimport (Block, Frame, Net, backward_channel, channel_bytes, forward, frame_bytes,
                      line, open_frame)
from .rows cimport Rows, Source, load_tile, score_tile
from .runtime cimport Memory, ceiling, kernels_for, parallel_for, team_size, vector_data

cnp.import_array()

cdef double WORK_PER_WAVE = 4e9


# The part of the matrix for two blocks of weights.
cdef struct Part:
    fbp_gram_part sums
    const Block* first
    const Block* second
    const ptrdiff_t* input_places
    const ptrdiff_t* delta_places
    const double* factors

cdef struct Job:
    Net net
    Source source
    Part* parts
    ptrdiff_t n_parts, channels, frame_bytes
    bint separable
    const Block* last_hidden
    char* frames
    char* scratch
    ptrdiff_t first_row, rows, shares, first_share
    double* matrix


cdef void fill_tile(void* context, ptrdiff_t tile, int thread) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef const Net* net = &job.net
    cdef Frame frame = open_frame(net, job.frames + tile * job.frame_bytes)
    cdef ptrdiff_t channel, first = tile * net.k.rows_per_tile
    cdef ptrdiff_t rows = min(net.k.rows_per_tile, job.rows - first)
    cdef char* slopes
    load_tile(net, &job.source, NULL, job.first_row + first, rows, &frame)
    forward(net, &frame, rows, True)
    score_tile(net, &job.source, &frame, rows, True)
    for channel in range(job.channels):
        backward_channel(net, &frame, rows, channel, False)
        frame.deltas += channel_bytes(net)
    if job.separable and job.last_hidden != NULL:
        slopes = line(frame.slopes, job.last_hidden.outputs)
        net.k.multiply(slopes, frame.roots, 0, job.last_hidden.n_out, rows, slopes)


cdef void add_batch(void* context, ptrdiff_t item, int thread) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef ptrdiff_t p
    for p in range(job.n_parts):
        add_share(job.net.k, &job.parts[p].sums, job.first_share + item, job.shares, job.rows,
                  job.frame_bytes, job.scratch + thread * scratch_bytes(job.net.k))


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
    cdef Memory frames, parts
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
        self.frames = Memory(job.frame_bytes * batch_rows(net.k) // net.k.rows_per_tile)
        job.frames = self.frames.data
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
        cdef Frame frame = open_frame(&job.net, job.frames)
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
            <ptrdiff_t*>cnp.PyArray_DATA(delta_places), <double*>cnp.PyArray_DATA(factors))
        job.n_parts += 1
        self.row_work += sums.row_work
        self.plans.append((sums, delta_places, factors, factored))

    cdef reset(self, weights, output_weights):
        """Zeroes the sums and sets their factors."""
        cdef const Net* net = &self.job.net
        cdef const Block* hidden = self.job.last_hidden
        cdef const Part* part = self.job.parts
        cdef PairSums sums
        cdef double share = 1.0 / self.job.source.n_rows
        if self.job.separable:
            # The sums carry the weight of the first output already.
            scale = np.full(net.n_outputs, share) if output_weights is None else (
                output_weights * (share / output_weights[0]))
            if hidden != NULL:
                V = weights[hidden[1].offset:][:hidden.n_out * net.n_outputs].astype(np.float64)
                V = V.reshape(hidden.n_out, net.n_outputs)
        for sums, _, factors, factored in self.plans:
            sums.sums.fill(0)
            if not factored:
                factors.fill(share)
            elif part.second.hidden:
                np.einsum("ho,ko->hk", V * scale, V, out=factors)
            else:
                factors[:] = V * scale if part.first.hidden else np.diag(scale)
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
        self.reset(weights, criterion[2])

        cdef ptrdiff_t per_batch = batch_rows(net.k), batch, wave
        cdef double batch_work = self.row_work * min(per_batch, job.source.n_rows), done = 0
        cdef int team = team_size(threads, batch_work)
        cdef ptrdiff_t waves = 1 + <ptrdiff_t>(batch_work / (WORK_PER_WAVE * team))
        cdef Memory scratch = Memory(team * scratch_bytes(net.k))
        job.scratch, job.shares = scratch.data, waves * team
        with nogil:
            for batch in range(ceiling(job.source.n_rows, per_batch)):
                job.first_row = batch * per_batch
                job.rows = min(per_batch, job.source.n_rows - job.first_row)
                parallel_for(fill_tile, job, ceiling(job.rows, net.k.rows_per_tile), team)
                for wave in range(waves):
                    job.first_share = wave * team
                    parallel_for(add_batch, job, team, team)
                    done += batch_work / job.shares
                    if done > WORK_PER_WAVE / 2:
                        done = 0
                        with gil:
                            PyErr_CheckSignals()
            job.shares = team
            parallel_for(assemble, job, team, team)
            if symmetric:
                mirror(job.matrix, net.n_weights)
