"""The mean and the variance of several networks. Each tile visits all of them while in cache."""
import numpy as np

cimport cython
cimport numpy as cnp
from libc.string cimport memcmp, memset

from .engine cimport Engine
from .kernels cimport FBP_LINE, FBP_SET, fbp_columns, fbp_product
from .passes cimport Block, Frame, Net, forward, frame_bytes, line, open_frame, tangent
from .predict cimport Job, run
from .rows cimport Rows, matrix
from .runtime cimport Memory, vector_data

cnp.import_array()


cdef struct Member:
    Net net
    bint packs                  # whether it scales the inputs otherwise than the member before
    char* draws
    ptrdiff_t n_draws
    const double* levels

cdef struct Visit:
    Job job
    Member* members
    ptrdiff_t n_members
    ptrdiff_t room              # bytes from a thread's frame to its spare lines
    fbp_columns variance
    double draw_share


cdef Memory gather(Visit* visit, engines, weights, Rows rows):
    """Binds the members, which live in the result. They must agree in inputs, outputs and dtype."""
    cdef Memory memory = Memory(len(engines) * sizeof(Member))
    cdef Member* members = <Member*>memory.data
    cdef Net* whole = &visit.job.net
    cdef Net* net
    cdef ptrdiff_t m
    visit.members, visit.n_members = members, len(engines)
    whole[0] = (<Engine?>engines[0]).bind(weights[0])
    whole.row_work = 0
    visit.job.source = rows.bind(whole, (0, 0, None))
    for m in range(visit.n_members):
        net = &members[m].net
        net[0] = (<Engine?>engines[m]).bind(weights[m])
        if net.k != whole.k or net.n_inputs != whole.n_inputs or net.n_outputs != whole.n_outputs:
            raise ValueError("The members differ in their inputs, outputs or dtype.")
        members[m].n_draws = 0
        members[m].packs = m == 0 or not scale_alike(net, &members[m - 1].net)
        whole.n_lines = max(whole.n_lines, net.n_lines)
        whole.row_work += net.row_work
    visit.room = frame_bytes(whole, 1)
    return memory


cdef bint scale_alike(const Net* a, const Net* b) noexcept:
    return not (memcmp(a.x_offset, b.x_offset, 8 * a.n_inputs)
                or memcmp(a.x_gain, b.x_gain, 8 * a.n_inputs))


cdef Frame enter(Job* job, const Member* member, char* memory, ptrdiff_t first, ptrdiff_t rows,
                 bint slopes) noexcept nogil:
    """A member's frame after its forward pass."""
    cdef const Net* net = &member.net
    cdef Frame frame = open_frame(net, memory)
    cdef fbp_columns x = job.source.x
    x.offset, x.gain = net.x_offset, net.x_gain
    if member.packs and net.k.pack(&x, NULL, first, rows, frame.values):
        job.not_finite = True
    forward(net, &frame, rows, slopes)
    return frame


cdef void add(cython.floating* total, const cython.floating* part, ptrdiff_t n) noexcept nogil:
    cdef ptrdiff_t i
    for i in range(n):
        total[i] += part[i]


cdef void add_squares(cython.floating* total, const cython.floating* part,
                      ptrdiff_t n) noexcept nogil:
    cdef ptrdiff_t i
    for i in range(n):
        total[i] += part[i] * part[i]


cdef void total_tile(Job* job, const Frame* shared, ptrdiff_t first, ptrdiff_t rows) noexcept nogil:
    cdef const Visit* visit = <Visit*>job
    cdef const Net* net
    cdef Frame frame
    cdef fbp_columns out = job.out
    cdef char* total = out.data + first * out.row_bytes
    cdef ptrdiff_t m
    for m in range(visit.n_members):
        net = &visit.members[m].net
        frame = enter(job, &visit.members[m], shared.values, first, rows, False)
        net.k.output(net.output, line(frame.values, net.raw), NULL, net.n_outputs, rows)
        out.data = shared.values + visit.room if m else total
        out.offset, out.gain = net.y_offset, net.y_scale
        net.k.unpack(line(frame.values, net.raw), rows, &out, 0)
        if m and net.k.itemsize == 8:
            add[double](<double*>total, <double*>out.data, rows * out.count)
        elif m:
            add[float](<float*>total, <float*>out.data, rows * out.count)


def total(engines, Rows rows not None, threads):
    """The sum of the predictions, in the user's units. None if an input is not finite."""
    cdef Visit visit
    weights = [engine.weights for engine in engines]
    _members = gather(&visit, engines, weights, rows)
    result = np.empty((len(rows), visit.job.net.n_outputs), weights[0].dtype)
    visit.job.out, visit.job.tile = matrix(result, NULL, NULL), total_tile
    run(&visit.job, 1, threads, visit.job.net.n_outputs)
    return None if visit.job.not_finite else result


cdef inline const Block* last_layer(const Net* net) noexcept nogil:
    cdef const Block* block = &net.blocks[net.n_blocks - 1]
    return block if block.biased else block - 1


cdef void feature_variance(const Member* member, const Frame* frame, ptrdiff_t rows,
                           double* squares) noexcept nogil:
    """The sum over draws of (draw . the last layer's inputs) squared."""
    cdef const Net* net = &member.net
    cdef const Block* last = last_layer(net)
    cdef ptrdiff_t d, done = 0, width = last.n_in + 1, per_tile = net.k.rows_per_tile
    cdef fbp_product p = fbp_product(
        0, (rows + net.k.lanes - 1) & -net.k.lanes, width, NULL, width, 1,
        line(frame.values, last.inputs), frame.scratch, per_tile, FBP_SET, NULL, 0)
    memset(squares, 0, FBP_LINE)
    while done < member.n_draws:
        p.m, p.a = min(per_tile, member.n_draws - done), member.draws + 8 * done * width
        net.k.product(&p)
        for d in range(p.m):
            add_squares[double](squares, <double*>line(frame.scratch, d), rows)
        done += p.m


cdef void moments_tile(Job* job, const Frame* shared, ptrdiff_t first,
                       ptrdiff_t rows) noexcept nogil:
    """Welford's updates, in which member m adds m / (m + 1) of its squared distance."""
    cdef const Visit* visit = <Visit*>job
    cdef const Member* member
    cdef Frame frame
    cdef ptrdiff_t m, o, r, n_outputs = job.net.n_outputs, per_tile = job.net.k.rows_per_tile
    cdef double* mean = <double*>(shared.values + visit.room)
    cdef double* variance = mean + n_outputs * per_tile
    cdef double* squares = variance + n_outputs * per_tile
    cdef const double* outputs
    cdef double change, step, share, level
    memset(mean, 0, (2 * n_outputs + 1) * FBP_LINE)
    for m in range(visit.n_members):
        member = &visit.members[m]
        frame = enter(job, member, shared.values, first, rows, False)
        outputs = <double*>line(frame.values, member.net.raw)
        feature_variance(member, &frame, rows, squares)
        step = 1.0 / (m + 1)
        share = m * step / max(visit.n_members - 1, 1)
        for o in range(n_outputs):
            level = member.levels[o] * visit.draw_share if member.n_draws else 0
            for r in range(o * per_tile, o * per_tile + rows):
                change = outputs[r] - mean[r]
                mean[r] += step * change
                variance[r] += share * change * change + level * squares[r - o * per_tile]
    job.net.k.unpack(mean, rows, &job.out, first)
    job.net.k.unpack(variance, rows, &visit.variance, first)


def moments(engines, draws, double draw_share, Rows rows not None, threads):
    """The float64 members' mean raw output, and a variance. None if an input is not finite.

    That is the variance between the members, plus `draw_share` of each draw's squared effect.
    A member's `draws` are None, or steps (count, last layer's inputs + 1) of one output's weights
    with a level (n_outputs,) that multiplies the square.
    """
    cdef Visit visit
    cdef const Net* whole = &visit.job.net
    cdef Member* member
    cdef ptrdiff_t m
    weights = [np.asarray(engine.weights, np.float64) for engine in engines]
    _members = gather(&visit, engines, weights, rows)
    for m in range(visit.n_members):
        if draws[m] is not None:
            member, (steps, levels) = &visit.members[m], draws[m]
            size = len(steps) * (last_layer(&member.net).n_in + 1)
            member.draws, member.n_draws = vector_data(steps, size, cnp.NPY_FLOAT64), len(steps)
            member.levels = <double*>vector_data(levels, whole.n_outputs, cnp.NPY_FLOAT64)
            visit.job.net.row_work += size
    mean, variance = np.empty((2, whole.n_outputs, len(rows))).transpose(0, 2, 1)
    visit.job.out = matrix(mean, whole.zeros, whole.ones)
    visit.variance = matrix(variance, whole.zeros, whole.ones)
    visit.job.tile, visit.draw_share = moments_tile, draw_share
    run(&visit.job, 1, threads, 2 * whole.n_outputs + 1)
    return None if visit.job.not_finite else (mean, variance)


cdef void tangents_tile(Job* job, const Frame* shared, ptrdiff_t first,
                        ptrdiff_t rows) noexcept nogil:
    cdef const Visit* visit = <Visit*>job
    cdef const Member* member
    cdef Frame frame
    cdef char* squares = shared.values + visit.room
    cdef ptrdiff_t m, d, o
    memset(squares, 0, job.net.n_outputs * FBP_LINE)
    for m in range(visit.n_members):
        member = &visit.members[m]
        frame = enter(job, member, shared.values, first, rows, True)
        for d in range(member.n_draws):
            tangent(&member.net, &frame, rows, member.draws + 4 * d * member.net.n_weights)
            for o in range(job.net.n_outputs):
                add_squares[float](<float*>line(squares, o),
                                   <float*>line(frame.deltas, member.net.raw + o), rows)
    job.net.k.unpack(squares, rows, &job.out, first)


def squared_tangents(members, Rows rows not None, threads):
    """The sum over members and their draws of (J @ draw) squared, for the raw outputs' Jacobian J.

    Each member is an engine and its draws (count, n_weights). They and the passes are float32.
    """
    cdef Visit visit
    cdef Member* member
    cdef ptrdiff_t m, n_draws = 0
    engines, draws = zip(*members)
    weights = [engine.weights.astype(np.float32) for engine in engines]
    _members = gather(&visit, engines, weights, rows)
    for m in range(visit.n_members):
        member = &visit.members[m]
        member.n_draws = len(draws[m])
        member.draws = vector_data(draws[m], member.n_draws * member.net.n_weights, cnp.NPY_FLOAT32)
        n_draws += member.n_draws
    result = np.empty((visit.job.net.n_outputs, len(rows))).T
    visit.job.out = matrix(result, visit.job.net.zeros, visit.job.net.ones)
    visit.job.tile = tangents_tile
    run(&visit.job, 1 + 2.0 * n_draws / visit.n_members, threads, visit.job.net.n_outputs)
    return result


cdef void features_tile(Job* job, const Frame* shared, ptrdiff_t first,
                        ptrdiff_t rows) noexcept nogil:
    enter(job, (<Visit*>job).members, shared.values, first, rows, False)
    job.net.k.unpack(line(shared.values, last_layer(&job.net).inputs), rows, &job.out, first)


def features(Engine engine not None, X, threads):
    """The inputs of the last layer, then a column of ones."""
    cdef Visit visit
    _members = gather(&visit, [engine], [engine.weights], Rows(X))
    result = np.empty((len(X), last_layer(&visit.job.net).n_in + 1))
    visit.job.out = matrix(result, visit.job.net.zeros, visit.job.net.ones)
    visit.job.tile = features_tile
    run(&visit.job, 1, threads)
    return result
