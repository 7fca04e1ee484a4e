"""Statistics of the columns of a matrix, read in place."""
import numpy as np

cimport numpy as cnp

from .kernels cimport FBP_LINE
from .passes cimport Frame, Net, line
from .rows cimport Rows, Source, load_tile
from .runtime cimport Memory, ceiling, kernels_for, run_tasks, vector_data

cnp.import_array()

# Reading one value costs about as much as this many multiply-adds.
cdef double CELL_WORK = 100


cdef struct Job:
    Net net
    Source source
    Frame frame
    void* totals


cdef void add_tile(void* context, ptrdiff_t tile, int thread) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef ptrdiff_t first = tile * job.net.k.rows_per_tile
    cdef ptrdiff_t rows = min(job.net.k.rows_per_tile, job.source.n_rows - first)
    load_tile(&job.net, &job.source, NULL, first, rows, &job.frame)
    job.net.k.moments(job.frame.values,
                      job.frame.row_weights if job.source.weights.data != NULL else NULL,
                      job.source.x.count, rows, job.totals)


def column_moments(Rows rows not None, offset, gain):
    """For each column of x = (X - offset) * gain: min, max, and the sums of w, w x and w x x.

    NaN is skipped.
    """
    cdef Job job
    cdef double zero = 0
    cdef ptrdiff_t n = rows.source.x.count
    job.net.k = kernels_for(8)
    job.source = rows.source
    job.source.x.offset = <double*>vector_data(offset, n, cnp.NPY_FLOAT64)
    job.source.x.gain = <double*>vector_data(gain, n, cnp.NPY_FLOAT64)
    job.source.y.data, job.source.weights.offset = NULL, &zero
    cdef Memory memory = Memory((n + 1) * FBP_LINE)
    job.frame.values, job.frame.row_weights = memory.data, line(memory.data, n)
    totals = np.zeros((n, 5, job.net.k.lanes))
    totals[:, 0], totals[:, 1] = np.inf, -np.inf
    job.totals = cnp.PyArray_DATA(totals)
    run_tasks(add_tile, NULL, &job, ceiling(len(rows), job.net.k.rows_per_tile),
              CELL_WORK * n * len(rows), 1)
    return (totals[:, 0].min(axis=1), totals[:, 1].max(axis=1), *totals[:, 2:].sum(axis=2).T)
