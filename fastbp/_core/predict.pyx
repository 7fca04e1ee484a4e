"""The runner of passes with a result for every row, and the first of them: predictions."""
import numpy as np

cimport numpy as cnp

from .engine cimport Engine
from .kernels cimport FBP_F32, FBP_F64, FBP_LINE
from .one_row cimport predict_row
from .passes cimport forward, frame_bytes, line, open_frame, work_for
from .rows cimport describe
from .runtime cimport Memory, Task, ceiling, kernels_for, real_type, run_tasks, team_size

cnp.import_array()

cdef enum:
    # Up to this many rows leave most lanes of a tile empty, so they go one by one.
    FEW_ROWS = 3

# Work in one task: enough to hide its scheduling, little enough to share out evenly.
cdef double TASK_WORK = 2e6


cdef void run_tiles(void* context, ptrdiff_t task, int thread) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Frame frame = open_frame(&job.net, job.frames + thread * job.frame_bytes)
    cdef ptrdiff_t first = task * job.rows_per_task, per_tile = job.net.k.rows_per_tile
    cdef ptrdiff_t stop = min(first + job.rows_per_task, job.source.n_rows)
    while first < stop:
        job.tile(job, &frame, first, min(per_tile, stop - first))
        first += per_tile


cdef int run(Job* job, double passes, object threads, ptrdiff_t spare_lines=0) except -1:
    """Calls job.tile for every tile. Each thread's spare lines follow its frame."""
    cdef ptrdiff_t per_tile = job.net.k.rows_per_tile
    cdef double work = work_for(&job.net, job.source.n_rows) * passes
    cdef int team = team_size(threads, work)
    job.rows_per_task = per_tile * (
        1 + <ptrdiff_t>(TASK_WORK / (work_for(&job.net, per_tile) * passes)))
    job.frame_bytes = frame_bytes(&job.net, 1) + spare_lines * FBP_LINE
    cdef Memory frames = Memory(team * job.frame_bytes)
    job.frames = frames.data
    job.not_finite = False
    return run_tasks(<Task>run_tiles, NULL, job, ceiling(job.source.n_rows, job.rows_per_task),
                     work, team)


cdef void predict_tile(Job* job, const Frame* frame, ptrdiff_t first,
                       ptrdiff_t rows) noexcept nogil:
    cdef const Net* net = &job.net
    if net.k.pack(&job.source.x, NULL, first, rows, frame.values):
        job.not_finite = True
    forward(net, frame, rows, False)
    net.k.output(net.output, line(frame.values, net.raw), NULL, net.n_outputs, rows)
    net.k.unpack(line(frame.values, net.raw), rows, &job.out, first)


def predict(Engine engine not None, X, out, threads):
    """Predictions for a matrix or one row. None if X must be converted or is not finite."""
    cdef Job job
    cdef Net* net = &job.net
    cdef cnp.npy_intp[2] shape
    cdef ptrdiff_t row
    cdef int status
    job.net = engine.net
    net.k = kernels_for(net.k.itemsize)
    if not describe(X, &job.source.x) or job.source.x.count != net.n_inputs:
        return None
    cdef int ndim = cnp.PyArray_NDIM(X)
    if ndim == 1 and net.n_inputs == 1:
        return None
    shape[0] = cnp.PyArray_DIM(X, 0) if ndim == 2 else 1
    shape[1] = net.n_outputs
    cdef bint given = out is not None
    if not given:
        out = cnp.PyArray_EMPTY(ndim, &shape[2 - ndim], real_type(net.k), 0)
    target = np.asarray(out) if given and cnp.PyArray_Check(out) else out  # such as a memory map
    if not (describe(target, &job.out) and job.out.type in (FBP_F32, FBP_F64)
            and cnp.PyArray_ISWRITEABLE(out) and cnp.PyArray_NDIM(out) == ndim
            and cnp.PyArray_CompareLists(cnp.PyArray_DIMS(out), &shape[2 - ndim], ndim)):
        wanted = tuple(shape)[2 - ndim:]
        raise ValueError(f"out must be a writable float32 or float64 array of shape {wanted}.")
    if given and shape[0] > 1 and np.may_share_memory(X, out):
        X = X.copy()
        describe(X, &job.source.x)
    job.source.x.offset, job.source.x.gain = net.x_offset, net.x_gain
    job.out.offset, job.out.gain = net.y_offset, net.y_scale

    if shape[0] <= FEW_ROWS:
        if threads is not None:
            team_size(threads, 0)
        for row in range(shape[0]):
            status = predict_row(net, &job.source.x, &job.out, row)
            if status < 0:
                raise MemoryError()
            if status > 0:
                return None
        return out
    job.source.n_rows = shape[0]
    job.tile = predict_tile
    run(&job, 1, threads)
    return None if job.not_finite else out
